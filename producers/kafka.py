"""The producer service, which sends an input into the candidates topic."""

import hashlib
import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from sifter.base.idle import IDLE, Idle
from sifter.base.log import event
from sifter.base.workers import Workers, available_cores
from sifter.monitoring.rounds import Round, reading_round
from sifter.producers.folder import describe, in_batches
from sifter.producers.intake import Intake
from sifter.producers.protocol import Producer
from sifter.producers.reading import BatchReader
from sifter.producers.shadows import Shadows
from sifter.scoring.bundle import Bundle
from sifter.spec.run import RunSpec
from sifter.store.journal import Journal, open_journal
from sifter.stream.batches import Batch, Entry, Unread
from sifter.wire.losses import LossReports
from sifter.wire.sending import ChunkSender
from sifter.wire.state import announce_archive, join_deployment
from sifter.wire.topics import CANDIDATES

_MOST_READERS = 4  # So many workers read as fast as this one process can send.
_LOOK_S = 5.0  # So often a watch looks for reports of lost files.

log = logging.getLogger(__name__)


def rounds(spec: RunSpec, bundle: Bundle, producer: Producer, stop: threading.Event) -> Iterator[Round]:
    readers = 1 if spec.replay.enabled else spec.input.workers or min(available_cores(), _MOST_READERS)
    with (
        join_deployment(spec.kafka, "producer", bundle.identity, stop) as kafka,
        open_journal(spec.input.journal or _default_journal(spec), kafka.topics[CANDIDATES].id) as journal,
        Workers(readers, BatchReader(spec.input.beam_pattern, Shadows(bundle, spec.input.shadow_every))) as pool,
    ):
        if spec.replayed_archive:
            announce_archive(kafka, spec.replayed_archive)
        intake = Intake(producer, journal, bundle.unit_size, spec.watch, stop)
        found = intake.find()
        if not spec.replay.enabled:
            found = _with_lost_files(found, LossReports(kafka, journal.stream_of("")), journal, spec.watch.enabled)
        sender, given_up = ChunkSender(kafka), 0
        # An idle input sleeps before its next chunk. That round is timed in processor time, which leaves sleep out.
        clock, started = time.thread_time, time.thread_time()
        for chunk in intake.cut(pool.map_live(BatchReader.read, found)):
            if chunk is IDLE:
                kafka.check_topics()
                sender.send_heartbeats()
                yield Round(fault=producer.fault)
                clock, started = time.thread_time, time.thread_time()
                continue
            given_up += sum(file.is_lost for file in chunk.skipped)
            sender.send(chunk, journal.oldest_message())
            if chunk.is_flush:
                sender.finish()
            journal.acknowledge_oldest()
            sender.send_heartbeats()
            yield reading_round(chunk, spec.watch.enabled, clock() - started)._replace(fault=producer.fault)
            clock, started = time.monotonic, time.monotonic()
        sender.finish()
    if given_up:
        message = "%d files were gone before they could be sent, and are lost unless the store has them already"
        log.warning(message, given_up, extra=event("given_up", files=given_up))
        producer.counts.quarantined += given_up  # The exit status for them is the same.


def _with_lost_files(
    found: Iterable[Unread | Batch | Idle], reports: LossReports, journal: Journal, is_watched: bool
) -> Iterator[Unread | Batch | Idle]:
    """Have the files that were lost in Kafka read again. A run does so once for each, in case the fault remains."""
    retried: set[str] = set()

    def forget_lost() -> list[Entry]:
        with reports.take() as lost:
            files = [file for file in lost if file.path not in retried and os.path.exists(file.path)]
            journal.forget(files)
            journal.commit()
        retried.update(file.path for file in files)
        return files

    forget_lost()  # The first listing of the input will find these.
    looked_at = time.monotonic()
    for item in found:
        if item is IDLE and is_watched and time.monotonic() - looked_at >= _LOOK_S:
            yield from in_batches(describe(file.path) for file in forget_lost())
            looked_at = time.monotonic()
        yield item


def _default_journal(spec: RunSpec) -> Path:
    """The host's name is part of it: other machines may share the home folder, and have other files at these paths."""
    place = os.fsencode(
        "\0".join([os.uname().nodename, str(spec.kafka.servers), *map(os.path.abspath, spec.input.paths)])
    )
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "pulsar-sifter"
    return folder / f"{spec.kafka.prefix}-{hashlib.sha256(place).hexdigest()[:12]}.sqlite"
