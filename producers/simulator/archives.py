"""Write a simulated night as an archive, with the ids and records that its files would give."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from sifter.producers.archive import ArchiveWriter
from sifter.producers.simulator.files import claim_folder
from sifter.producers.simulator.folds import draw_record
from sifter.producers.simulator.night import Night, Truth
from sifter.reduction.record import RECORD
from sifter.stream import PIECE_FILES, Batch, Cutter, Position
from sifter.tables import write_csv
from sifter.workers import Workers

TRUTH_CSV = "_truth.csv"  # pandas passes over names that begin so.
_PART_CANDIDATES = 1024  # A replay cuts its own units.


def archive_night(
    night: Night, folder: Path, workers: int | None = None, on_progress: Callable[[int], None] = lambda _: None
) -> Path:
    """Returns the truth table's path."""
    count, writer = len(night.slots), ArchiveWriter(folder)
    claim_folder(folder, count * RECORD.itemsize)

    def truths() -> Iterator[tuple[object, ...]]:
        cutter = Cutter(f"simulated{night.seed}"[:64], _PART_CANDIDATES, Position(), lambda _: True)
        blocks = (range(start, min(start + PIECE_FILES, count)) for start in range(0, count, PIECE_FILES))
        with Workers(workers, night) as pool:
            for number, (batch, block) in enumerate(pool.map(_draw_block, blocks)):
                done = number * PIECE_FILES + len(block)
                for piece in cutter.add(batch._replace(ends_chain=done == count)):
                    writer.add(piece)
                yield from ((entry.path, *truth) for entry, truth in zip(batch.entries, block, strict=True))
                on_progress(done)

    write_csv(folder / TRUTH_CSV, ("path", *Truth._fields), truths())
    return folder / TRUTH_CSV


def _draw_block(night: Night, indices: range) -> tuple[Batch, list[Truth]]:
    entries, records, truths = zip(*(draw_record(night, index) for index in indices), strict=True)
    return Batch(list(entries), (np.concatenate(records),)), list(truths)
