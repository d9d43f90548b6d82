"""How well the rows of a plane agree in phase, and the shifts that make them agree better.

Rows are taken as the spectra of their first harmonics. Shifts are in turns, towards later phases, one for each row.
The noise in each harmonic comes from the scatter between the rows, so red noise gains nothing here.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats, Spectra
from sifter.base.compiling import compiled

SEARCHED_HARMONICS = 8  # Searches use so many, which hold most of any pulse wider than 2% of a turn.
_USUAL_HARMONICS, _MOST_HARMONICS = 16, 64  # Fits use more, and the most for a fold of 512 bins.
_LOUDEST_ROW = 2.5  # A row's power is held to so many times the median's, so that no few rows make a signal.
_FEWEST_RUNS, _MOST_RUNS = 4, 16
_MOST_STEPS = 6
_FULL_TRUST = np.ones(_MOST_HARMONICS)
_NOISE_POWER = 3.0  # A harmonic of the profile with less than so many times the noise's power is not trusted.
_LONGEST_STEP = 0.1  # In turns. A fit that asks for more has lost the pulse.


class Fit(NamedTuple):
    """Each array has a value for each of the curves that were offered. The first curve is the constant."""

    shifts: Floats  # (rows,) These are those that the fit began with, if no curve paid for itself.
    has_moved: bool
    errors: Floats  # The uncertainty of a curve's coefficient; NaN where there is no signal to fit.


def row_spectra(plane: Floats, shifts: Floats) -> Spectra:
    """(harmonics, rows) of a plane that was summed at `shifts` in bins, rounded. The rows get the rest of those shifts.

    Each harmonic's power sums to 1, and a flat row is zero.
    """
    return _level(fourier_basis(plane.shape[1]) @ plane.T, plane, shifts)


def fit_curves(
    spectra: Spectra, shifts: Floats, curves: Floats, free: int, costs: Floats, trusts: Floats | None = None
) -> Fit:
    """Add to `shifts` the mixture of (curves, rows) that best aligns the rows.

    The first `free` curves after the constant are always fitted. More are taken, in their order, only if they lower
    chi-squared by more than their `costs`, so that the search is paid for. `trusts` weighs the harmonics.
    """
    return Fit(*_fit_curves(spectra, shifts, curves, free, costs, _FULL_TRUST if trusts is None else trusts))


@lru_cache(maxsize=8)
def fourier_basis(bins: int, most: int = _MOST_HARMONICS) -> Floats:
    """(2 x harmonics, bins) cosines and then sines. The harmonic at half the bins has no phase, and is left out."""
    harmonics = min((bins - 1) // 2, max(_USUAL_HARMONICS, bins // 8), most)
    angles = 2 * np.pi * np.outer(np.arange(1, harmonics + 1), np.arange(bins)) / bins
    return np.vstack([np.cos(angles), -np.sin(angles)])


@compiled
def _level(parts: Floats, plane: Floats, shifts: Floats) -> Spectra:
    harmonics, rows = len(parts) // 2, len(plane)
    power = np.zeros(rows)
    for k in range(2 * harmonics):
        for i in range(rows):
            power[i] += parts[k, i] * parts[k, i]
    gains = np.zeros(rows)
    for i in range(rows):
        gains[i] = 1e-24 * (plane.shape[1] * plane[i, 0]) ** 2 + 1e-250 < power[i] < 1e290  # Less is only rounding.
    for k in range(2 * harmonics):
        for i in range(rows):
            parts[k, i] = parts[k, i] if gains[i] else 0.0
    _scale(parts, gains)

    power[:] = 0
    for k in range(2 * harmonics):
        for i in range(rows):
            power[i] += parts[k, i] * parts[k, i]
    live = int(gains.sum())
    most = _LOUDEST_ROW * np.sort(power)[rows - 1 - live // 2] if live else 0.0
    for i in range(rows):
        gains[i] = np.sqrt(most / power[i]) if power[i] > most else 1.0
    _scale(parts, gains)

    spectra = np.empty((harmonics, rows), np.complex128)
    for k in range(harmonics):
        for i in range(rows):
            spectra[k, i] = complex(parts[k, i], parts[harmonics + k, i])
    return shift(spectra, (shifts - np.floor(shifts + 0.5)) / plane.shape[1])


@compiled
def _scale(parts: Floats, gains: Floats) -> None:
    """Multiply each row by its gain, and then scale each harmonic to unit power."""
    harmonics, rows = len(parts) // 2, len(gains)
    for k in range(harmonics):
        total = 1e-300
        for i in range(rows):
            total += (parts[k, i] ** 2 + parts[harmonics + k, i] ** 2) * gains[i] ** 2
        scale = 1 / np.sqrt(total)
        for i in range(rows):
            parts[k, i] *= gains[i] * scale
            parts[harmonics + k, i] *= gains[i] * scale


@compiled
def shift(spectra: Spectra, shifts: Floats) -> Spectra:
    harmonics, rows = spectra.shape
    if not shifts.any():
        return spectra
    moved, first = np.empty_like(spectra), np.empty(rows, np.complex128)
    for i in range(rows):
        first[i] = complex(np.cos(2 * np.pi * shifts[i]), -np.sin(2 * np.pi * shifts[i]))
    factors = first.copy()
    for k in range(harmonics):
        for i in range(rows):
            moved[k, i] = spectra[k, i] * factors[i]
            factors[i] *= first[i]
    return moved


@compiled
def live_rows(spectra: Spectra) -> int:
    count = 0
    for i in range(spectra.shape[1] if len(spectra) else 0):
        count += spectra[0, i] != 0
    return count


@compiled
def _power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@compiled
def _rarity(total: float, terms: float) -> float:
    """A bound on minus the logarithm of the chance that so many unit exponentials sum to `total` or more."""
    return float(total - terms - terms * np.log(total / terms)) if total > terms else 0.0


@compiled
def significance(spectra: Spectra) -> float:
    """Minus the logarithm of the chance that noise agrees so well, in its best 1, 2, 4 or more first harmonics.

    It is about half the square of the S/N for a faint signal.
    """
    rows, total, best = live_rows(spectra), 0.0, 0.0
    for k in range(len(spectra) if rows > 1 else 0):
        whole = 1e-300
        for i in range(spectra.shape[1]):
            whole += _power(spectra[k, i])
        total -= (rows - 1) * np.log(max(1 - _power(spectra[k].sum()) / (rows * whole), 1e-9))
        if k & (k + 1) == 0 or k == len(spectra) - 1:
            best = max(best, _rarity(total, k + 1.0))
    return best


@compiled
def significance_after(spectra: Spectra, shifts: Floats) -> float:
    return significance(shift(spectra, shifts))


@compiled
def trusted_shares(spectra: Spectra) -> Floats:
    """The share of each harmonic of the summed profile that stands above the scatter between the rows."""
    rows, shares = live_rows(spectra), np.ones(len(spectra))
    for k in range(len(spectra) if rows > 2 else 0):
        signal, whole = _power(spectra[k].sum()) + 1e-300, 0.0
        for i in range(spectra.shape[1]):
            whole += _power(spectra[k, i])
        shares[k] = max(1 - _NOISE_POWER * (whole * rows - signal) / (rows - 1) / signal, 0.0)
    return shares


@compiled
def without_signal(spectra: Spectra, shifts: Floats) -> Spectra:
    """The rows as they are, less the signal that `shifts` would align, at each row's own strength."""
    moved = shift(spectra, shifts).copy()
    profile = moved.sum(axis=1)
    strengths = _strengths(moved, profile)
    for k in range(len(moved)):
        moved[k] -= strengths * (profile[k] / live_rows(spectra))
    return shift(moved, -shifts)


