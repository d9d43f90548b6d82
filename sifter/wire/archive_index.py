"""An archive's two lists: of the parts that it should hold, and of those that were pruned on purpose.

Each line has a part's name and the time, in nanoseconds since 1970, by which all its files had been read.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError

EXPECTED, PRUNED = "_parts.txt", "_pruned.txt"  # pandas passes over names that begin with an underscore.
KEPT = "kept"  # A stream whose name begins so holds a few rows of another stream's parts, and is not meant to be whole.
_NAME = re.compile(r"(\w+)-(\d+)-(\d+)\.parquet", re.ASCII)


class Place(NamedTuple):
    """Where a part lies. A unit has one part, numbered 0, unless duplicate and quarantined files swell it."""

    stream: str
    unit: int
    part: int = 0

    @property
    def name(self) -> str:
        return f"{self.stream}-{self.unit:010d}-{self.part:06d}.parquet"

    @property
    def kept(self) -> "Place":
        return self._replace(stream=KEPT + self.stream)


def place_of(name: str) -> Place | None:
    found = _NAME.fullmatch(name)
    return Place(found[1], int(found[2]), int(found[3])) if found else None


def read_list(path: Path) -> dict[Place, int]:
    """A line that a crash cut short is passed over."""
    try:
        lines = path.read_text(errors="replace").splitlines()
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise SifterError(f"cannot read {path}: {error.strerror}") from None
    rows = ((place_of(name), time) for name, _, time in (line.partition(" ") for line in lines))
    return {place: int(time) for place, time in rows if place and time.isdecimal()}


def add_to_list(path: Path, place: Place, until_ns: int, durable: bool = False) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(f"{place.name} {until_ns}\n")
            if durable:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise SifterError(f"cannot write {path}: {error.strerror}") from None
