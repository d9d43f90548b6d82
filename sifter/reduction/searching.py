"""Search a plane for a pulse that the file's period or DM has left drifting, and pay for the trials.

A track is the shift, in turns, that each sub-integration needs. Significances are those of `coherence.significance`.
"""

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from sifter.base.arrays import Floats, Spectra
from sifter.base.compiling import compiled
from sifter.formats.cube import Cube
from sifter.reduction import coherence
from sifter.reduction.coherence import SEARCHED_HARMONICS, Fit

REACH_TURNS = 2.25  # The most drift over the observation, or sweep across the band, that is searched.
_LINE_STEP, _CURVE_STEP = 1 / 14, 1 / 10  # The steps of that drift, alone and beside a curve.
_LINE_TRIALS = 2 * round(REACH_TURNS / _LINE_STEP) + 1
_RUNS = 32  # Curves are searched on so many runs of sub-integrations.
_FEWEST_FOR_LINES, _FEWEST_FOR_CURVES = 4, 8  # Fewer rows than these can be aligned whatever they hold.
_HIGHEST_DEGREE = 9  # A polynomial of this degree follows two orbits or so.

# Curves are searched from this `hidden_significance`, which one fold of noise in twenty reaches. Beside a signal that
# is already aligned, the second is needed.
_WORTH_SEARCHING, _WORTH_SEARCHING_AGAIN = 4.5, 9.0
_WORTH_FITTING = 22.0  # A signal under this significance, about S/N 8, is left where the file has it.
# A trial must beat the file's own alignment by the logarithm of the number of trials, and by this much more. So noise
# is moved in about one fold of a thousand.
_MARGIN = 6.0
# A fit's first term must lower chi-squared by so much, which is over three sigma, and each later one by the second.
_FIRST_COST, _LATER_COST = 10.0, 5.0
_COSTS = np.array([0, _FIRST_COST, *[_LATER_COST] * (_HIGHEST_DEGREE - 1)])
_COST_OF_TERM = 1.5  # Fitting a curve that was found gains noise about so much significance for each term.
# Interference is at DM 0. A trial whose whole sweep is under so many turns is taken only if the file's DM has no
# signal of its own, which is a significance under the second number.
_NEAR_DM_0_TURNS, _OWN_SIGNAL = 0.15, 11.0
_JOINT_HARMONICS, _JOINT_STEP = 2, 1 / 6
_JOINT_POWER = 10.5  # The joint search's best must have so many times the noise's power in a harmonic.
_UNAFFORDABLE = np.full_like(_COSTS, np.inf)


class _Family(NamedTuple):
    """Trial curves, each of which is tried with every slope."""

    curves: Floats  # (curves, `_HIGHEST_DEGREE` + 1) as the coefficients of Legendre polynomials.
    reach_turns: float  # They are tried with slopes up to so much.
    degree: int  # A track that is found among them is then fitted up to this degree.


@lru_cache(maxsize=16)
def legendre_curves(rows: int) -> Floats:
    """(degrees, rows) the Legendre polynomials at the middle of each sub-integration."""
    return np.ascontiguousarray(legendre.legvander((2 * np.arange(rows) + 1) / rows - 1, _HIGHEST_DEGREE).T)


