"""The panels of prepfold's plot, worked out from a record. The page and the PNG both draw these."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sifter.base.arrays import Bytes, Floats
from sifter.formats.fold import DISPERSION_S
from sifter.pipeline.records import Recovered
from sifter.reduction.planes import IMAGE_ZERO, SIZE

_TRIALS = 41  # So many periods, and as many derivatives, are tried.
_HARMONICS = 24


class Curve(NamedTuple):
    """Values at even steps from `low` to `high`."""

    low: float
    high: float
    values: Floats


class Image(NamedTuple):
    """Shades from 0 to 255, which is the strongest. The first row is at the bottom."""

    shades: Bytes
    x: tuple[float, float]
    y: tuple[float, float]


class Panels(NamedTuple):
    """A panel is None if there is nothing to draw in it."""

    profile: Curve  # Two turns.
    dm_curve: Curve | None = None  # S/N against DM.
    time_phase: Image | None = None
    freq_phase: Image | None = None
    growth: Curve | None = None  # S/N against time.
    period_curve: Curve | None = None  # S/N against the period's offset in ms.
    derivative_curve: Curve | None = None
    search: Image | None = None  # S/N against those two.


def draw_up(recovered: Recovered) -> Panels:
    record = recovered.records[0]
    dm, duration_s = float(record["dm"]), float(np.nan_to_num(record["duration_s"])) or 1.0
    has_band = bool(record["dm_curve"].any()) and np.isfinite(record["centre_mhz"])
    panels = Panels(
        Curve(0.5 / SIZE, 2 - 0.5 / SIZE, np.tile(record["profile"], 2)),
        Curve(0, 2 * dm, record["dm_curve"]) if has_band and dm > 0 else None,
    )
    if not recovered.has_planes:
        return panels
    time, band = record["planes"].astype(np.float64) - IMAGE_ZERO
    centre_mhz, half_mhz = float(record["centre_mhz"]), float(record["bandwidth_mhz"]) / 2
    band_mhz = centre_mhz - half_mhz, centre_mhz + half_mhz
    snr, period_s = max(float(record["snr"]), 0), float(record["period_s"])

    turns = min(max(6 * float(record["duty_cycle"]), 0.25), 1.5)  # The drift at the edge of the search.
    search = _search(time, turns)
    search *= snr / (search[_TRIALS // 2, _TRIALS // 2] + 1e-30)
    period_ms, derivative = 1e3 * turns * period_s**2 / duration_s, 8 * turns * (period_s / duration_s) ** 2
    return panels._replace(
        dm_curve=_dm_curve(band, band_mhz, period_s, dm, snr, panels.dm_curve) if has_band else None,
        time_phase=Image(_shade(np.tile(time, 2)), (0, 2), (0, duration_s)),
        freq_phase=Image(_shade(np.tile(band, 2)), (0, 2), band_mhz) if has_band else None,
        growth=Curve(0, duration_s, snr * _growth(time)),
        period_curve=Curve(-period_ms, period_ms, search[_TRIALS // 2]),
        derivative_curve=Curve(-derivative, derivative, search[:, _TRIALS // 2]),
        search=Image(_shade(search, 0), (-period_ms, period_ms), (-derivative, derivative)),
    )


def _dm_curve(
    plane: Floats, band_mhz: tuple[float, float], period_s: float, dm: float, snr: float, stored: Curve | None
) -> Curve | None:
    """The stored curve ends at twice the DM, so near DM 0 it shows nothing. There the sub-bands are slid instead."""
    if not 0 < band_mhz[0] < band_mhz[1]:
        return stored
    edges_mhz = np.linspace(*band_mhz, SIZE + 1)
    turns_per_dm = DISPERSION_S * ((edges_mhz[1:] + edges_mhz[:-1]) / 2) ** -2.0 / period_s
    dm_of_a_turn = 1 / (turns_per_dm[0] - turns_per_dm[-1])
    if 2 * dm > dm_of_a_turn / SIZE:
        return stored
    trials = np.linspace(0, dm_of_a_turn, _TRIALS)
    spectra = np.fft.rfft(plane)[:, 1 : _HARMONICS + 1]
    delays = np.outer(trials - dm, turns_per_dm - turns_per_dm.mean())[:, :, None] * np.arange(1, _HARMONICS + 1)
    peaks = _peaks((spectra * np.exp(2j * np.pi * delays)).sum(axis=1), spectra.sum(axis=0))
    return Curve(0, float(dm_of_a_turn), snr * peaks / (peaks[0] + 1e-30))


def _shade(values: Floats, clipped: float = 0.02) -> Bytes:
    low, high = np.quantile(values, [clipped, 1 - clipped / 10])
    shades: Bytes = np.rint(255 * np.clip((values - low) / (high - low + 1e-30), 0, 1)).astype(np.uint8)
    return shades


def _growth(plane: Floats) -> Floats:
    """(rows + 1,) the pulse's significance so far, as a share of the final one."""
    profile = plane.sum(axis=0)
    pulse = profile > (profile.max() + np.median(profile)) / 2
    signal = np.cumsum(plane[:, pulse].sum(axis=1)) / np.sqrt(np.arange(1, SIZE + 1))
    return np.append(0, np.maximum(signal, 0) / max(signal[-1], 1e-9))


def _search(plane: Floats, turns: float) -> Floats:
    """(derivatives, periods) the profile's peak, smoothed by the pulse itself, as the rows are slid and bent."""
    spectra = np.fft.rfft(plane)[:, 1 : _HARMONICS + 1].T
    slides, bends = _phasors(turns)
    folded = (bends * spectra[:, None, :]) @ slides  # (harmonics, derivatives, periods)
    return _peaks(folded.transpose(1, 2, 0), spectra.sum(axis=1))


def _peaks(harmonics: NDArray[Any], pulse: NDArray[Any]) -> Floats:
    """The peak of each profile, smoothed by the pulse. Both are given by their harmonics, from the first."""
    weighted = np.insert(harmonics * pulse.conj(), 0, 0, axis=-1)
    peaks: Floats = np.fft.irfft(weighted, SIZE).max(axis=-1)
    return peaks


@cache
def _phasors(turns: float) -> tuple[Floats, Floats]:
    """(harmonics, rows, periods) and (harmonics, derivatives, rows). A longer period makes later pulses late."""
    time = (np.arange(SIZE) + 0.5) / SIZE - 0.5
    cycles = 2j * np.pi * np.arange(1, _HARMONICS + 1)[:, None, None] * np.linspace(-turns, turns, _TRIALS)[:, None]
    return np.exp(cycles * time).transpose(0, 2, 1).copy(), np.exp(cycles * 4 * time**2)
