"""How likely it is that an unrelated signal would agree so well in period or DM."""

from typing import NamedTuple

import numpy as np

from sifter.arrays import Bools, Floats, Ints
from sifter.sources.detections import MOST_PULSES

HIGHEST_HARMONIC = 32
EARTH_DOPPLER = 1.05e-4  # The largest v/c of an observatory.
_FRACTIONS_PER_E_FOLD = 3 / np.pi**2  # Times n, the fractions p/q with pq up to n.
_PERIOD_E_FOLDS = 2.5  # The spread of pulsars' periods.
_NUMERATORS = np.arange(1, MOST_PULSES + 1)


class Fractions(NamedTuple):
    """Period ratios of about numerator / denominator."""

    numerator: Ints
    denominator: Ints
    offset: Floats  # The period's, from that ratio, as a share of it.
    chance: Floats  # Of a fraction as simple and as near; infinite where none fits.


def nearest_fractions(ratios: Floats, tolerance: Floats, slack: Floats, may_repeat: Ints) -> Fractions:
    """The least likely coincidence for each period ratio.

    `tolerance` is the measurements' and `slack` what else may have moved the period, both as shares of it.
    A numerator is tried if its bit is set in `may_repeat`.
    """
    denominators = np.fmin(np.fmax(np.rint(_NUMERATORS / ratios[:, None]), 1), HIGHEST_HARMONIC + 1)
    offsets = ratios[:, None] * denominators / _NUMERATORS - 1
    fits = (abs(offsets) <= (tolerance + slack)[:, None]) & (denominators <= HIGHEST_HARMONIC)
    fits &= (may_repeat[:, None] >> _NUMERATORS) & 1 == 1
    nearness = np.maximum(abs(offsets), (tolerance + slack / 4)[:, None] / 4)  # Any nearer is luck.
    simpler = _FRACTIONS_PER_E_FOLD * _NUMERATORS * denominators + 0.7
    chances = np.where(fits, simpler * 2 * nearness / _PERIOD_E_FOLDS, np.inf)
    best = np.arange(len(ratios)), chances.argmin(axis=1)
    return Fractions(_NUMERATORS[best[1]], denominators[best].astype(np.int64), offsets[best], chances[best])


def compare_dms(first: Floats, second: Floats, tolerance: Floats) -> tuple[Bools, Floats]:
    """Whether they agree, and the chance that unrelated DMs would. An unknown DM agrees with any, and says nothing."""
    apart = abs(first - second)
    chance = np.maximum(apart, tolerance / 3) / (abs(first) + 10)
    return ~(apart > tolerance), np.fmin(chance, 1)


def pairs_within(values: Floats, lows: Floats, highs: Floats) -> tuple[Ints, Ints]:
    """Every (range, value) pair of indices for which the value is in the range."""
    order = np.argsort(values)
    starts, stops = np.searchsorted(values[order], lows, "left"), np.searchsorted(values[order], highs, "right")
    counts = np.where(lows <= highs, stops - starts, 0)
    ranges = np.repeat(np.arange(len(counts)), counts)
    return ranges, order[np.arange(len(ranges)) + (starts + counts - np.cumsum(counts))[ranges]]
