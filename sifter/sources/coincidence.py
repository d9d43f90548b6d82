"""How likely it is that an unrelated signal would agree so well in period or DM."""

from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints
from sifter.sources.detections import MOST_PULSES

HIGHEST_HARMONIC = 32
EARTH_DOPPLER = 1.05e-4  # The largest v/c of an observatory.
WIDEST_SHIFT = 2.5e-3  # An orbit at 375 km/s moves a period by this share, from one side of it to the other.
# In one e-fold of period ratio there are about 3n / pi^2 fractions p/q with pq up to n. The offset makes the count
# exactly one for the ratio 1/1.
_FRACTIONS_PER_E_FOLD, _FRACTIONS_OFFSET = 3 / np.pi**2, 0.7
_PERIOD_E_FOLDS = 2.5  # Pulsars' periods spread over about so many e-folds.
# An agreement that is better than its tolerance over these factors is luck, and counts as no better than that.
_LUCKY_PERIOD, LUCKY_DM = 4, 3
_USUAL_SLACK = 1 / 4  # The slack is a worst case, and a period has usually moved by this share of it.
_LEAST_DM_RANGE = 10  # Unrelated DMs spread over about the DM itself, plus this.
_NUMERATORS = np.arange(1, MOST_PULSES + 1)


class Fractions(NamedTuple):
    """Period ratios of about numerator / denominator."""

    numerator: Ints
    denominator: Ints
    offset: Floats  # How far the period is from that ratio, as a share of the period.
    chance: Floats  # The chance of a fraction that is as simple and as near. It is infinite where none fits.


def nearest_fractions(ratios: Floats, tolerance: Floats, slack: Floats, may_repeat: Ints) -> Fractions:
    """The least likely coincidence for each period ratio.

    `tolerance` is the measurements' and `slack` what else may have moved the period, both as shares of it.
    A numerator is tried if its bit is set in `may_repeat`.
    """
    denominators = np.fmin(np.fmax(np.rint(_NUMERATORS / ratios[:, None]), 1), HIGHEST_HARMONIC + 1)
    offsets = ratios[:, None] * denominators / _NUMERATORS - 1
    fits = (abs(offsets) <= (tolerance + slack)[:, None]) & (denominators <= HIGHEST_HARMONIC)
    fits &= (may_repeat[:, None] >> _NUMERATORS) & 1 == 1
    nearness = np.maximum(abs(offsets), (tolerance + _USUAL_SLACK * slack)[:, None] / _LUCKY_PERIOD)
    simpler = _FRACTIONS_PER_E_FOLD * _NUMERATORS * denominators + _FRACTIONS_OFFSET
    chances = np.where(fits, simpler * period_chance(nearness), np.inf)
    best = np.arange(len(ratios)), chances.argmin(axis=1)
    return Fractions(_NUMERATORS[best[1]], denominators[best].astype(np.int64), offsets[best], chances[best])


def period_chance(share: Floats) -> Floats:
    """The chance that an unrelated pulsar's period is within this share of a given one."""
    return 2 * share / _PERIOD_E_FOLDS


def compare_dms(first: Floats, second: Floats, tolerance: Floats) -> tuple[Bools, Floats]:
    """Whether they agree, and the chance that unrelated DMs would. An unknown DM agrees with any, and says nothing."""
    apart = abs(first - second)
    chance = np.maximum(apart, tolerance / LUCKY_DM) / (abs(first) + _LEAST_DM_RANGE)
    return ~(apart > tolerance), np.fmin(chance, 1)
