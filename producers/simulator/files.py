"""Write a simulated night as `.pfd` files or PSRFITS archives, and a truth table."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from sifter.base.atomic import write_csv
from sifter.base.errors import SifterError
from sifter.base.folders import check_writable
from sifter.base.workers import Workers
from sifter.formats.pfd import STATS_PER_PROFILE
from sifter.producers.simulator.folds import draw_file
from sifter.producers.simulator.night import Night, Truth
from sifter.producers.simulator.psrfits import archive_bytes, draw_archive

TRUTH_CSV = "truth.csv"
_BLOCK = 16


def write_night(
    night: Night,
    folder: Path,
    workers: int | None = None,
    on_progress: Callable[[int], None] = lambda _: None,
    as_psrfits: bool = False,
) -> None:
    count, (subints, subbands, bins) = len(night.slots), night.shape

    def rows() -> Iterator[tuple[object, ...]]:
        blocks = (range(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))
        with Workers(workers, (night, folder, as_psrfits)) as pool:
            for number, block in enumerate(pool.map(_write_block, blocks)):
                yield from block
                on_progress(number * _BLOCK + len(block))

    profiles = subints * subbands
    file_bytes = archive_bytes(profiles, bins) if as_psrfits else 8 * profiles * (bins + STATS_PER_PROFILE)
    check_room(folder, count * file_bytes)
    write_csv(folder / TRUTH_CSV, ("path", *Truth._fields), rows())


def check_room(folder: Path, needed_bytes: int) -> None:
    """The folder must be new or empty, so that its truth table covers all that is in it."""
    free = shutil.disk_usage(check_writable(folder, "a night", empty=True)).free
    if needed_bytes > free:
        raise SifterError(f"the night needs {needed_bytes / 1e9:,.1f} GB and {folder} has {free / 1e9:,.1f} GB free")


def _write_block(job: tuple[Night, Path, bool], indices: range) -> list[tuple[object, ...]]:
    night, folder, as_psrfits = job
    rows: list[tuple[object, ...]] = []
    for index in indices:
        name, content, truth = draw_archive(night, index) if as_psrfits else draw_file(night, index)
        (folder / name).write_bytes(content)
        rows.append((name, *truth))
    return rows
