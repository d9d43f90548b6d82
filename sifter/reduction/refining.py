"""Clean a fold, and align it at the period and DM that it really has."""

import math
from typing import NamedTuple

import numpy as np

from sifter.formats.fold import Fold, Header
from sifter.reduction import cleaning, multiples
from sifter.reduction.alignment import Alignment
from sifter.reduction.curves import legendre_curves
from sifter.reduction.significance import Pulse, find_pulse

_LIGHT_M_S = 299_792_458.0
_LEAST_ERROR_BINS = 0.15  # Folding programs move rows by whole bins, and a file need not say what they rounded away.


class Refinement(NamedTuple):
    """What cleaning and refining found. A value that cannot be known is NaN. Errors are one standard deviation."""

    period_error_s: float
    dm_error: float
    acceleration_m_s2: float  # Along the line of sight, away from us, as the mean over the observation.
    acceleration_error_m_s2: float
    jerk_m_s3: float
    masked_share: float  # The share of the file's data that was masked.
    period_multiple: float  # The file was folded at so many times the refined period.


class Refined(NamedTuple):
    fold: Fold  # It has the refined header and planes, and no cube.
    pulse: Pulse  # The pulse in its time-phase plane.
    snr_in_band: float  # Without a cube, a leap in DM mends only the frequency-phase plane. This is then its S/N.
    refinement: Refinement


def refine(fold: Fold) -> Refined:
    """A fold without a cube is not cleaned, and each of its planes is aligned by itself."""
    blind = cleaning.blind_weights(fold.cube, fold.time_phase, fold.freq_phase) if fold.cube else None
    alignment = Alignment(fold, blind)
    alignment.search()
    pulse, masked = find_pulse(alignment.time_phase), 0.0
    if blind:
        if cleaning.needs_closer_look(blind, pulse):
            alignment.weigh_again(blind)
            pulse = find_pulse(alignment.time_phase)
        masked = cleaning.masked_share(blind.variances, alignment.weights)

    time_phase, freq_phase = alignment.time_phase, alignment.freq_phase
    multiple = multiples.find_multiple(time_phase) if pulse.snr >= multiples.LEAST_SNR else 1
    if multiple > 1:
        time_phase, freq_phase = multiples.refold(time_phase, multiple), multiples.refold(freq_phase, multiple)
        pulse = find_pulse(time_phase)
    header, refinement = _describe(fold.steady_header, alignment, multiple, masked)
    refined = fold._replace(header=header, time_phase=time_phase, freq_phase=freq_phase, cube=None)
    snr_in_band = find_pulse(freq_phase).snr if alignment.has_leapt_in_dm and not fold.cube else 0.0
    return Refined(refined, pulse, snr_in_band, refinement)


def _describe(header: Header, alignment: Alignment, multiple: int, masked: float) -> tuple[Header, Refinement]:
    """The period and its derivative are those of the parabola that best fits the track, at the observation's start."""
    period_s, duration_s = header.period_s, header.duration_s if header.duration_s > 0 else math.nan
    derivative, stretch, jerk = header.period_derivative, 1 / multiple, math.nan
    if alignment.track.any() and duration_s > 0:
        cubic = legendre_curves(len(alignment.track))[:4].T
        _, slope, bend, twist = np.linalg.lstsq(cubic, alignment.track)[0].round(12).tolist()
        gained = (2 * slope - 6 * bend) * period_s / duration_s  # This is the frequency's change, as a share of it.
        if abs(gained) < 0.5:  # More would take an observation of only a few turns.
            stretch /= 1 + gained
            derivative = np.nan_to_num(derivative) - 12 * bend * (period_s / duration_s) ** 2
            jerk = -_LIGHT_M_S * 120 * twist * period_s / duration_s**3 if twist else math.nan
    least_error = _LEAST_ERROR_BINS / alignment.time_phase.shape[1]
    slope_error, bend_error = (math.hypot(error, least_error) for error in alignment.track_errors[1:3].tolist())
    refinement = Refinement(
        period_error_s=math.hypot(2 * slope_error, 6 * bend_error) * period_s**2 / duration_s / multiple,
        dm_error=alignment.dm_error,
        acceleration_m_s2=_LIGHT_M_S * derivative / period_s,
        acceleration_error_m_s2=_LIGHT_M_S * 12 * bend_error * period_s / duration_s**2,
        jerk_m_s3=jerk,
        masked_share=masked,
        period_multiple=multiple,
    )
    if stretch != 1 or alignment.dm_change:
        header = header._replace(
            period_s=period_s * stretch,
            period_topo_s=header.period_topo_s * stretch,
            period_bary_s=header.period_bary_s * stretch,
            period_derivative=float(derivative) / multiple,
            dm=header.dm + alignment.dm_change,
        )
    return header, refinement
