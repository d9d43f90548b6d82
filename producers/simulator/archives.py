"""Write a simulated night as an archive, with the ids and records that its files would give."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import xxhash

from sifter.errors import SifterError
from sifter.formats import pfd, prepfold
from sifter.formats.names import find_beam
from sifter.producers.archive import ArchiveWriter
from sifter.producers.simulator.night import RECEIVER, Night, Truth
from sifter.producers.simulator.render import to_pfd
from sifter.reduction.record import RECORD, reduce
from sifter.stream import PIECE_FILES, Batch, Cutter, Entry, Position
from sifter.tables import write_csv
from sifter.workers import Workers

TRUTH_CSV = "_truth.csv"  # pandas passes over names that begin so.
_PART_CANDIDATES = 1024  # A replay cuts its own units.
_MJD_OF_1970 = 40587


def archive_night(
    night: Night, folder: Path, workers: int | None = None, on_progress: Callable[[int], None] = lambda _: None
) -> Path:
    """Each candidate is seen as its observation ends. Returns the truth table's path."""
    count, writer = len(night.slots), ArchiveWriter(folder)
    if any(folder.iterdir()):
        raise SifterError(f"{folder} is not empty, and its truth table would not cover what is there")
    if (needed := count * RECORD.itemsize) > (free := shutil.disk_usage(folder).free):
        raise SifterError(f"the archive needs {needed / 1e9:,.1f} GB and {folder} has {free / 1e9:,.1f} GB free")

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
    entries, records, truths = [], np.empty(len(indices), RECORD), []
    for row, index in enumerate(indices):
        rng = night.generator(index)
        name, scene, pointing, truth = night.draw(rng, index)
        data, path = to_pfd(rng, scene, pointing, name), f"{name}.pfd"
        padding = -len(data) % 8  # Aligns the doubles, which run to the file's end.
        fold = prepfold.align(pfd.parse(memoryview(bytearray(padding) + data)[padding:]))
        records[row : row + 1] = reduce(fold)
        records["beam"][row] = find_beam(path)
        seen_ns = round(((pointing.mjd - _MJD_OF_1970) * 86400 + RECEIVER.duration_s) * 1e9)
        identity = xxhash.xxh3_128_hexdigest(data)
        entries.append(Entry(path, len(data), seen_ns, identity, "", fold.telescope, fold.observation, seen_ns))
        truths.append(truth)
    return Batch(entries, (records,)), truths
