"""The producer service, which sends an input into the candidates topic."""

import hashlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import xxhash

from sifter.base.idle import IDLE
from sifter.base.workers import Workers, available_cores
from sifter.monitoring.rounds import Round, reading_round
from sifter.producers.intake import Intake
from sifter.producers.protocol import Producer
from sifter.producers.reading import BatchReader
from sifter.scoring.bundle import Bundle
from sifter.spec.run import RunSpec
from sifter.store.journal import open_journal
from sifter.wire.state import announce_archive, join_deployment
from sifter.wire.topics import CANDIDATES

_MOST_READERS = 4  # So many workers read as fast as this one process can send.


def rounds(spec: RunSpec, bundle: Bundle, producer: Producer, stop: threading.Event) -> Iterator[Round]:
    """A unit's chunks go to one partition and the next unit's to the next, so one stream keeps many scorers busy."""
    readers = 1 if spec.replay.enabled else spec.input.workers or min(available_cores(), _MOST_READERS)
    with (
        join_deployment(spec.kafka, "producer", bundle.identity, stop) as kafka,
        open_journal(spec.input.journal or _default_journal(spec), kafka.topics[CANDIDATES].id) as journal,
        Workers(readers, BatchReader(spec.input.beam_pattern)) as pool,
    ):
        if spec.replayed_archive:
            announce_archive(kafka, spec.replayed_archive)
        intake = Intake(producer, journal, bundle.unit_size, spec.watch, stop)
        # An idle input sleeps before its next chunk. That round is timed in processor time, which leaves sleep out.
        clock, started = time.thread_time, time.thread_time()
        for chunk in intake.cut(pool.map_live(BatchReader.read, intake.find())):
            if chunk is IDLE:
                yield Round()
                clock, started = time.thread_time, time.thread_time()
                continue
            key = chunk.stream.encode()
            partition = xxhash.xxh32_intdigest(key) + chunk.unit
            kafka.publish(CANDIDATES, journal.oldest_message(), key=key, partition=partition)
            journal.acknowledge_oldest()
            yield reading_round(chunk, spec.watch.enabled, clock() - started)
            clock, started = time.monotonic, time.monotonic()


def _default_journal(spec: RunSpec) -> Path:
    """The host's name is part of it: other machines may share the home folder, and have other files at these paths."""
    place = os.fsencode(
        "\0".join([os.uname().nodename, str(spec.kafka.servers), *map(os.path.abspath, spec.input.paths)])
    )
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "pulsar-sifter"
    return folder / f"{spec.kafka.prefix}-{hashlib.sha256(place).hexdigest()[:12]}.sqlite"
