"""Search a plane for a pulse that the file's period or DM has left drifting, and pay for the trials.

A track is the shift, in turns, that each sub-integration needs. Significances are those of `coherence.significance`.
"""

import math
from collections.abc import Iterator

import numpy as np

from sifter.base.arrays import Floats, Spectra
from sifter.reduction import coherence
from sifter.reduction.coherence import Fit
from sifter.reduction.curves import FITTED_DEGREES, HIGHEST_DEGREE, REACH_TURNS, best_of_family, legendre_curves

_LINE_STEP = 1 / 14  # Drifts and sweeps are tried in steps of this share of a turn.
_LINE_TRIALS = 2 * round(REACH_TURNS / _LINE_STEP) + 1
_FEWEST_FOR_LINES, _FEWEST_FOR_CURVES = 4, 8  # Fewer rows than these can be aligned whatever they hold.

# Curves are searched from this `hidden_significance`, which one fold of noise in twenty reaches. Beside a signal that
# is already aligned, the second is needed.
_WORTH_SEARCHING, _WORTH_SEARCHING_AGAIN = 4.5, 9.0
_WORTH_GOING_ON = 2.5  # Once that has begun, the next family is searched if so much is still hidden.
_WORTH_FITTING = 22.0  # A signal under this significance, about S/N 8, is left where the file has it.
# A trial must beat the file's own alignment by the logarithm of the number of trials, and by this much more. So noise
# is moved in about one fold of a thousand.
_MARGIN = 6.0
# A fit's first term must lower chi-squared by so much, which is over three sigma, and each later one by the second.
_FIRST_COST, _LATER_COST = 10.0, 5.0
_COSTS = np.array([0, _FIRST_COST, *[_LATER_COST] * (HIGHEST_DEGREE - 1)])
_COST_OF_TERM = 1.5  # Fitting a curve that was found gains noise about so much significance for each term.
# Interference is at DM 0. A trial whose whole sweep is under so many turns is taken only if the file's DM has no
# signal of its own, which is a significance under the second number.
_NEAR_DM_0_TURNS, _OWN_SIGNAL = 0.15, 11.0
_UNAFFORDABLE = np.full_like(_COSTS, np.inf)


def find_track(spectra: Spectra, search: bool) -> Fit:
    """The track that aligns the sub-integrations. Its errors are those of the Legendre coefficients."""
    rows, live = spectra.shape[1], coherence.live_rows(spectra)
    curves, degree = legendre_curves(rows)[: max(live // 3, 2) + 1], 0
    track: Floats = np.zeros(rows)
    own = best = coherence.significance(spectra)
    if search and live >= _FEWEST_FOR_LINES:
        line = curves[1] / 2
        trial = line * coherence.best_slope(spectra, line, -(_LINE_TRIALS // 2) * _LINE_STEP, _LINE_STEP, _LINE_TRIALS)
        worth = _worth(spectra, trial, math.log(_LINE_TRIALS), own)
        if worth > best:
            track, degree, best = trial, 1, worth
    needed = _WORTH_SEARCHING if best < 2 * _WORTH_FITTING else _WORTH_SEARCHING_AGAIN
    for number in range(len(FITTED_DEGREES) if search and live >= _FEWEST_FOR_CURVES else 0):
        if coherence.hidden_significance(spectra, track) < needed:
            break
        needed = _WORTH_GOING_ON
        trial, trials = best_of_family(spectra, number)
        terms = min(FITTED_DEGREES[number], len(curves) - 1)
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


def fit_dm(spectra: Spectra, turns_per_dm: Floats, time_spectra: Spectra | None, is_free: bool) -> tuple[float, float]:
    """The small change of DM that aligns the sub-bands best, and its error. Unless `is_free`, it must be significant.

    Only the harmonics that are steady in `time_spectra` count, or undispersed noise would draw the DM towards 0.
    """
    curves = np.ones((2, len(turns_per_dm)))
    curves[1] = turns_per_dm
    is_worth_it = (
        coherence.live_rows(spectra) >= _FEWEST_FOR_LINES and coherence.significance(spectra) >= _WORTH_FITTING
    )
    costs = _COSTS if is_worth_it else _UNAFFORDABLE
    trusts = None if time_spectra is None else coherence.trusted_shares(time_spectra)
    fit = coherence.fit_curves(spectra, np.zeros(len(turns_per_dm)), curves, int(is_free), costs, trusts)
    return float((fit.shifts[0] - fit.shifts[-1]) / turns_per_dm[0]), float(fit.errors[1])


def is_paid_for(before: Spectra, after: Spectra, trials: int) -> bool:
    """Whether the rows agree so much better as to pay for so many trials."""
    return coherence.significance(after) - math.log(trials) - _MARGIN / 2 > coherence.significance(before)


def _worth(spectra: Spectra, shifts: Floats, cost: float, own: float) -> float:
    """The significance that the shifts give, less the cost of finding them.

    It is nothing if the file's alignment holds a signal of its own: a pulsar is not given up for the interference
    beside it.
    """
    worth = coherence.significance_after(spectra, shifts) - cost - _MARGIN
    if worth > own > _OWN_SIGNAL and coherence.significance(coherence.without_signal(spectra, shifts)) > 0.9 * own:
        return 0.0
    return worth