def find_track(spectra: Spectra, search: bool) -> Fit:
    """The track that aligns the sub-integrations. Its errors are those of the Legendre coefficients."""
    rows, live = spectra.shape[1], coherence.live_rows(spectra)
    curves, track, degree = legendre_curves(rows)[: max(live // 3, 2) + 1], np.zeros(rows), 0
    own = best = coherence.significance(spectra)
    if search and live >= _FEWEST_FOR_LINES:
        line = curves[1] / 2
        trial = line * coherence.best_slope(spectra, line, -(_LINE_TRIALS // 2) * _LINE_STEP, _LINE_STEP, _LINE_TRIALS)
        worth = _worth(spectra, trial, math.log(_LINE_TRIALS), own)
        if worth > best:
            track, degree, best = trial, 1, worth
    for number in range(2 if search and live >= _FEWEST_FOR_CURVES else 0):
        needed = _WORTH_SEARCHING if best < 2 * _WORTH_FITTING else _WORTH_SEARCHING_AGAIN
        if coherence.hidden_significance(coherence.shift(spectra, track)) < needed:
            break
        trial, trials = _best_of_family(spectra, number)
        terms = min(_families()[number].degree, len(curves) - 1)
        trial = coherence.fit_curves(spectra, trial, curves, terms, _COSTS).shifts
        worth = _worth(spectra, trial, math.log(trials) + _COST_OF_TERM * terms, own)
        if worth > best:
            track, degree, best = trial, terms, worth

    costs = _COSTS if live >= _FEWEST_FOR_LINES and best >= _WORTH_FITTING else _UNAFFORDABLE
    fit = coherence.fit_curves(spectra, track, curves, degree, costs)
    return fit._replace(has_moved=fit.has_moved or degree > 0)


def propose_dm_changes(spectra: Spectra, turns_per_dm: Floats, dm: float, can_check: bool) -> Iterator[float]:
    """Changes of DM that align the sub-bands significantly better, the best first. None takes the DM below 0.

    `turns_per_dm` is each sub-band's shift when the DM rises by 1. Undispersed noise agrees between sub-bands as well
    as a pulsar does, and only time tells them apart. So unless the caller `can_check` that, DM 0 is not proposed.
    """
    if coherence.live_rows(spectra) < _FEWEST_FOR_LINES:
        return
    sweep = -turns_per_dm[0]
    step, lowest = _LINE_STEP / sweep, max(-REACH_TURNS / sweep, -dm)
    trials = math.ceil((REACH_TURNS / sweep - lowest) / step) + 1
    for _ in range(2 if can_check else 1):
        own, change = coherence.significance(spectra), coherence.best_slope(spectra, turns_per_dm, lowest, step, trials)
        if _worth(spectra, change * turns_per_dm, math.log(trials), own) <= own:
            return
        spectra = coherence.without_signal(spectra, change * turns_per_dm)
        if (dm + change) * sweep > _NEAR_DM_0_TURNS or (can_check and coherence.significance(spectra) < _OWN_SIGNAL):
            yield change


def fit_dm(spectra: Spectra, turns_per_dm: Floats, time_spectra: Spectra, is_free: bool) -> tuple[float, float]:
    """The small change of DM that aligns the sub-bands best, and its error. Unless `is_free`, it must be significant.

    Only the harmonics that are steady in `time_spectra` count, or undispersed noise would draw the DM towards 0.
    """
    curves = np.ones((2, len(turns_per_dm)))
    curves[1] = turns_per_dm
    is_worth_it = coherence.live_rows(spectra) >= _FEWEST_FOR_LINES and coherence.significance(spectra) >= _WORTH_FITTING
    costs, trusts = _COSTS if is_worth_it else _UNAFFORDABLE, coherence.trusted_shares(time_spectra)
    fit = coherence.fit_curves(spectra, np.zeros(len(turns_per_dm)), curves, int(is_free), costs, trusts)
    return float((fit.shifts[0] - fit.shifts[-1]) / turns_per_dm[0]), float(fit.errors[1])


def propose_joint_change(cube: Cube, weights: Floats, turns_per_dm: Floats, dm: float) -> tuple[Floats, float] | None:
    """A straight track and a change of DM for a pulse that both have smeared out of both planes, if there is one."""
    subints, subbands, bins = cube.profiles.shape
    if min(subints, subbands) < _FEWEST_FOR_CURVES or bins <= 2 * _JOINT_HARMONICS:
        return None
    line, sweep = legendre_curves(subints)[1] / 2, -turns_per_dm[0]
    angles = 2 * np.pi * np.arange(1, _JOINT_HARMONICS + 1)[:, None] * np.arange(bins) / bins
    with np.errstate(all="ignore"):  # Masked cells may hold anything.
        parts = cube.profiles.reshape(-1, bins) @ np.vstack([np.cos(angles), -np.sin(angles)]).T
    shifts = cube.subint_shifts / bins, -cube.subband_shifts / bins
    lowest = max(-REACH_TURNS, -dm * sweep)
    power, drift, turns = _search_jointly(parts, weights, *shifts, line, turns_per_dm / sweep, lowest)
    return (drift * line, turns / sweep) if power > _JOINT_POWER else None


def is_paid_for(before: Spectra, after: Spectra, trials: int) -> bool:
    """Whether the rows agree so much better as to pay for so many trials."""
    return coherence.significance(after) - math.log(trials) - _MARGIN / 2 > coherence.significance(before)


def _worth(spectra: Spectra, shifts: Floats, cost: float, own: float) -> float:
    """The significance that the shifts give, less the cost of finding them.

    It is nothing if the file's alignment holds a signal of its own: a pulsar is not given up for the interference
    beside it.
    """
    worth = coherence.significance(coherence.shift(spectra, shifts)) - cost - _MARGIN
    if worth > own > _OWN_SIGNAL and coherence.significance(coherence.without_signal(spectra, shifts)) > 0.9 * own:
        return 0.0
    return worth


@compiled
def _search_jointly(
    parts: Floats,
    weights: Floats,
    subint_shifts: Floats,
    subband_shifts: Floats,
    line: Floats,
    sweep: Floats,
    lowest_sweep: float,
) -> tuple[float, float, float]:
    """The best trial's power, drift and sweep. `parts` is (cells, 2 x harmonics), the real and then imaginary parts."""
    subints, subbands = weights.shape
    drifts, sweeps = int(2 * REACH_TURNS / _JOINT_STEP) + 1, int((REACH_TURNS - lowest_sweep) / _JOINT_STEP) + 1
    flat_weights = weights.ravel()
    powers, cells = np.zeros((drifts, sweeps)), np.empty((subints, subbands), np.complex64)
    for k in range(_JOINT_HARMONICS):
        largest = 1e-300
        for cell in range(subints * subbands):
            weight = flat_weights[cell]
            largest = max(largest, abs(parts[cell, k]) * weight) if weight else largest
        for i in range(subints):
            for j in range(subbands):
                cell, scale = i * subbands + j, weights[i, j] / largest
                cells[i, j] = complex(parts[cell, k], parts[cell, _JOINT_HARMONICS + k]) * scale if scale else 0j
        rows = cells @ _steer(subband_shifts + lowest_sweep * sweep, _JOINT_STEP * sweep, k + 1, sweeps).T
        folded = _steer(subint_shifts - REACH_TURNS * line, _JOINT_STEP * line, k + 1, drifts) @ rows
        # Each sweep has its own noise, since undispersed noise adds up at DM 0.
        powers += (folded.real**2 + folded.imag**2) / ((rows.real**2 + rows.imag**2).sum(axis=0) + 1e-30)
    drift, turns = divmod(powers.argmax(), sweeps)
    return float(powers.max()), drift * _JOINT_STEP - REACH_TURNS, turns * _JOINT_STEP + lowest_sweep


@compiled
def _steer(first: Floats, step: Floats, harmonic: int, trials: int) -> Spectra:
    """(trials, rows) factors that shift a harmonic by `first`, and then by one more `step` for each trial."""
    factors, steps = np.empty((trials, len(first)), np.complex64), np.exp(-2j * np.pi * harmonic * step)
    factors[0] = np.exp(-2j * np.pi * harmonic * first)
    for trial in range(1, trials):
        for row in range(len(first)):
            factors[trial, row] = factors[trial - 1, row] * steps[row]
    return factors


def _best_of_family(spectra: Spectra, number: int) -> tuple[Floats, int]:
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
    """The slopes, and the factors that apply them and the curves: (harmonics, runs, slopes), (harmonics, curves, runs)."""
    reach = round(_families()[number].reach_turns / _CURVE_STEP)
    slopes, curves = np.arange(-reach, reach + 1) * _CURVE_STEP, legendre_curves(runs)
    harmonics = np.arange(1, SEARCHED_HARMONICS + 1)[:, None, None]
    shifts = np.outer(curves[1] / 2, slopes), _families()[number].curves @ curves
    slope_factors, curve_factors = (np.exp(-2j * np.pi * harmonics * turns).astype(np.complex64) for turns in shifts)
    return slopes, slope_factors, curve_factors


@cache
def _families() -> tuple[_Family, _Family]:
    """The period's first two derivatives, and then orbits of which the observation spans one to three."""
    polynomials = [
        [0, 0, bend, twist, *[0] * (_HIGHEST_DEGREE - 3)]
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
    fitted = legendre.legfit(x, orbits.T, _HIGHEST_DEGREE).T
    fitted[:, :2] = 0  # The slopes are searched anyway.
    return _Family(np.array(polynomials), REACH_TURNS, 3), _Family(fitted, 1.0, 7)
