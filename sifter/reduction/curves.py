"""The curved tracks that a pulse may follow in time, and the search of them all at once.

A track is the shift, in turns, that each sub-integration needs.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from sifter.base.arrays import Floats, Spectra
from sifter.base.compiling import compiled
from sifter.reduction.coherence import SEARCHED_HARMONICS

REACH_TURNS = 2.25  # The most drift over the observation, or sweep across the band, that is searched.
HIGHEST_DEGREE = 9  # A polynomial of this degree follows two orbits or so.
FITTED_DEGREES = (3, 7)  # A track that is found in each family of curves is then fitted up to this degree.
_SLOPE_STEP = 1 / 10
_RUNS = 32  # Curves are searched on at most so many runs of sub-integrations.


class _Family(NamedTuple):
    """Trial curves, each of which is tried with every slope."""

    curves: Floats  # (curves, `HIGHEST_DEGREE` + 1) as the coefficients of Legendre polynomials.
    reach_turns: float  # They are tried with slopes up to so much.


@lru_cache(maxsize=16)
def legendre_curves(rows: int) -> Floats:
    """(degrees, rows) the Legendre polynomials at the middle of each sub-integration."""
    return np.ascontiguousarray(legendre.legvander((2 * np.arange(rows) + 1) / rows - 1, HIGHEST_DEGREE).T)


def best_of_family(spectra: Spectra, number: int) -> tuple[Floats, int]:
    """The track with the most power, and the number of trials."""
    rows = spectra.shape[1]
    runs = min(rows, _RUNS)
    summed = np.add.reduceat(spectra[:SEARCHED_HARMONICS], (np.arange(runs) * rows + runs // 2) // runs, axis=1)
    slopes, slope_factors, curve_factors = _steering(number, runs)
    harmonics = len(summed)
    folded = curve_factors[:harmonics] @ (summed.astype(np.complex64)[:, :, None] * slope_factors[:harmonics])
    curve, slope = divmod(_strongest(folded.view(np.float32).reshape(harmonics, -1)), len(slopes))
    curves = legendre_curves(rows)
    return _families()[number].curves[curve] @ curves + slopes[slope] / 2 * curves[1], folded[0].size


@compiled
def _strongest(parts: Floats) -> int:
    """The trial with the most power, of (harmonics, 2 x trials) real and imaginary parts."""
    squares = np.zeros(parts.shape[1], np.float32)
    for k in range(len(parts)):
        for n in range(len(squares)):
            squares[n] += parts[k, n] * parts[k, n]
    most, best = np.float32(-1), 0
    for trial in range(len(squares) // 2):
        if squares[2 * trial] + squares[2 * trial + 1] > most:
            most, best = squares[2 * trial] + squares[2 * trial + 1], trial
    return best


@cache
def _steering(number: int, runs: int) -> tuple[Floats, Spectra, Spectra]:
    """The slopes, their (harmonics, runs, slopes) factors, and the curves' (harmonics, curves, runs) factors."""
    reach = round(_families()[number].reach_turns / _SLOPE_STEP)
    slopes, curves = np.arange(-reach, reach + 1) * _SLOPE_STEP, legendre_curves(runs)
    harmonics = np.arange(1, SEARCHED_HARMONICS + 1)[:, None, None]
    shifts = np.outer(curves[1] / 2, slopes), _families()[number].curves @ curves
    slope_factors, curve_factors = (np.exp(-2j * np.pi * harmonics * turns).astype(np.complex64) for turns in shifts)
    return slopes, slope_factors, curve_factors


@cache
def _families() -> tuple[_Family, _Family]:
    """The period's first two derivatives, and then orbits of which the observation spans one to three."""
    polynomials = [
        [0, 0, bend, twist, *[0] * (HIGHEST_DEGREE - 3)]
        for bend in np.arange(-24, 25) / 18
        for twist in (np.arange(-6, 7) / 15 if abs(bend) < 0.6 else [0])
    ]
    x = np.linspace(-1, 1, 65)
    orbits = np.array(
        [
            turns * np.sin(np.pi * cycles * x + phase)
            for cycles in np.arange(1, 2.8, 0.25)
            for turns, phases in ((0.06, 6), (0.12, 10), (0.18, 14), (0.25, 18))
            for phase in 2 * np.pi * np.arange(phases) / phases
        ]
    )
    fitted = legendre.legfit(x, orbits.T, HIGHEST_DEGREE).T
    fitted[:, :2] = 0  # The slopes are searched anyway.
    return _Family(np.array(polynomials), REACH_TURNS), _Family(fitted, 1.0)
