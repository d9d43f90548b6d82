"""Search a cube in period and DM at once, for a pulse that is in neither plane because both are far off."""

import numpy as np

from sifter.base.arrays import Floats, Spectra
from sifter.base.compiling import compiled
from sifter.formats.cube import Cube
from sifter.reduction import coherence
from sifter.reduction.curves import REACH_TURNS, legendre_curves

_HARMONICS, _STEP = 2, 1 / 6  # Few harmonics allow long steps, which are in turns of drift and of sweep.
TRIALS = round(2 * REACH_TURNS / _STEP + 1) ** 2
_FEWEST_ROWS = 8
_LEAST_POWER = 10.5  # The best trial must have so many times the power that noise has in one harmonic.


def propose_joint_change(cube: Cube, weights: Floats, turns_per_dm: Floats, dm: float) -> tuple[Floats, float] | None:
    """A straight track and a change of DM for a pulse that both have smeared out of both planes, if there is one."""
    subints, subbands, bins = cube.profiles.shape
    if min(subints, subbands) < _FEWEST_ROWS or bins <= 2 * _HARMONICS:
        return None
    line, sweep = legendre_curves(subints)[1] / 2, -turns_per_dm[0]
    with np.errstate(all="ignore"):  # Masked cells may hold anything.
        parts = cube.profiles.reshape(-1, bins) @ coherence.fourier_basis(bins, _HARMONICS).T
    shifts = cube.subint_shifts / bins, -cube.subband_shifts / bins
    lowest = max(-REACH_TURNS, -dm * sweep)
    power, drift, turns = _search_jointly(parts, weights, *shifts, line, turns_per_dm / sweep, lowest)
    return (drift * line, turns / sweep) if power > _LEAST_POWER else None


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
    drifts, sweeps = int(2 * REACH_TURNS / _STEP) + 1, int((REACH_TURNS - lowest_sweep) / _STEP) + 1
    flat_weights = weights.ravel()
    powers, cells = np.zeros((drifts, sweeps)), np.empty((subints, subbands), np.complex64)
    for k in range(_HARMONICS):
        largest = 1e-300
        for cell in range(subints * subbands):
            weight = flat_weights[cell]
            largest = max(largest, abs(parts[cell, k]) * weight) if weight else largest
        for i in range(subints):
            for j in range(subbands):
                cell, scale = i * subbands + j, weights[i, j] / largest
                cells[i, j] = complex(parts[cell, k], parts[cell, _HARMONICS + k]) * scale if scale else 0j
        rows = cells @ _steer(subband_shifts + lowest_sweep * sweep, _STEP * sweep, k + 1, sweeps).T
        folded = _steer(subint_shifts - REACH_TURNS * line, _STEP * line, k + 1, drifts) @ rows
        # Each sweep has its own noise, since undispersed noise adds up at DM 0.
        powers += (folded.real**2 + folded.imag**2) / ((rows.real**2 + rows.imag**2).sum(axis=0) + 1e-30)
    drift, turns = divmod(powers.argmax(), sweeps)
    return float(powers.max()), drift * _STEP - REACH_TURNS, turns * _STEP + lowest_sweep


@compiled
def _steer(first: Floats, step: Floats, harmonic: int, trials: int) -> Spectra:
    """(trials, rows) factors that shift a harmonic by `first`, and then by one more `step` for each trial."""
    factors, steps = np.empty((trials, len(first)), np.complex64), np.exp(-2j * np.pi * harmonic * step)
    factors[0] = np.exp(-2j * np.pi * harmonic * first)
    for trial in range(1, trials):
        for row in range(len(first)):
            factors[trial, row] = factors[trial - 1, row] * steps[row]
    return factors
