"""What PulsarX keeps outside its archives: in their names, and in the `.cands` file of each beam.

A `.cands` is written after its archives, and may be missing or half written. Nothing in it affects a verdict, so
whatever cannot be read is simply unknown.
"""

import math
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.formats.delimited import is_number, read_text, to_number

MAX_BYTES = 8 << 20  # That is about 30,000 candidates.

_ARCHIVE_NAME = re.compile(r"(.*_(\d{1,6}\.\d+)_([ci]fbf\d{5}))_(\d{5,9})\.\w+", re.DOTALL | re.ASCII)
_LONGEST_TEXT = 500
_SAME_DM = 1e-3
_SAME_FREQUENCY = 5e-3  # A `.cands` has the frequency at another epoch and in another frame, so this is a loose share.


class ArchiveName(NamedTuple):
    """The parts of `ROOT_MJD_BEAM_NNNNN.ar`."""

    cands_path: str
    mjd: float
    beam: str  # Such as `cfbf00012`.
    row: int  # This is the `id` of its row in the `.cands`.


class Search(NamedTuple):
    """What a `.cands` says of one archive. Unknown values are empty or None."""

    telescope: str
    raw_data: str  # The name of the file that was folded.
    search_snr: float | None  # The search's own S/N, from before the fold.
    fold_snr: float | None  # PulsarX's S/N of its optimised fold.
    distance_pc: float | None  # By the YMW16 model.
    galaxy_dm: float | None  # The Galaxy's whole DM in this direction, by the same model.


class Cands(NamedTuple):
    keys: dict[str, str]  # The `#Key value` lines.
    columns: list[str]
    rows: dict[str, str]  # Each row's line, by its id.

    def search(self, row: int, period_s: float, dm: float) -> Search | None:
        """None unless the row has about the archive's own period and DM: batches of one beam can share names."""
        words = self.rows.get(str(row), "").split()
        if len(words) != len(self.columns):
            return None
        cells = dict(zip(self.columns, words, strict=True))

        def agrees(age: str) -> bool:
            frequency_hz, listed_dm = _number(cells.get(f"f0_{age}", "")), _number(cells.get(f"dm_{age}", ""))
            return abs(frequency_hz * period_s - 1) < _SAME_FREQUENCY and abs(listed_dm - dm) < _SAME_DM

        if not (agrees("new") or agrees("old")):  # Archives from before May 2021 hold the values of the search.
            return None
        texts = *(cells.get(name, "") for name in ("S/N", "S/N_new", "dist_ymw16")), self.keys.get("MaxDM_YMW16", "")
        search_snr, fold_snr, distance_pc, galaxy_dm = (n if 0 < n < 1e12 else None for n in map(_number, texts))
        return Search(self.telescope, self.keys.get("Filename", ""), search_snr, fold_snr, distance_pc, galaxy_dm)

    @property
    def telescope(self) -> str:
        return self.keys.get("Telescope", "")


def parse_name(path: str) -> ArchiveName | None:
    folder, name = os.path.split(path)
    match = _ARCHIVE_NAME.fullmatch(name) if "fbf" in name else None
    if not match:
        return None
    return ArchiveName(os.path.join(folder, f"{match[1]}.cands"), float(match[2]), match[3], int(match[4]))


def read_cands(path: str) -> Cands | None:
    """None if there is no such file, or if it is not PulsarX's output. A file is read again only if it changes."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return _read(path, status.st_size, status.st_ctime_ns)


def find_telescope(path: str) -> str:
    """From the `.cands` beside an archive; empty if there is none."""
    name = parse_name(path)
    cands = read_cands(name.cands_path) if name else None
    return cands.telescope if cands else ""


def find_search(path: str, period_s: float, dm: float) -> Search | None:
    """From the `.cands` beside an archive. The period and the DM are the archive's own, before any refining."""
    name = parse_name(path)
    cands = read_cands(name.cands_path) if name else None
    return cands.search(name.row, period_s, dm) if name and cands else None


def format_candidate(number: int, dm: float, frequency_hz: float, derivative: float, snr: float) -> str:
    """A line of the list that PulsarX folds: `id dm acc F0 F1 S/N`. F1 carries the acceleration, so `acc` is 0."""
    return f"{number} {dm:.6g} 0 {frequency_hz:.13g} {derivative + 0.0:.6g} {snr:.1f}"


@lru_cache(maxsize=8)
def _read(path: str, size: int, changed_ns: int) -> Cands | None:
    try:
        return parse_cands(read_text(Path(path), MAX_BYTES))
    except SifterError:
        return None


def parse_cands(text: str) -> Cands | None:
    """The list that PulsarX takes in is often named `.cands` too. It has no `dm_new`."""
    cands = Cands({}, [], {})
    *lines, last = text.split("\n")
    # A last line without its end may be half written. PulsarX gives each column a fixed number of decimals.
    if _decimals(last) >= _decimals(next((line for line in reversed(lines) if line.strip()), "")):
        lines.append(last)
    for line in lines:
        first, *rest = line.split(None, 1) or [""]
        if first == "#id":
            cands.columns[:] = line.strip()[1:].split()
        elif first.startswith("#"):
            cands.keys.setdefault(first[1:], "".join(rest).strip()[:_LONGEST_TEXT].replace("\0", ""))
        elif cands.columns:
            cands.rows[first] = line
    return cands if "dm_new" in cands.columns else None


def _decimals(line: str) -> int:
    """Of the line's last number, or 0 if it ends in none."""
    decimals = line.rstrip().rpartition(".")[2]
    return len(decimals) if decimals.isdecimal() else 0


def _number(text: str) -> float:
    return to_number(text) if is_number(text) else math.nan
