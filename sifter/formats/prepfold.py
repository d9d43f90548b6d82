"""Align a `.pfd` cube at its best period and DM, with the same whole-bin shifts as prepfold's plots."""

import math

import numpy as np

from sifter.base.arrays import Floats
from sifter.base.compiling import compiled
from sifter.base.errors import BadCandidate
from sifter.formats.cube import Cube, sum_planes
from sifter.formats.fold import DISPERSION_S, Fold, Header
from sifter.formats.pfd import PROFILE_MEAN, PROFILE_VARIANCE, SAMPLES, Pfd, Triple

_MAX_SHIFT_BINS = 1e15  # Beyond this a double no longer counts whole bins.


def align(pfd: Pfd) -> Fold:
    """Sum the cube over frequency and over time."""
    _, subbands, bins = pfd.cube.shape
    period, derivative, second = pfd.period_bary if pfd.barycentric else pfd.period_topo
    f, fd, fdd = pfd.fold_frequency
    for name, value in (("best period", period), ("fold frequency", f), ("sample time", pfd.sample_s)):
        if not 1e-12 < value < 1e12:
            raise BadCandidate(f"the header's {name} is {value:g}")
    band_is_possible = 1e-6 < pfd.lowest_channel_mhz < 1e12 and 1e-9 < pfd.channel_width_mhz < 1e12
    if subbands > 1 and not (band_is_possible and pfd.channels >= subbands):
        raise BadCandidate(
            f"the header's band is impossible: {pfd.channels} channels of {pfd.channel_width_mhz:g} MHz "
            f"from {pfd.lowest_channel_mhz:g} MHz in {subbands} sub-bands"
        )
    drift = 1 / period - f, -derivative * f * f - fd, 2 * fd * fd / f - second * f * f - fdd if second else 0.0
    band_mhz, subband_shifts = dispersion_shifts(
        subbands, pfd.channels, pfd.lowest_channel_mhz, pfd.channel_width_mhz, pfd.v_over_c, pfd.dm * f * bins
    )
    subint_shifts = _drift_shifts(len(pfd.cube), float(pfd.stats[0, 0, SAMPLES]) * pfd.sample_s, drift, bins)
    if math.isnan(subband_shifts[0]) or math.isnan(subint_shifts[0]):
        raise BadCandidate(
            f"the header's DM ({pfd.dm:g}), band, period derivatives or sample count give no finite alignment"
        )
    cube = Cube(pfd.cube, subint_shifts, subband_shifts)
    time_phase, freq_phase = sum_planes(cube)
    chi2, samples, counts_events = _statistics(time_phase, pfd.stats)
    freedom = (bins - 1) * (1.0 if counts_events else independent_share(period / (bins * pfd.sample_s)))
    header = _header(pfd, samples * pfd.sample_s)
    return Fold(header, time_phase, freq_phase, band_mhz, chi2 / freedom, pfd.telescope, pfd.observation, cube, second)


def independent_share(samples_per_bin: float) -> float:
    """The share of a profile's bins that are independent, as prepfold spreads each sample over the bins it covers."""
    return float(0.96 * samples_per_bin * (1 + samples_per_bin**1.806) ** (-1 / 1.806))


def _header(pfd: Pfd, duration_s: float) -> Header:
    given = pfd.period_topo[0], pfd.period_bary[0], pfd.mjd_topo, pfd.mjd_bary, pfd.lowest_channel_mhz
    topo_s, bary_s, mjd_topo, mjd_bary, lowest_mhz, duration_s = [
        value if 1e-12 < value < 1e12 else math.nan for value in (*given, duration_s)
    ]
    period_s, derivative, _ = pfd.period_topo if math.isnan(bary_s) else pfd.period_bary
    derivative, dm = [value if abs(value) < 1e12 else math.nan for value in (derivative, pfd.dm)]
    has_band = pfd.cube.shape[1] > 1  # A time series keeps one channel's width, not the band's.
    return Header(
        period_s=period_s,
        period_topo_s=topo_s,
        period_bary_s=bary_s,
        period_derivative=derivative,
        dm=math.nan if math.isnan(lowest_mhz) else dm,  # X-ray and gamma-ray events have no DM.
        mjd=mjd_bary if math.isnan(mjd_topo) else mjd_topo,
        duration_s=duration_s,
        ra_deg=pfd.ra_deg,
        dec_deg=pfd.dec_deg,
        centre_mhz=lowest_mhz + (pfd.channels - 1) * pfd.channel_width_mhz / 2 if has_band else math.nan,
        bandwidth_mhz=pfd.channels * pfd.channel_width_mhz if has_band else math.nan,
        beam=math.nan,
    )


@compiled
def _mark_if_absurd(shifts: Floats) -> None:
    """If any shift is absurd, the first becomes NaN."""
    for i in range(len(shifts)):
        if not abs(shifts[i]) < _MAX_SHIFT_BINS:
            shifts[0] = np.nan


@compiled
def dispersion_shifts(
    subbands: int, channels: int, lowest_mhz: float, width_mhz: float, v_over_c: float, dm_bins_per_s: float
) -> tuple[Floats, Floats]:
    """Each sub-band's reference frequency (its top channel, Doppler-shifted) and its delay in bins."""
    band_mhz, shifts = np.zeros(subbands), np.zeros(subbands)
    top_mhz = (lowest_mhz + (channels - 1) * width_mhz) * (1 + v_over_c)
    for j in range(subbands if subbands > 1 else 0):
        mhz = band_mhz[j] = (lowest_mhz + ((j + 1) * (channels // subbands) - 1) * width_mhz) * (1 + v_over_c)
        shifts[j] = DISPERSION_S * dm_bins_per_s * (1 / (mhz * mhz) - 1 / (top_mhz * top_mhz))
    _mark_if_absurd(shifts)
    return band_mhz, shifts


@compiled
def _drift_shifts(subints: int, subint_s: float, drift: Triple, bins: int) -> Floats:
    shifts = np.zeros(subints)
    for i in range(subints):
        t = np.float64(np.float32(i * subint_s))  # prepfold keeps the start times in single precision.
        shifts[i] = bins * t * (drift[0] + t * (drift[1] / 2 + t * drift[2] / 6))
    _mark_if_absurd(shifts)
    return shifts


@compiled
def _statistics(time_phase: Floats, stats: Floats) -> tuple[float, float, bool]:
    """The profile's chi-squared (NaN without a variance), the samples folded, and whether the data are counts."""
    mean, variance, samples, chi2, counts_events = 0.0, 0.0, 0.0, 0.0, True
    for i in range(stats.shape[0]):
        samples += stats[i, 0, SAMPLES]
        for j in range(stats.shape[1]):
            mean += stats[i, j, PROFILE_MEAN]
            variance += stats[i, j, PROFILE_VARIANCE]
            counts_events &= stats[i, j, PROFILE_MEAN] == stats[i, j, PROFILE_VARIANCE]
    for b in range(time_phase.shape[1]):
        total = 0.0
        for i in range(time_phase.shape[0]):
            total += time_phase[i, b]
        chi2 += (total - mean) * (total - mean)
    return chi2 / variance if variance > 0 else np.nan, samples, counts_events
