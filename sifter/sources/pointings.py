"""A pointing table: the true positions of observations whose headers have none, or wrong ones."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sifter.formats.delimited import read_table
from sifter.sources.position_columns import POSITION_COLUMNS, read_positions

_COLUMNS = {
    "observation": ("obs", "obsid", "file", "filename", "path", "name", "pointing"),
    "beam": ("beamid", "beamnumber", "beamno"),
    **POSITION_COLUMNS,
}
_WORD_END = re.compile(r"[^0-9a-z]|$")


class Pointing(NamedTuple):
    observation: str  # Without folders, in lower case.
    beam: int | None  # None means that the row is for every beam.
    ra_deg: float
    dec_deg: float


def read_pointings(path: Path) -> list[Pointing]:
    table = read_table(path).under_header(_COLUMNS, [["observation"], ["ra", "ra_deg"], ["dec", "dec_deg"]])
    seen: dict[tuple[str, int | None], tuple[int, Pointing]] = {}
    for row, (ra_deg, dec_deg, _) in zip(table.rows, read_positions(table), strict=True):
        name, beam = os.path.basename(table.text(row, "observation")).lower(), table.number(row, "beam")
        if not name or math.isnan(ra_deg):
            raise table.fault(row, "a pointing needs an observation and a position")
        if beam % 1 > 0:
            raise table.fault(row, f"beam {beam:g} is not a whole number")
        pointing = Pointing(name, None if math.isnan(beam) else int(beam), ra_deg, dec_deg)
        line, earlier = seen.setdefault(pointing[:2], (row.line, pointing))
        if earlier != pointing:
            raise table.fault(row, f"{name[:80]!r} has another position on line {line}")
    return [pointing for _, pointing in seen.values()]


class PointingIndex:
    """A row applies where a candidate's file or observation has its name, or begins with it and then a new word."""

    def __init__(self, pointings: Iterable[Pointing]) -> None:
        self._positions = {pointing[:2]: pointing[2:] for pointing in pointings}
        self._lengths = sorted({len(name) for name, _ in self._positions}, reverse=True)
        self.hits = 0

    def find(self, path: str, observation: str, beam: int | None) -> tuple[float, float] | None:
        """The position in the row with the longest name that applies."""
        names = path.rpartition("/")[2].lower(), observation.rpartition("/")[2].lower()
        for length in self._lengths:
            for name in names:
                found = self._positions.get((name[:length], beam)) or self._positions.get((name[:length], None))
                if found and _WORD_END.match(name, length):
                    self.hits += 1
                    return found
        return None
