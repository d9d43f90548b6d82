"""Measure how the pulse depends on DM, by shearing the frequency-phase plane."""

import numpy as np

from sifter.base.arrays import Floats
from sifter.base.compiling import compiled
from sifter.formats.fold import DISPERSION_S
from sifter.reduction.planes import SIZE

CURVE_POINTS = 33  # The curve runs from DM 0 to twice the best DM.
# Extra sweep across the band, in pulse widths.
NEAR_WIDTHS = (-8.0, -4.0, -3.0, -2.0, -1.0, -0.5, 0.5, 1.0, 2.0, 3.0, 4.0, 8.0)
_TRIALS = CURVE_POINTS + len(NEAR_WIDTHS)
_MAX_SWEEP_WIDTHS = 30.0  # Larger sweeps all look alike, so that millisecond pulsars do not stand out.

_TRIAL_NAMES = (*(f"dm_{k}_of_8" for k in range(17)), *(f"sweep_{widths:+g}" for widths in NEAR_WIDTHS))
MEASURES = (
    "sweep_widths",
    "gain_over_dm_0",  # How far, in sigma, the best DM beats DM 0.
    *(f"{quantity}_{trial}" for trial in _TRIAL_NAMES for quantity in ("peak", "rms")),
)


@compiled
def _delay_shape(band_mhz: Floats) -> tuple[Floats, float]:
    """Each row's delay as a share of the whole band's, and the whole band's delay in seconds at a DM of 1."""
    subbands = len(band_mhz)
    rows = min(subbands, SIZE)
    top = 1 / (band_mhz[-1] * band_mhz[-1])
    whole = 1 / (band_mhz[0] * band_mhz[0]) - top
    shape = np.zeros(rows)
    for j in range(rows if 0 < whole < np.inf else 0):
        middle = (j + 0.5) * subbands / rows - 0.5
        below = min(int(middle), subbands - 2)
        mhz = band_mhz[below] + (middle - below) * (band_mhz[below + 1] - band_mhz[below])
        shape[j] = (1 / (mhz * mhz) - top) / whole
    return shape, DISPERSION_S * whole


@compiled
def _smooth_twice_round(plane: Floats, rows: int, width: int) -> Floats:
    """(rows, 128): each of the first rows smoothed by a boxcar, for two turns."""
    smooth = np.empty((rows, 2 * SIZE), np.float32)
    window = np.zeros(SIZE, np.float32)
    for b in range(width):
        for j in range(SIZE):
            window[j] += plane[b, j]
    for b in range(SIZE):
        entering = (b + width) % SIZE
        for j in range(rows):
            smooth[j, b] = smooth[j, b + SIZE] = window[j]
        for j in range(SIZE):
            window[j] += plane[entering, j] - plane[b, j]
    return smooth


@compiled
def measure(
    plane: Floats, band_mhz: Floats, dm_per_s: float, width: int, snr: float, curve: Floats, measures: Floats
) -> None:
    """Fill the S/N `curve` and the `measures` from a levelled plane. `dm_per_s` is the best DM over the period."""
    shape, delay_s = _delay_shape(band_mhz)
    sweep_bins = SIZE * dm_per_s * delay_s
    sweep_bins = min(sweep_bins, 1e12) if sweep_bins > 0 else 0.0
    smooth = _smooth_twice_round(plane, (len(shape) + 3) // 4 * 4, width)
    peak, rms = np.zeros(_TRIALS), np.zeros(_TRIALS)
    profile, shifts = np.empty(SIZE, np.float32), np.zeros(SIZE, np.int64)
    best = CURVE_POINTS // 2
    for trial in range(_TRIALS):
        extra = sweep_bins * (trial / best - 1) if trial < CURVE_POINTS else width * NEAR_WIDTHS[trial - CURVE_POINTS]
        for b in range(SIZE):
            profile[b] = 0
        for j in range(len(shape)):
            shifts[j] = int(np.floor(extra * shape[j] + 0.5)) & (SIZE - 1)
        for j in range(0, len(shape), 4):  # Four rows to a pass, as storing the sums is what takes the time.
            w, x, y, z = (
                np.uint64(shifts[j]),
                np.uint64(shifts[j + 1]),
                np.uint64(shifts[j + 2]),
                np.uint64(shifts[j + 3]),
            )
            for b in range(SIZE):
                at = np.uint64(b)
                profile[b] += smooth[j, w + at] + smooth[j + 1, x + at] + smooth[j + 2, y + at] + smooth[j + 3, z + at]
        highest, squares = np.float32(1e-15), np.float32(1e-30)
        for b in range(SIZE):
            highest = max(highest, profile[b])
        for b in range(SIZE):
            squares += profile[b] * profile[b]
        peak[trial], rms[trial] = highest, np.sqrt(squares)

    for trial in range(CURVE_POINTS):
        curve[trial] = snr * peak[trial] / peak[best]
    loss = 1 - min(rms[0] / rms[best], 4.0) ** 2
    measures[0] = np.log1p(min(sweep_bins / width, _MAX_SWEEP_WIDTHS))
    measures[1] = np.arcsinh(min(snr, 100.0) * loss / np.sqrt(abs(loss) + 1e-12))
    slot = 2
    for trial in range(_TRIALS):
        if trial >= CURVE_POINTS or trial % 2 == 0:
            measures[slot] = min(peak[trial] / peak[best], 3.0)
            measures[slot + 1] = min(rms[trial] / rms[best], 3.0)
            slot += 2
