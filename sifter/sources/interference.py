"""Learn which periods are interference, and say why a detection looks like it."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats, Records
from sifter.sources.birdies import Birdie
from sifter.sources.coincidence import EARTH_DOPPLER

# What is kept of every source and every other candidate while a night is read: 21 bytes.
SIGHTING = np.dtype(
    [
        *(("topo_hz", "f8"), ("log_half_hz", "f2"), ("dm", "f2"), ("dm_error", "f2"), ("passed", "?")),
        ("place", "i4"),
        ("day", "u2"),  # This tells apart the days of those that have no position. It is 0 for the others.
    ]
)
# Half a birdie's width is so many Fourier bins, plus this share of its frequency for its own wandering.
_WINDOW_BINS, _WINDOW_SHARE = 0.25, 3e-6
_FLANK = (2, 10)  # The background is counted between these distances to each side, in half-widths.
_LEAST_CONTRAST = 2  # A birdie is so many times as common as the background. A mere bend in that cannot be.
_LEAST_HALF_WIDTHS = 1.5  # A learnt birdie reaches at least so far to each side of its peak.
_LEAST_PLACES, _PLACE_DEG = 4, 1.0  # It must be seen in so many cells of the sky, each so wide.
_FALSE_BIRDIES = 0.01  # The threshold is set so that chance gives so many birdies in a result folder.
_DM_QUANTILES = (0.05, 0.95)  # A birdie's range of DMs is given between these.
_LARGEST_DM = 60_000  # This fits in half precision.
_WIDEST_DM_ERROR = 0.3  # No DM counts as agreeing with one that differs by more than this share of it.
_MOSTLY_REJECTED = 0.2  # A dispersed accept at a birdie keeps its place if under this share of the birdie passed.
_DAYS = 60_000  # Days are counted modulo this, to fit in two bytes.
_BLOCK = 1 << 16
_PEAK = np.dtype([("count", "i8"), ("centre_hz", "f8"), ("half_hz", "f8"), ("expected", "f8")])


class Learnt(NamedTuple):
    frequency_hz: float  # Topocentric.
    width_hz: float  # From edge to edge.
    candidates: int
    places: int  # Square degrees of sky.
    lowest_dm: float
    highest_dm: float
    passed: int


def sightings(detections: Records) -> Records:
    detections = detections[np.isfinite(detections["topo_hz"])]
    seen = np.zeros(len(detections), SIGHTING)
    seen["topo_hz"], seen["passed"] = detections["topo_hz"], detections["passed"]
    seen["log_half_hz"] = np.log(_WINDOW_BINS / detections["duration_s"] + _WINDOW_SHARE * detections["topo_hz"])
    for name in ("dm", "dm_error"):
        seen[name] = np.clip(np.nan_to_num(detections[name]), 0, _LARGEST_DM)
    cells = np.rint(detections["direction"] / np.radians(_PLACE_DEG)).astype(np.int32)
    seen["place"] = (cells + 128) @ [1 << 16, 1 << 8, 1]
    seen["day"] = np.where(detections["located"], 0, 1 + np.nan_to_num(detections["mjd"]) % _DAYS)
    return seen


def learn(seen: Records) -> list[Learnt]:
    """The frequencies that recur far more often than their neighbours, at many places and at unrelated DMs.

    A source counts once, however often it was detected. Neither one place nor one DM may make up the excess, so that
    a pulsar cannot, in however many beams it shines. Sorts `seen` by frequency.
    """
    seen[:] = seen[np.argsort(seen["topo_hz"])]
    frequency_hz = seen["topo_hz"].copy()
    threshold = np.log(max(len(seen), 1) / _FALSE_BIRDIES)
    blocks = (_find_excess(frequency_hz, seen[at : at + _BLOCK], threshold) for at in range(0, len(seen), _BLOCK))
    peaks = np.concatenate([np.zeros(0, _PEAK), *blocks])
    runs = np.split(peaks, 1 + np.flatnonzero(np.diff(peaks["centre_hz"]) > 2 * peaks["half_hz"][1:]))

    learnt = []
    for run in runs if len(peaks) else ():
        count, centre_hz, half_hz, expected = np.sort(run[run["count"] == run["count"].max()])[0].tolist()
        members = seen[slice(*np.searchsorted(frequency_hz, [centre_hz - half_hz, centre_hz + half_hz]))]
        places = _count_places(members)
        if places >= _LEAST_PLACES and _stands_out(np.array(_unexplained(members)), expected, threshold / 2):
            low_hz = min(float(run["centre_hz"][0]), centre_hz - _LEAST_HALF_WIDTHS * half_hz)
            high_hz = max(float(run["centre_hz"][-1]), centre_hz + _LEAST_HALF_WIDTHS * half_hz)
            low_dm, high_dm = np.quantile(members["dm"].astype(np.float64), _DM_QUANTILES).tolist()
            passed = int(members["passed"].sum())
            learnt.append(Learnt((low_hz + high_hz) / 2, high_hz - low_hz, count, places, low_dm, high_dm, passed))
    return learnt


def _find_excess(frequency_hz: Floats, centres: Records, threshold: float) -> Records:
    """The _PEAKs among `centres`: those with far more of the sorted frequencies around them than on either flank."""
    peaks = np.zeros(len(centres), _PEAK)
    peaks["centre_hz"], peaks["half_hz"] = centres["topo_hz"], np.exp(centres["log_half_hz"].astype(np.float64))
    steps = np.array([-_FLANK[1], -_FLANK[0], -1, 1, *_FLANK])[:, None]
    below, _, inside, _, above = np.diff(
        np.searchsorted(frequency_hz, peaks["centre_hz"] + steps * peaks["half_hz"]), axis=0
    )
    peaks["count"], peaks["expected"] = inside, (np.maximum(below, above) + 1) * 2 / (_FLANK[1] - _FLANK[0])
    return peaks[_stands_out(inside, peaks["expected"], threshold)]


def _stands_out(count: Floats, expected: Floats, threshold: float) -> Bools:
    """Whether a count is too high for chance, by Chernoff's bound on the Poisson tail, and has the contrast."""
    unlikely: Bools = count * np.log(np.maximum(count, 1) / expected) - count + expected > threshold
    return unlikely & (count >= _LEAST_CONTRAST * expected)


