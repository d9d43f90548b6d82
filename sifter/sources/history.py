"""When and where a source was seen, with the folds of the same data counted once."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sifter.sources.grouping import SAME_PLACE_BEAMS
from sifter.sources.naming import known_or_none
from sifter.sources.nights import format_night

_SHARED_TIME = 0.1  # Two folds of one beam hold the same data if they share more than this of the shorter one's time.
_SAME_START_S = 1.0
_CONFIRMING_DAYS = 0.25  # An observation that runs across noon is on two nights, but does not confirm itself.


class Seen(NamedTuple):
    """An independent detection, as its brightest fold. Unknown values are None."""

    number: int  # The candidate's number in the store.
    mjd: float | None
    night: str | None
    beam: int | None
    snr: float


class History(NamedTuple):
    detections: list[Seen]  # In order of time.

    @property
    def first_mjd(self) -> float | None:
        return min((seen.mjd for seen in self.detections if seen.mjd is not None), default=None)

    @property
    def last_mjd(self) -> float | None:
        return max((seen.mjd for seen in self.detections if seen.mjd is not None), default=None)

    @property
    def nights(self) -> list[str]:
        return sorted({seen.night for seen in self.detections if seen.night})

    @property
    def beams(self) -> list[int]:
        return sorted({seen.beam for seen in self.detections if seen.beam is not None})

    @property
    def confirmed(self) -> bool:
        """Whether it was seen again on another night."""
        return len(self.nights) > 1 and (self.last_mjd or 0) - (self.first_mjd or 0) > _CONFIRMING_DAYS


class _Data(NamedTuple):
    """Which data a fold was made from."""

    start_s: float
    duration_s: float
    beam: float
    direction: list[float]
    beam_rad: float


def to_history(detections: Iterable[np.void]) -> History:
    seen = [
        Seen(
            int(detection["number"]),
            known_or_none(detection["mjd"]),
            format_night(int(detection["night"])),
            int(detection["beam"]) if math.isfinite(detection["beam"]) else None,
            float(detection["snr"]),
        )
        for detection in detections
    ]
    return History(sorted(seen, key=lambda one: (one.mjd or 0, one.beam or 0, -one.snr)))


def independent(detections: Iterable[np.void], least_beams: float = 0.0) -> list[np.void]:
    """Those that share no data with one that came earlier in the list and was itself kept.

    Beams that observed together from less than `least_beams` apart count as one, whatever their numbers.
    """
    kept: list[np.void] = []
    taken: list[_Data] = []  # In order of start.
    starts_s: list[float] = []
    longest_s = 0.0
    for detection in detections:
        mjd, duration_s = float(detection["mjd"]), float(detection["duration_s"])
        start_s, beam_rad = mjd * 86400 if math.isfinite(mjd) else 0.0, math.radians(detection["beam_deg"])
        data = _Data(start_s, duration_s, float(detection["beam"]), detection["direction"].tolist(), beam_rad)
        overlapping = range(bisect_left(starts_s, start_s - longest_s), bisect_left(starts_s, start_s + duration_s))
        if not any(_is_same_data(data, taken[place], least_beams) for place in overlapping):
            place = bisect_left(starts_s, start_s)
            taken.insert(place, data)
            starts_s.insert(place, start_s)
            kept.append(detection)
            longest_s = max(longest_s, duration_s)
    return kept


def _is_same_data(one: _Data, other: _Data, least_beams: float) -> bool:
    shared_s = min(one.start_s + one.duration_s, other.start_s + other.duration_s) - max(one.start_s, other.start_s)
    if shared_s <= _SHARED_TIME * min(one.duration_s, other.duration_s):
        return False
    beams = math.dist(one.direction, other.direction) / one.beam_rad
    if math.isfinite(one.beam + other.beam):
        return one.beam == other.beam or beams < least_beams
    # Without numbers, only beams that start together can be told apart, since in a drift scan one beam moves.
    return beams < max(SAME_PLACE_BEAMS, least_beams) or abs(one.start_s - other.start_s) > _SAME_START_S
