"""A stored candidate's topocentric frequency in the middle of its observation, as PulsarX and CandyJar state it."""

import math
from typing import NamedTuple

from sifter.store.candidates import Stored

_LARGEST_CHANGE = 0.5  # A derivative that would change the period by a larger share of it is not believed.


class MiddleSpin(NamedTuple):
    """Unknown values are NaN."""

    epoch_mjd: float
    frequency_hz: float
    derivative: float  # Hz/s


def middle_spin(candidate: Stored) -> MiddleSpin:
    """If the file gives only a barycentric period, so is this frequency."""
    period_s, half_s = or_nan(candidate.period_s), (candidate.duration_s or 0.0) / 2
    rate = or_nan(candidate.period_derivative) / period_s
    change = rate * half_s if abs(rate * half_s) < _LARGEST_CHANGE else 0.0
    frequency_hz = 1 / ((candidate.period_topo_s or period_s) * (1 + change))
    return MiddleSpin(or_nan(candidate.mjd) + half_s / 86400, frequency_hz, 0.0 - rate * frequency_hz)


def or_nan(value: float | None) -> float:
    return math.nan if value is None else value
