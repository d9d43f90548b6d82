"""The producer as a service: an input goes into the candidates topic."""

import re
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import xxhash

from sifter.bundle import Bundle
from sifter.consumers.deployment import CANDIDATES, join
from sifter.consumers.settings import Kafka
from sifter.formats.files import Reader
from sifter.monitoring.rounds import Round, reading
from sifter.producers.feed import feed
from sifter.producers.inputs import Files, Input, Tally, is_watched
from sifter.producers.intake import beams_of
from sifter.producers.reading import load
from sifter.store.journal import open_journal
from sifter.stream import Batch
from sifter.workers import Workers, available_cores

_MOST_READERS = 4  # By default: so many read as fast as this process can send.


def rounds(
    kafka: Kafka,
    bundle: Bundle,
    source: Input,
    journal_path: Path,
    workers: int | None,
    tally: Tally,
    stop: threading.Event,
) -> Iterator[Round]:
    """A unit's pieces go to one partition and the next unit's to the next, so one stream keeps many scorers busy."""
    readers = workers or min(available_cores(), _MOST_READERS) if isinstance(source, Files) else 1
    with (
        join(kafka, "producer", bundle.identity, stop) as deployment,
        open_journal(journal_path, deployment.topics[CANDIDATES].id) as journal,
        Workers(readers, (Reader(), beams_of(source))) as pool,
    ):
        clock = time.thread_time  # After a lull there is a sleep, which this clock does not count as work.
        started = clock()
        for item in feed(source, partial(pool.follow, _load), journal, bundle.unit_size, tally, stop):
            if not item:
                yield Round()
                clock, started = time.thread_time, time.thread_time()
                continue
            piece, message = item
            key = piece.stream.encode()
            deployment.publish(CANDIDATES, message, key=key, partition=xxhash.xxh32_intdigest(key) + piece.unit)
            journal.acknowledge_oldest()
            yield reading(piece, is_watched(source), clock() - started)
            clock, started = time.monotonic, time.monotonic()


def _load(tools: tuple[Reader, re.Pattern[str]], batch: Batch) -> Batch:
    return load(tools[0], batch, tools[1])
