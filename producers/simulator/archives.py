"""A simulated night as a producer, with the ids and records that its files would give, and as an archive."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from sifter.base.atomic import write_csv
from sifter.base.workers import Workers
from sifter.producers.protocol import History, InputCounts, Producer
from sifter.producers.simulator.files import check_room
from sifter.producers.simulator.folds import draw_record
from sifter.producers.simulator.night import Night, Truth
from sifter.reduction.record import RECORD
from sifter.stream.batches import Batch, Candidates
from sifter.stream.chunks import CHUNK_FILES, Cutter, Position
from sifter.wire.archive import ArchiveWriter

TRUTH_CSV = "_truth.csv"  # pandas passes over names that begin with an underscore.
_PART_CANDIDATES = 1024  # This need not be any model's unit size, since a replay cuts its own units.


class NightProducer(Producer):
    """Sifts a simulated night without writing its files."""

    def __init__(self, night: Night, workers: int | None = None) -> None:
        self._night, self._workers = night, workers
        self.counts = InputCounts(len(night.slots))

    def batches(self, history: History, stop: threading.Event) -> Iterator[Batch]:
        return (batch for batch, _ in self.batches_with_truth())

    def batches_with_truth(self) -> Iterator[tuple[Batch, list[Truth]]]:
        indices = range(self.counts.found)
        blocks = (indices[start : start + CHUNK_FILES] for start in indices[::CHUNK_FILES])
        with Workers(self._workers, self._night) as pool:
            yield from pool.map(_draw_block, blocks)


def archive_night(
    night: Night, folder: Path, workers: int | None = None, on_progress: Callable[[int], None] = lambda _: None
) -> Path:
    """Returns the truth table's path."""
    count = len(night.slots)
    check_room(folder, count * RECORD.itemsize)
    writer = ArchiveWriter(folder)

    def truths() -> Iterator[tuple[object, ...]]:
        cutter, done = Cutter(f"simulated{night.seed}"[:64], _PART_CANDIDATES, Position(), lambda _: True), 0
        for batch, block in NightProducer(night, workers).batches_with_truth():
            done += len(block)
            for chunk in cutter.add(batch._replace(flushes=done == count)):
                writer.add(chunk)
            yield from ((entry.path, *truth) for entry, truth in zip(batch.candidates.entries, block, strict=True))
            on_progress(done)

    write_csv(folder / TRUTH_CSV, ("path", *Truth._fields), truths())
    return folder / TRUTH_CSV


def _draw_block(night: Night, indices: range) -> tuple[Batch, list[Truth]]:
    entries, records, truths = zip(*(draw_record(night, index) for index in indices), strict=True)
    return Batch(Candidates(list(entries), {"records": np.concatenate(records)})), list(truths)
