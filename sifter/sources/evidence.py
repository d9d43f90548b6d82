"""Add up the evidence of independent folds that agree in period, DM and place.

Each fold that shows a pulse is compared with those that were stored before it. So a coincidence is weighed against
the store as it then was, and is never taken back as the store grows.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints, Records, take_rows
from sifter.sources import grouping, neighbours
from sifter.sources.coincidence import EARTH_DOPPLER
from sifter.sources.detections import LOWEST_DM, ONE_PULSE, steady_hz
from sifter.sources.history import independent

# A fold of noise that no search has chosen stays under the first S/N. A reject above the second is rejected for a
# trait that no pulsar has.
_FAINTEST_SNR, _BRIGHT_SNR = 5.0, 10.0
# The noise that a search passes on scores about these log-odds, and is rarer by e for each further step of the second.
_NOISE_LOG_ODDS, _NOISE_STEP = -11.5, 2.0
_RAREST = 1e-3  # No score counts as rarer than this, since interference has a longer tail than noise.
_SCORES_COMPARED = 2048  # A score is also no rarer than it is among so many of the folds that came just before.
_LEAST_STRENGTH = 6.0  # The folds' log-odds must together exceed those of noise by this.

REACH_BEAMS = 1.5  # A faint pulsar's folds lie within so many beams of each other.
_NEAREST_BEAMS = 0.2  # Positions say nothing on a finer scale, and beams that are so close share their noise.
_FREQUENCY_ERRORS, _FREQUENCY_SHARE = 2.5, 1e-4 + 2 * EARTH_DOPPLER  # Folds are compared within the sum of these.
_MOST_ALIKE = 64  # A fold with more like it than this is at a birdie, or is of a source that needs no more evidence.
_MOST_COMPANIONS = 5
_FREEDOM = 3.0  # A companion's chance is raised so much, since its distance and score are chosen after the fact.
_USEFUL = 0.1  # A companion is left out if chance would give one as good more often than this.
_FEWEST_TRIALS = 1000
_LIMIT = 1.0  # A set counts if a store of this size would have fewer as good by chance.
_SAMPLES, _ENOUGH = (1024, 32, 1), 8  # A crowd is counted in the thinnest of these samples that has so many in it.

_HIGHEST_SCORE, _HIGHEST_UNRESOLVED_SCORE = 0.95, 0.49  # Evidence from several folds lifts a source up to these.


class Coincidence(NamedTuple):
    numbers: list[int]  # The candidates' numbers.
    chance: float  # How many sets as good the store would hold by chance.


def strength(detections: Records | np.void) -> Floats:
    """By how much each one's log-odds exceed those of searched noise."""
    score = np.clip(np.asarray(detections["score"], np.float64), 1e-30, 1 - 1e-9)
    excess: Floats = np.log(score / (1 - score)) - _NOISE_LOG_ODDS
    return excess


def is_promising(detections: Records) -> Bools:
    """Folds that passed, and rejects that look like a pulsar but are too faint to pass alone."""
    is_faint = (detections["snr"] >= _FAINTEST_SNR) & (detections["snr"] < _BRIGHT_SNR)
    promising: Bools = detections["passed"] | (is_faint & (strength(detections) > 0) & ~(detections["dm"] < LOWEST_DM))
    return promising


def shows_signal(detections: Records) -> Bools:
    return is_promising(detections) | (detections["snr"] >= _BRIGHT_SNR)


def combined_score(detections: Sequence[np.void]) -> float:
    """The score that independent detections earn together. One that looks like noise adds nothing."""
    log_odds = _NOISE_LOG_ODDS + sum(max(float(strength(detection)), 0) for detection in detections)
    highest = _HIGHEST_SCORE if any(detection["resolved"] for detection in detections) else _HIGHEST_UNRESOLVED_SCORE
    return highest / (1 + math.exp(-log_odds))


def find_coincidences(new: Records, around: Records, recent: Records) -> list[Coincidence]:
    """The sets that the `new` folds complete. All three are promising SIGHTINGs, and the others include the new.

    `around` has all that lie within reach of the new. `recent` has the last many from anywhere, in order of number.
    """
    found: list[Coincidence] = []
    crowds, birdies = _Crowds(around), _Frequencies(recent)
    recent_numbers, recent_strengths = recent["number"].copy(), strength(recent)
    for fold, others, beams, period_chance, dm_chance in _find_companions(new, around):
        earlier = recent_strengths[: np.searchsorted(recent_numbers, fold["number"])][-_SCORES_COMPARED:]
        rarity = _rarity(np.append(strength(others), strength(fold)), earlier)
        agreement = np.maximum(period_chance, birdies.share_at(fold)) * dm_chance * rarity[:-1] * _FREEDOM
        trials = max(int(fold["number"]), _FEWEST_TRIALS) * float(rarity[-1])
        if trials * np.minimum(agreement, 1).prod() >= _LIMIT:
            continue
        reach_deg = np.maximum(beams, _NEAREST_BEAMS) * np.maximum(fold["beam_deg"], others["beam_deg"])
        chances = agreement * crowds.count(fold, np.minimum(reach_deg, REACH_BEAMS * fold["beam_deg"]))
        useful = [row for row in np.lexsort((others["number"], chances)).tolist() if chances[row] < _USEFUL]
        folds = independent([fold, *(others[row] for row in useful)], _NEAREST_BEAMS)[: 1 + _MOST_COMPANIONS]
        numbers = [int(one["number"]) for one in folds]
        chance = trials * float(chances[np.isin(others["number"], numbers)].prod())
        is_strong = sum(float(strength(one)) for one in folds) >= _LEAST_STRENGTH
        if len(folds) > 1 and chance < _LIMIT and is_strong and not all(one["passed"] for one in folds):
            found.append(Coincidence(numbers, chance))
    return found


