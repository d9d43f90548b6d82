"""The producer as a service: an input goes into the candidates topic."""

import re
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import xxhash

from sifter.bundle import Bundle
from sifter.consumers.deployment import CANDIDATES, join
from sifter.consumers.service import Round
from sifter.consumers.settings import Kafka
from sifter.formats.files import Reader
from sifter.producers.feed import feed
from sifter.producers.folder import load
from sifter.producers.inputs import Input, Tally
from sifter.producers.intake import beams_of
from sifter.store.journal import open_journal
from sifter.stream import Batch
from sifter.workers import Workers


def rounds(
    kafka: Kafka,
    bundle: Bundle,
    source: Input,
    journal_path: Path,
    workers: int,
    tally: Tally,
    stop: threading.Event,
) -> Iterator[Round]:
    """A unit's pieces go to one partition and the next unit's to the next, so one stream keeps many scorers busy."""
    with (
        join(kafka, "producer", bundle.identity, stop) as deployment,
        open_journal(journal_path, deployment.topics[CANDIDATES].id) as journal,
        Workers(workers, (Reader(), beams_of(source))) as pool,
    ):
        for item in feed(source, partial(pool.follow, _load), journal, bundle.unit_size, tally, stop):
            if not item:
                yield Round()
                continue
            piece, message = item
            key = piece.stream.encode()
            deployment.publish(CANDIDATES, message, key, xxhash.xxh32_intdigest(key) + piece.unit)
            journal.acknowledge_oldest()
            yield Round(len(piece.candidates), len(piece.candidates))


def _load(tools: tuple[Reader, re.Pattern[str]], batch: Batch) -> Batch:
    return load(tools[0], batch, tools[1])
