"""The SIGHTINGs of all of a store's candidates. They are kept in parts, and a part is loaded only when it is needed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats, Records, join_rows, take_rows
from sifter.sources import sky
from sifter.sources.detections import SIGHTING
from sifter.sources.neighbours import EVERYWHERE_DEG, is_within

PART = 1 << 14  # A part has the candidates of so many numbers.
_MARGIN_DEG = 0.01


class Cap(NamedTuple):
    """A circle on the sky that holds all of a part."""

    x: float
    y: float
    z: float
    radius_deg: float
    all_located: bool


class Sightings:
    def __init__(self, caps: dict[int, Cap], load: Callable[[int], Records]) -> None:
        self.caps, self._load = caps, load
        self.unsaved: dict[int, Records] = {}

    def add(self, new: Records) -> None:
        """They follow all that it has, in order of number."""
        parts = new["number"] // PART
        for part in np.unique(parts).tolist():
            rows = self.unsaved[part] = join_rows([self._read(part), take_rows(new, parts == part)])
            self.caps[part] = _cap(rows)

    def between(self, first: int, stop: int) -> Records:
        """Those with these numbers, both of which begin a part."""
        return join_rows([self._read(part) for part in range(first // PART, stop // PART)])

    def near(self, detections: Records, reach_deg: Floats | float, unplaced_too: bool) -> Iterator[Records]:
        """The parts that may hold one within reach of a detection. With `unplaced_too`, no position is near all."""
        if not len(detections):
            return
        ours, reach = _cap(detections), float(np.max(reach_deg))
        directions = detections["direction"].copy()
        for part, cap in sorted(self.caps.items()):
            within_deg = min(cap.radius_deg + reach, EVERYWHERE_DEG)
            is_unplaced = unplaced_too and not (cap.all_located and ours.all_located)
            if is_unplaced or is_within(directions, np.array(cap[:3]), within_deg).any():
                yield self._read(part)

    def _read(self, part: int) -> Records:
        if part in self.unsaved:
            return self.unsaved[part]
        return self._load(part) if part in self.caps else np.zeros(0, SIGHTING)


def _cap(rows: Records) -> Cap:
    middle = rows["direction"][len(rows) // 2].astype(np.float64)
    radius_deg = float(sky.separation_deg(rows["direction"], middle).max()) + _MARGIN_DEG
    return Cap._make([*middle.tolist(), radius_deg, bool(rows["located"].all())])