@compiled
def hidden_significance(spectra: Spectra, shifts: Floats) -> float:
    """The significance of a pulse that is in the shifted rows but not in their sum. It says whether to search."""
    moved = shift(spectra, shifts)
    return _significance_of_runs(moved) + _significance_of_peaks(moved)


@compiled
def _significance_of_peaks(spectra: Spectra) -> float:
    """A narrow pulse skews each row, wherever it lies. The skewness is summed from triples of harmonics."""
    harmonics, rows, live = min(len(spectra), _USUAL_HARMONICS), spectra.shape[1], live_rows(spectra)
    real, imag = np.zeros((harmonics, rows), np.float32), np.zeros((harmonics, rows), np.float32)
    for k in range(harmonics):
        mean, power = spectra[k].sum() / live, 1e-300
        for i in range(rows):
            power += _power(spectra[k, i] - mean) if spectra[0, i] != 0 else 0.0
        for i in range(rows):
            value = (spectra[k, i] - mean) * np.sqrt(live / power) if spectra[0, i] != 0 else 0j
            real[k, i], imag[k, i] = value.real, value.imag
    skews, terms, best = np.zeros(rows, np.float32), 0, 0.0
    for c in range(2, harmonics):
        for a in range(c // 2):
            b = c - 1 - a
            terms += 1
            for i in range(rows):
                product_real = real[a, i] * real[b, i] - imag[a, i] * imag[b, i]
                product_imag = real[a, i] * imag[b, i] + imag[a, i] * real[b, i]
                skews[i] += product_real * real[c, i] + product_imag * imag[c, i]
        if c > 4 and (c & (c + 1) == 0 or c == harmonics - 1):
            deviation, total = np.sqrt(terms / 2), 0.0
            for i in range(rows):
                total += min(max(skews[i] / deviation, -2.5), 2.5)  # A few bursts must not pass for a pulse.
            best = max(best, max(total, 0.0) ** 2 / live / 2)
    return best


@compiled
def _significance_of_runs(spectra: Spectra) -> float:
    """A pulse that drifts or curves keeps its phase over short runs of rows, and noise does not."""
    harmonics, rows = min(len(spectra), SEARCHED_HARMONICS), spectra.shape[1]
    live, best, runs = live_rows(spectra), 0.0, _FEWEST_RUNS
    while runs <= min(_MOST_RUNS, live // 2):
        total = 0.0
        for k in range(harmonics):
            whole, in_runs, everything, filled = 1e-300, 0.0, 0j, 0
            for run in range(runs):
                run_sum, count = 0j, 0
                for i in range(run * rows // runs, (run + 1) * rows // runs):
                    run_sum, whole = run_sum + spectra[k, i], whole + _power(spectra[k, i])
                    count += spectra[0, i] != 0
                in_runs += _power(run_sum) / max(count, 1)
                everything, filled = everything + run_sum, filled + (count > 0)
            scatter, between = max(whole - in_runs, 1e-9 * whole), in_runs - _power(everything) / live
            # This is the likelihood ratio of an analysis of variance, scaled to a mean of one for each run but one.
            total += (live - (filled + 2) / 2) * np.log1p(max(between, 0.0) / scatter)
            if k & (k + 1) == 0:
                best = max(best, _rarity(total, (k + 1.0) * max(filled - 1, 1)))
        runs *= 2
    return best


@compiled
def best_slope(spectra: Spectra, direction: Floats, lowest: float, step: float, trials: int) -> float:
    """The multiple of `direction` that gives the most power, of so many from `lowest` up."""
    harmonics, rows = min(len(spectra), SEARCHED_HARMONICS), spectra.shape[1]
    start = shift(spectra[:harmonics], lowest * direction)
    steps = shift(np.ones((harmonics, rows), np.complex128), step * direction)
    # Harmonics are the inner axis, in single precision, so that each row's work is a few vector instructions.
    values = np.zeros((4, rows, SEARCHED_HARMONICS), np.float32)
    for k in range(harmonics):
        for i in range(rows):
            values[0, i, k], values[1, i, k] = start[k, i].real, start[k, i].imag
            values[2, i, k], values[3, i, k] = steps[k, i].real, steps[k, i].imag
    real, imag, cos, sin = values[0].ravel(), values[1].ravel(), values[2].ravel(), values[3].ravel()
    sums, most, best = np.empty((2, SEARCHED_HARMONICS), np.float32), np.float32(-1), 0
    for trial in range(trials):
        sums[:] = 0
        for i in range(rows):
            for k in range(SEARCHED_HARMONICS):
                sums[0, k] += values[0, i, k]
                sums[1, k] += values[1, i, k]
        power = np.float32(0)
        for k in range(SEARCHED_HARMONICS):
            power += sums[0, k] * sums[0, k] + sums[1, k] * sums[1, k]
        if power > most:
            most, best = power, trial
        for n in range(len(real)):
            real[n], imag[n] = real[n] * cos[n] - imag[n] * sin[n], real[n] * sin[n] + imag[n] * cos[n]
    return lowest + best * step


@compiled
def _strengths(spectra: Spectra, profile: Spectra) -> Floats:
    """Each row's signal over the mean row's, drawn towards 1 by as much of its scatter as noise explains."""
    rows, live = spectra.shape[1], live_rows(spectra)
    matches, norm = np.zeros(rows, np.complex128), 1e-300
    for k in range(len(spectra)):
        norm += _power(profile[k]) / live
        for i in range(rows):
            matches[i] += spectra[k, i] * profile[k].conjugate()
    scatter, noise = 1e-300, 0.0
    for i in range(rows):
        if spectra[0, i] != 0:
            scatter, noise = scatter + (matches[i].real / norm - 1) ** 2, noise + (matches[i].imag / norm) ** 2
    trust, strengths = max(1 - noise / scatter, 0.0), np.zeros(rows)
    for i in range(rows):
        if spectra[0, i] != 0:
            strengths[i] = max(1 + trust * (matches[i].real / norm - 1), 0.0)
    return strengths


@compiled
def _phase_errors(spectra: Spectra, trusts: Floats) -> tuple[Floats, Floats]:
    """The shift that each row still needs, times its inverse variance, and that inverse variance."""
    rows, live = spectra.shape[1], live_rows(spectra)
    profile = spectra.sum(axis=1)
    strengths, pulls, curvature = _strengths(spectra, profile), np.zeros(rows), 0.0
    noises, count, surplus, best_surplus = np.full(len(spectra), 1e-9), 0, 0.0, 0.0
    for k in range(len(spectra)):
        for i in range(rows):
            noises[k] += _power(spectra[k, i] - profile[k] * (strengths[i] / live)) * live / max(live - 2, 1)
        # A high harmonic that is strong by chance would make a wide pulse seem sharply timed. So they are used only up
        # to where they stop paying for themselves.
        surplus += _power(profile[k]) / noises[k] - _NOISE_POWER
        if surplus > best_surplus:
            count, best_surplus = k + 1, surplus
    for k in range(count):
        noise = noises[k]
        power, radians = _power(profile[k]) / noise, 2 * np.pi * (k + 1)
        trust = min(max(1 - _NOISE_POWER / (power + 1e-300), 0.0), trusts[k])  # Noise would pull at random.
        curvature += 2 * trust * radians * radians * power
        for i in range(rows):
            pulls[i] += 2 * trust * radians / noise * (spectra[k, i] * profile[k].conjugate()).imag
    return pulls * strengths, strengths * strengths * (curvature / max(live, 1))


@compiled
def _solve(pulls: Floats, weights: Floats, curves: Floats) -> tuple[Floats, Floats, Floats]:
    """The curves made orthonormal under the weights, their coefficients in sigmas, and the originals' errors."""
    count, rows = curves.shape
    basis, sigmas, errors = curves.copy(), np.zeros(count), np.full(count, np.nan)
    for c in range(count):
        for earlier in range(c):
            overlap = 0.0
            for i in range(rows):
                overlap += weights[i] * basis[c, i] * basis[earlier, i]
            for i in range(rows):
                basis[c, i] -= overlap * basis[earlier, i]
        norm, original = 0.0, 0.0
        for i in range(rows):
            norm, original = norm + weights[i] * basis[c, i] ** 2, original + weights[i] * curves[c, i] ** 2
        scale = 1 / np.sqrt(norm) if norm > 1e-9 * original else 0.0
        for i in range(rows):
            basis[c, i] *= scale
            sigmas[c] += pulls[i] * basis[c, i]
        errors[c] = scale if scale else np.nan
    return basis, sigmas, errors


@compiled
def _fit_curves(
    spectra: Spectra, shifts: Floats, curves: Floats, free: int, costs: Floats, trusts: Floats
) -> tuple[Floats, bool, Floats]:
    moved, has_moved = shift(spectra, shifts), False
    level = -1.0
    for _ in range(_MOST_STEPS):
        pulls, weights = _phase_errors(moved, trusts)
        basis, sigmas, errors = _solve(pulls, weights, curves)
        gain, best_gain = 0.0, 0.0
        for c in range(free + 1, len(curves)):
            gain += sigmas[c] ** 2 - costs[c]
            if gain > best_gain:
                best_gain, free = gain, c
        step, size = np.zeros(len(shifts)), 0.0
        for c in range(1, free + 1):
            step, size = step + sigmas[c] * basis[c], size + sigmas[c] ** 2
        if size < 0.1:
            break
        step *= min(1.0, _LONGEST_STEP / np.abs(step).max())
        trial, level = shift(spectra, shifts + step), significance(moved) if level < 0 else level
        if significance(trial) < level - 1:
            break
        shifts, moved, level, has_moved = shifts + step, trial, significance(trial), True
    # An offset that was too small to be worth taking is still part of the error.
    return shifts, has_moved, errors * np.maximum(np.abs(sigmas), 1.0)