def _count_places(members: Records) -> int:
    """Without positions, only one day's count: on another day the telescope may have come back to the same place."""
    days = np.unique(members[["day", "place"]])["day"]
    return int(np.count_nonzero(days == 0) + np.unique(days[days > 0], return_counts=True)[1].max(initial=0))


def _unexplained(members: Records) -> int:
    """How many are left without those at the commonest place, or without those at the commonest DM but 0."""
    places, counts = np.unique(members["place"], return_counts=True)
    cells = np.column_stack([members["place"] >> shift & 255 for shift in (16, 8, 0)])
    busiest = cells[members["place"] == places[counts.argmax()]][0]
    at_one_place = np.count_nonzero(abs(cells - busiest).max(axis=1) <= 1)
    dm, error = (members[name].astype(np.float64) for name in ("dm", "dm_error"))
    dm, error = dm[dm > error], np.minimum(error, _WIDEST_DM_ERROR * dm)[dm > error]
    lows, highs = np.sort(dm - error), np.sort(dm + error)
    at_one_dm = np.max(np.searchsorted(lows, lows, "right") - np.searchsorted(highs, lows, "left"), initial=0)
    return len(members) - max(int(at_one_place), int(at_one_dm))


class Birdies:
    def __init__(self, listed: Mapping[str, Sequence[Birdie]], learnt: Sequence[Learnt]) -> None:
        self._learnt = learnt
        self._learnt_columns = np.array([birdie[:2] for birdie in learnt], np.float64).reshape(-1, 2).T
        self._listed = [(os.path.basename(name), birdie) for name, birdies in listed.items() for birdie in birdies]
        self._listed_columns = np.array([birdie[:4] for _, birdie in self._listed], np.float64).reshape(-1, 4).T

    def learnt_at(self, detection: np.void) -> Learnt | None:
        frequency_hz, width_hz = self._learnt_columns
        row = _nearest(detection, frequency_hz, width_hz, np.zeros(len(frequency_hz), np.bool_))
        return None if row is None else self._learnt[row]

    def explain(self, detection: np.void) -> tuple[bool, str]:
        """Whether to rank a detection down, and why or why not; no words if it is at no birdie."""
        frequency_hz, width, in_bins, barycentric = self._listed_columns
        width_hz = np.where(in_bins, width / detection["duration_s"], width)
        row = _nearest(detection, frequency_hz, width_hz, barycentric > 0)
        if row is not None:
            name, birdie = self._listed[row]
            harmonic = f", harmonic {birdie.harmonic}" if birdie.harmonic > 1 else ""
            return True, f"at the birdie of {birdie.frequency_hz:.8g} Hz ({name}, line {birdie.line}{harmonic})"
        learnt = self.learnt_at(detection)
        if not learnt:
            return False, ""
        reason = (
            f"{learnt.frequency_hz:.8g} Hz recurs in {learnt.candidates:,} candidates at {learnt.places:,} "
            f"places on the sky, with DMs from {learnt.lowest_dm:.0f} to {learnt.highest_dm:.0f}"
        )
        if detection["dispersed"] and detection["accepted"] and learnt.passed < _MOSTLY_REJECTED * learnt.candidates:
            return False, f"{reason}, but this one is dispersed and most of them were rejected"
        return True, reason


def _nearest(detection: np.void, frequency_hz: Floats, width_hz: Floats, barycentric: Bools) -> int | None:
    """The nearest birdie that covers a detection, each in its own frame."""
    if not len(frequency_hz):
        return None
    has_topo = np.isfinite(detection["topo_hz"])
    own_hz = np.where(barycentric | ~has_topo, detection["frequency_hz"], detection["topo_hz"])
    is_other_frame = np.where(barycentric, ~detection["barycentric"], ~has_topo)
    off_hz = abs(own_hz - frequency_hz)
    inside = off_hz <= width_hz / 2 + frequency_hz * (detection["frequency_error"] / 2 + EARTH_DOPPLER * is_other_frame)
    return int(np.where(inside, off_hz, np.inf).argmin()) if inside.any() else None
