"""Recognise a fold at a whole multiple of the true period, and fold it again at the true one."""

import numpy as np

from sifter.base.arrays import Floats, Spectra
from sifter.base.compiling import compiled

MOST_PULSES = 16  # A fold at up to so many times the period is recognised.
LEAST_SNR = 6.0  # Each of many pulses is faint, so a multiple is looked for from a low S/N.
_FEWEST_BINS = 16
# Powers are in units of the noise in one harmonic.
_LEAST_POWER = 28.0  # The harmonics at the multiples must hold so much, which is S/N 7.5.
_VISIBLE_POWER = 12.0  # The harmonic before the first multiple would have had so much if it were as strong.
_STRAY_SIGMAS, _STRAY_SHARE = 3.0, 0.003  # The other harmonics may hold what noise does, and this share of the signal.
_ALIASED_MULTIPLES = 5  # Harmonics up to so many multiples may be too high for the bins, and appear at lower ones.
_FIRST_MULTIPLES = 3  # Only the harmonics up to so many multiples are weighed, since any signal is strongest there.


def find_multiple(plane: Floats) -> int:
    """How many like pulses the plane's profile holds in a turn. Such a profile has power only in every nth harmonic."""
    return _find_multiple(np.fft.rfft(plane), plane.shape[1])


def refold(plane: Floats, multiple: int) -> Floats:
    spectra = np.fft.rfft(plane)[:, ::multiple]
    return np.fft.irfft(spectra, max(2 * spectra.shape[1], _FEWEST_BINS))


@compiled
def _find_multiple(spectra: Spectra, bins: int) -> int:
    rows, count = len(spectra), min(spectra.shape[1], _FIRST_MULTIPLES * MOST_PULSES + 2)
    signal, noise = np.zeros(count), np.ones(count)
    for k in range(1, count):
        total, squares = 0j, 1e-300
        for i in range(rows):
            total, squares = total + spectra[i, k], squares + spectra[i, k].real ** 2 + spectra[i, k].imag ** 2
        signal[k] = total.real**2 + total.imag**2
        noise[k] = max(squares - signal[k] / rows, 1e-9 * squares) * rows / (rows - 1)
    for multiple in range(min(MOST_PULSES, count - 2), 1, -1):
        inside, stray, strays = 0.0, 0.0, 0
        for k in range(1, min(_FIRST_MULTIPLES * multiple + 2, count)):
            is_alias = (bins - k) % multiple == 0 and bins - k <= _ALIASED_MULTIPLES * multiple
            if k % multiple == 0:
                inside += signal[k] / noise[k] - 1
            elif not is_alias:
                stray, strays = stray + signal[k] / noise[k] - 1, strays + 1
        would_show = signal[multiple] > _VISIBLE_POWER * max(noise[multiple - 1], noise[multiple])
        if (
            strays
            and inside > _LEAST_POWER
            and would_show
            and stray < _STRAY_SIGMAS * np.sqrt(strays) + _STRAY_SHARE * inside
        ):
            return multiple
    return 1