def _rarity(strengths: Floats, earlier: Floats) -> Floats:
    """The share of promising folds that score as high: in searched noise, or among the `earlier` if that is more."""
    as_strong = np.count_nonzero(earlier >= strengths[:, None], axis=1) - _MOST_COMPANIONS  # Those may be its own.
    rarity: Floats = np.clip(np.fmax(np.exp(-strengths / _NOISE_STEP), as_strong / max(len(earlier), 1)), _RAREST, 1)
    return rarity


def _find_companions(new: Records, around: Records) -> Iterator[tuple[np.void, Records, Floats, Floats, Floats]]:
    """Each new fold that has earlier ones like it, with those, their distances in beams and their two chances."""
    share = _FREQUENCY_ERRORS * new["frequency_error"] + _FREQUENCY_SHARE
    number, dm, dm_error, located = (around[name].copy() for name in ("number", "dm", "dm_error", "located"))
    for i, j in neighbours.alike(new, around, share, REACH_BEAMS * new["beam_deg"]):
        kept = (number[j] < new["number"][i]) & (located[j] == new["located"][i])
        kept &= ~(abs(dm[j] - new["dm"][i]) > dm_error[j] + new["dm_error"][i])
        i, j = i[kept], j[kept]
        kept = np.bincount(i)[i] <= _MOST_ALIKE
        i, folds, others = i[kept], take_rows(new, i[kept]), take_rows(around, j[kept])
        fractions, beams, dm_chance, beside = grouping.compare(folds, others, np.full(len(i), ONE_PULSE))
        # Without positions, those that come here were seen at the same sidereal time, as at one place in a drift scan.
        beams = np.minimum(beams, REACH_BEAMS)
        agree = np.isfinite(fractions.chance) & (fractions.numerator == fractions.denominator) & ~beside
        together = strength(folds) + np.bincount(i, strength(others) * agree)[i]
        has_reject = ~folds["passed"] | (np.bincount(i, agree & ~others["passed"])[i] > 0)
        pairs = np.flatnonzero(agree & has_reject & (together >= _LEAST_STRENGTH))
        for run in np.split(pairs, 1 + np.flatnonzero(np.diff(i[pairs]))) if len(pairs) else ():
            yield folds[run[0]], others[run], beams[run], fractions.chance[run], dm_chance[run]


class _Crowds:
    """Counts the earlier folds near one, at any period."""

    def __init__(self, folds: Records) -> None:
        along = neighbours.along(folds)
        order = np.argsort(along)
        self._samples = []
        for step in _SAMPLES:
            rows = order[folds["number"][order] % step == 0]
            self._samples.append((step, along[rows], folds["number"][rows], folds["direction"][rows]))

    def count(self, fold: np.void, reaches_deg: Floats) -> Ints:
        centre, reach = float(neighbours.along(np.asarray(fold))), 1.01 * math.radians(reaches_deg.max())
        counts = np.zeros(len(reaches_deg), np.int64)
        for step, along, numbers, directions in self._samples:
            near = slice(*np.searchsorted(along, [centre - reach, centre + reach]))
            earlier = directions[near][numbers[near] < fold["number"]]
            within = neighbours.is_within(earlier[:, None], fold["direction"], reaches_deg).sum(axis=0)
            counts = np.where(counts > 0, counts, step * within * (step == 1 or within >= _ENOUGH))
            if counts.all():
                break
        return np.maximum(counts, 1)


class _Frequencies:
    """Tells how common a frequency is elsewhere on the sky, since chance favours that of a birdie."""

    def __init__(self, folds: Records) -> None:
        order = np.argsort(steady_hz(folds))
        self._all_numbers, self._frequency_hz = folds["number"].copy(), steady_hz(folds)[order]
        self._numbers, self._directions = folds["number"][order], folds["direction"][order]

    def share_at(self, fold: np.void) -> float:
        frequency_hz, share = steady_hz(np.asarray(fold)), float(fold["frequency_error"])
        alike = slice(*np.searchsorted(self._frequency_hz, frequency_hz * np.array([1 - share, 1 + share])))
        earlier = self._directions[alike][self._numbers[alike] < fold["number"]]
        near = neighbours.is_within(earlier, fold["direction"], 2 * REACH_BEAMS * float(fold["beam_deg"]))
        elsewhere = len(earlier) - np.count_nonzero(near)
        return float(elsewhere / np.searchsorted(self._all_numbers, fold["number"])) if elsewhere > 1 else 0.0
