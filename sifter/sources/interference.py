"""Learn which periods are interference, and say why a detection looks like it."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints, Records, take_rows
from sifter.sources import neighbours
from sifter.sources.birdies import Birdie
from sifter.sources.coincidence import EARTH_DOPPLER
from sifter.sources.detections import steady_hz

# Half a birdie's width is so many Fourier bins, plus this share of its frequency for its own wandering.
_WINDOW_BINS, _WINDOW_SHARE = 0.25, 3e-6
_WANDERING_SHARES = (2e-4, 1.5e-3)  # Among bright folds, one that wanders by these is looked for too. Mains does.
_BRIGHT_SNR = 8.0
_FLANK = (2, 10)  # The background is counted between these distances to each side, in half-widths.
_FEWEST_ON_FLANK = 3  # With fewer there, it is counted over an e-fold of frequency to each side.
_LEAST_CONTRAST = 2  # A birdie is so many times as common as the background. A mere bend in that cannot be.
_LEAST_HALF_WIDTHS = 1.5  # A learnt birdie reaches at least so far to each side of its peak.
_LEAST_PLACES, _PLACE_DEG = 4, 1.0  # It must be seen in so many cells of the sky, each so wide.
_FALSE_BIRDIES = 0.01  # The threshold is set so that chance gives so many birdies in a page of the ledger.
_DM_QUANTILES = (0.05, 0.95)  # A birdie's range of DMs is given between these.
_WIDEST_DM_ERROR = 0.3  # No DM counts as agreeing with one that differs by more than this share of it.
_MOSTLY_REJECTED = 0.2  # A dispersed accept at a birdie keeps its place if under this share of the birdie passed.
_POINTING_RAD = 1e-5  # Positions that are closer than this are one pointing.
_MOST_HARMONICS = 32
_LEAKAGE_BINS = 3.0  # A bright tone spills over so many Fourier bins.
FAR_DEG = 8.0  # No pulsar is seen from two places that are so far apart, unless it is far brighter from one.
_ECHO_SHARE, _ECHO_CHANCE = 1e-4, 1e-3  # An echo agrees to this share and its own error, and this seldom by chance.
_PEAK = np.dtype([("count", "i8"), ("centre_hz", "f8"), ("half_hz", "f8"), ("expected", "f8")])


class Learnt(NamedTuple):
    frequency_hz: float  # Topocentric.
    width_hz: float  # From edge to edge.
    candidates: int
    places: int  # Square degrees of sky.
    lowest_dm: float
    highest_dm: float
    passed: int
    harmonics: int  # How many harmonics its profiles have power in.
    smear_hz: float  # How far its power spreads within one observation.

    def describe(self) -> str:
        return (
            f"{self.frequency_hz:.8g} Hz recurs in {self.candidates:,} candidates at {self.places:,} "
            f"places on the sky, with DMs from {self.lowest_dm:.0f} to {self.highest_dm:.0f}"
        )

    def to_zap(self) -> tuple[float, float, int]:
        """The frequency, width and harmonics that remove it from a Fourier transform."""
        return self.frequency_hz, self.width_hz + self.smear_hz, self.harmonics


def learn(seen: Records) -> list[Learnt]:
    """The frequencies that recur among SIGHTINGs far more often than their neighbours, at many places and DMs.

    A signal counts once in each observation, however often it was folded. Neither one place nor one DM may make up
    the excess, so that a pulsar cannot, in however many beams it shines.
    """
    seen = _without_refolds(seen)
    learnt = _learn_at(seen, _WINDOW_SHARE)
    seen = take_rows(seen, seen["snr"] >= _BRIGHT_SNR)
    for share in _WANDERING_SHARES:
        lows_hz, highs_hz = (np.sort([b.frequency_hz + side * b.width_hz for b in learnt]) for side in (-1, 1))
        is_unexplained = np.searchsorted(lows_hz, seen["topo_hz"]) == np.searchsorted(highs_hz, seen["topo_hz"])
        learnt += _learn_at(take_rows(seen, is_unexplained), share)
    return learnt


def merge(learnt: Iterable[Learnt]) -> list[Learnt]:
    """Birdies that overlap become one."""
    merged: list[Learnt] = []
    for birdie in sorted(learnt, key=lambda one: one.frequency_hz - one.width_hz / 2):
        if merged and birdie.frequency_hz - birdie.width_hz / 2 <= merged[-1].frequency_hz + merged[-1].width_hz / 2:
            last = merged.pop()
            low_hz = last.frequency_hz - last.width_hz / 2
            high_hz = max(one.frequency_hz + one.width_hz / 2 for one in (last, birdie))
            birdie = Learnt(
                *((low_hz + high_hz) / 2, high_hz - low_hz, last.candidates + birdie.candidates),
                *(max(last.places, birdie.places), min(last.lowest_dm, birdie.lowest_dm)),
                *(max(last.highest_dm, birdie.highest_dm), last.passed + birdie.passed),
                *(max(last.harmonics, birdie.harmonics), max(last.smear_hz, birdie.smear_hz)),
            )
        merged.append(birdie)
    return merged


def find_echoes(sightings: Records, company: Records) -> dict[int, int]:
    """For passed folds that cannot tell their DM from 0, how often the same period is bright far away on the sky.

    The keys are candidates' numbers. Only those are given that have more such echoes than chance explains.
    """
    company = _without_refolds(take_rows(company, company["located"] & (company["snr"] >= _BRIGHT_SNR)))
    doubted = take_rows(sightings, sightings["passed"] & ~sightings["resolved"])
    doubted = doubted[doubted["located"] & (doubted["topo_hz"] > 0)]
    frequency_hz, directions = company["topo_hz"].astype(np.float64), company["direction"].copy()
    centre_hz = doubted["topo_hz"].astype(np.float64)
    half_hz = centre_hz * (doubted["frequency_error"] + _ECHO_SHARE)
    starts, stops = np.searchsorted(frequency_hz, [centre_hz - half_hz, centre_hz + half_hz])
    echoes, backgrounds = {}, background(frequency_hz, centre_hz, half_hz)
    for fold, start, stop, expected in zip(doubted, starts, stops, backgrounds, strict=True):
        sample = directions[start : stop : 1 + (stop - start) // 256]  # A sample tells enough of a flood.
        is_far = ~neighbours.is_within(sample, fold["direction"], FAR_DEG)
        far = round(np.count_nonzero(is_far) * (stop - start) / max(len(sample), 1))
        if chance_of_so_many(far, expected) < _ECHO_CHANCE:
            echoes[int(fold["number"])] = far
    return echoes


def background(frequency_hz: Floats, centre_hz: Floats, half_hz: Floats) -> Floats:
    """How many of the sorted frequencies would lie in each window, to judge by those around it."""
    steps = np.array([-_FLANK[1], -_FLANK[0], -1, 1, *_FLANK])[:, None]
    below, _, inside, _, above = np.diff(np.searchsorted(frequency_hz, centre_hz + steps * half_hz), axis=0)
    flank = np.maximum(below, above)
    (around,) = np.diff(np.searchsorted(frequency_hz, [centre_hz / math.e, centre_hz * math.e]), axis=0)
    broad = (np.maximum(around - inside, 0) + 1) * half_hz / centre_hz
    expected: Floats = np.maximum(broad, (flank >= _FEWEST_ON_FLANK) * (flank + 1) * 2 / (_FLANK[1] - _FLANK[0]))
    return expected


def chance_of_so_many(count: int, expected: float) -> float:
    """A close upper bound on the Poisson tail."""
    if count <= expected:
        return 1.0
    first_term = math.exp(count * math.log(max(expected, 1e-300)) - expected - math.lgamma(count + 1))
    return min(first_term / (1 - expected / (count + 1)), 1.0)


def _without_refolds(seen: Records) -> Records:
    """The brightest in each Fourier bin of each pointing and day, in order of topocentric frequency."""
    seen = take_rows(seen, np.isfinite(seen["topo_hz"]))
    bins = seen["topo_hz"] * seen["duration_s"].astype(np.float64)
    keys = np.nan_to_num(np.floor([bins, seen["mjd"], neighbours.along(seen) / _POINTING_RAD]))
    order = np.lexsort((-seen["snr"], *keys))
    firsts = order[np.diff(keys[:, order], prepend=np.inf).any(axis=0)]
    return take_rows(seen, firsts[np.argsort(seen["topo_hz"][firsts], kind="stable")])


def _learn_at(seen: Records, share: float) -> list[Learnt]:
    """The birdies that wander by about this share. `seen` is in order of topocentric frequency."""
    frequency_hz, threshold = seen["topo_hz"].astype(np.float64), math.log(max(len(seen), 1) / _FALSE_BIRDIES)
    peaks = np.zeros(len(seen), _PEAK)
    peaks["centre_hz"] = frequency_hz
    peaks["half_hz"] = half_hz = _WINDOW_BINS / seen["duration_s"] + share * frequency_hz
    (peaks["count"],) = np.diff(np.searchsorted(frequency_hz, [frequency_hz - half_hz, frequency_hz + half_hz]), axis=0)
    peaks["expected"] = background(frequency_hz, frequency_hz, half_hz)
    peaks = peaks[_stands_out(peaks["count"], peaks["expected"], threshold)]
    runs = np.split(peaks, 1 + np.flatnonzero(np.diff(peaks["centre_hz"]) > 2 * peaks["half_hz"][1:]))

    learnt = []
    for run in runs if len(peaks) else ():
        _, centre_hz, half, expected = np.sort(run[run["count"] == run["count"].max()])[0].tolist()
        members = seen[slice(*np.searchsorted(frequency_hz, [centre_hz - half, centre_hz + half]))]
        cells = np.rint(members["direction"] / np.radians(_PLACE_DEG))
        places = _count_places(members, cells)
        if places >= _LEAST_PLACES and _stands_out(np.array(_unexplained(members, cells)), expected, threshold / 2):
            reach_hz = _LEAST_HALF_WIDTHS * float(np.median(_WINDOW_BINS / members["duration_s"]))
            middle_hz = float(np.median(members["topo_hz"]))
            first, stop = np.searchsorted(frequency_hz, run["centre_hz"][[0, -1]] + [-half, half])
            low_hz = min(float(frequency_hz[first]), middle_hz - reach_hz)
            high_hz = max(float(frequency_hz[stop - 1]), middle_hz + reach_hz)
            learnt.append(_describe(members, low_hz, high_hz, places))
    return learnt


def _describe(members: Records, low_hz: float, high_hz: float, places: int) -> Learnt:
    low_dm, high_dm = np.quantile(np.nan_to_num(members["dm"].astype(np.float64)), _DM_QUANTILES).tolist()
    bright = members[members["snr"] >= np.median(members["snr"])]  # A faint fold's width and drift are mostly noise.
    harmonics = math.ceil(1 / max(float(np.median(bright["duty_cycle"])), 1 / _MOST_HARMONICS))
    drift_hz = bright["accelerated"] * bright["drift"] * bright["duration_s"] * high_hz
    smear_hz = float(np.median(_LEAKAGE_BINS / bright["duration_s"] + drift_hz))
    passed = int(members["passed"].sum())
    centre_hz, width_hz = (low_hz + high_hz) / 2, high_hz - low_hz
    return Learnt(centre_hz, width_hz, len(members), places, low_dm, high_dm, passed, harmonics, smear_hz)


def _stands_out(count: Floats, expected: Floats, threshold: float) -> Bools:
    """Whether a count is too high for chance, by Chernoff's bound on the Poisson tail, and has the contrast."""
    unlikely: Bools = count * np.log(np.maximum(count, 1) / expected) - count + expected > threshold
    return unlikely & (count >= _LEAST_CONTRAST * expected)


def _count_places(members: Records, cells: Floats) -> int:
    """Without positions, only one day's count: on another day the telescope may have come back to the same place."""
    days = np.where(members["located"], 0, 1 + np.floor(abs(np.nan_to_num(members["mjd"]))))
    days = np.unique(np.column_stack([days, cells]), axis=0)[:, 0]
    return int(np.count_nonzero(days == 0) + np.unique(days[days > 0], return_counts=True)[1].max(initial=0))


def _unexplained(members: Records, cells: Floats) -> int:
    """How many are left without those at the commonest place, or without those at the commonest DM but 0."""
    places, counts = np.unique(cells, axis=0, return_counts=True)
    at_one_place = np.count_nonzero(abs(cells - places[counts.argmax()]).max(axis=1) <= 1)
    dm, error = (members[name].astype(np.float64) for name in ("dm", "dm_error"))
    dm, error = dm[dm > error], np.minimum(error, _WIDEST_DM_ERROR * dm)[dm > error]
    lows, highs = np.sort(dm - error), np.sort(dm + error)
    at_one_dm = np.max(np.searchsorted(lows, lows, "right") - np.searchsorted(highs, lows, "left"), initial=0)
    return len(members) - max(int(at_one_place), int(at_one_dm))


class Birdies:
    def __init__(self, listed: Mapping[str, Sequence[Birdie]], learnt: Sequence[Learnt]) -> None:
        """The learnt ones are in order of frequency, and do not overlap."""
        self.learnt = learnt
        self._learnt_columns = np.array([birdie[:2] for birdie in learnt], np.float64).reshape(-1, 2).T
        self._listed = [(os.path.basename(name), birdie) for name, birdies in listed.items() for birdie in birdies]
        self._listed_columns = np.array([birdie[:4] for _, birdie in self._listed], np.float64).reshape(-1, 4).T

    def find_learnt(self, detections: Records) -> Ints:
        """The place in `learnt` of the birdie that each detection is at, or -1."""
        if not self.learnt:
            return np.full(np.shape(detections), -1)
        frequency_hz, width_hz = self._learnt_columns
        own_hz = steady_hz(detections)
        between_hz = ((frequency_hz + width_hz / 2)[:-1] + (frequency_hz - width_hz / 2)[1:]) / 2
        nearest = np.searchsorted(between_hz, own_hz)
        share = detections["frequency_error"] / 2 + EARTH_DOPPLER * np.isnan(detections["topo_hz"])
        return np.where(abs(own_hz - frequency_hz[nearest]) <= width_hz[nearest] / 2 + own_hz * share, nearest, -1)

    def explain(self, detection: np.void, own_passed: int) -> tuple[bool, str]:
        """Whether to rank a detection down, and why or why not; no words if it is at no birdie.

        Its source has `own_passed` folds that passed, which must not count against it as the birdie's.
        """
        row = self._find_listed(detection)
        if row is not None:
            name, birdie = self._listed[row]
            harmonic = f", harmonic {birdie.harmonic}" if birdie.harmonic > 1 else ""
            return True, f"at the birdie of {birdie.frequency_hz:.8g} Hz ({name}, line {birdie.line}{harmonic})"
        row = int(self.find_learnt(np.asarray(detection)))
        if row < 0:
            return False, ""
        learnt, reason = self.learnt[row], self.learnt[row].describe()
        own_passed = min(own_passed, learnt.passed)
        is_mostly_rejected = learnt.passed - own_passed < _MOSTLY_REJECTED * (learnt.candidates - own_passed)
        if detection["dispersed"] and detection["accepted"] and is_mostly_rejected:
            return False, f"{reason}, but this one is dispersed and most of the others were rejected"
        return True, reason

    def _find_listed(self, detection: np.void) -> int | None:
        """The nearest listed birdie that covers a detection, each in its own frame."""
        if not self._listed:
            return None
        frequency_hz, width, in_bins, frame = self._listed_columns
        width_hz, barycentric = np.where(in_bins, width / detection["duration_s"], width), frame > 0
        has_topo = np.isfinite(detection["topo_hz"])
        own_hz = np.where(barycentric | ~has_topo, detection["frequency_hz"], detection["topo_hz"])
        is_other_frame = np.where(barycentric, ~detection["barycentric"], ~has_topo)
        share = detection["frequency_error"] / 2 + EARTH_DOPPLER * is_other_frame
        off_hz = abs(own_hz - frequency_hz)
        inside = off_hz <= width_hz / 2 + frequency_hz * share
        return int(np.where(inside, off_hz, np.inf).argmin()) if inside.any() else None
