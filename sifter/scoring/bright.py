"""Explain each bright signal, so that none is rejected on a score alone.

A bright signal either has a trait that no pulsar has, which then is the reason for rejecting it, or goes to a person.
These rules are the same for every model.
"""

from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats, Records
from sifter.formats.fold import DISPERSION_S
from sifter.reduction.pulse import WIDTHS
from sifter.reduction.record import EVIDENCE, LYON_FEATURES

BRIGHT_SNR = 10.0  # Searched noise does not reach this.
# The networks doubt any pulse whose DM is within so many errors of 0. So it counts as bright from this lower S/N.
_DOUBTED_SIGMAS, _DOUBTED_SNR = 6.0, 8.0
_LOWEST_DM = 2.3  # No radio pulsar is known below this.
_LOWEST_SERIES_DM = 1.0  # A time series is made at a trial DM, which may be some way under the pulsar's.
_DM_SIGMAS = 2.0  # A DM is ruled out so many errors away,
_UNRESOLVED_SIGMAS = 3.0  # but DM 0 only so many.
_DM_ERROR_WIDTHS = 1.5  # A record without an error has one of so many pulse widths of sweep, over its S/N.
_CLEAR_SIGMAS = 4.0  # The fold's DM and DM 0 are told apart if one beats the other by so much,
_CLEAR_BAND_SNR = 9.0  # and the sub-bands agree on the pulse to this S/N.
# A signal must be spread over so many rows, and over this share of them, to be more than a burst or a carrier.
_FEWEST_ROWS, _LEAST_SHARE = 2.5, 0.1
# Without a sweep to vouch for it, a signal must be spread over these shares of the time and the band,
_STEADY_SHARE, _BROAD_SHARE = 0.4, 0.55
_WIDEST_PULSE, _LEAST_SKEWNESS = 0.2, 1.2  # be no wider than this share of a turn, with a profile that peaks upwards,
_MOST_ACCELERATION_M_S2 = 2000.0  # and not curve by more than this, which is three times the tightest known binary's.
_CURVE_SIGMAS = 5.0


class Traits(NamedTuple):
    """Each is true only of bright signals. The first five are marks of interference."""

    undispersed: Bools  # The fold rules out any DM that a pulsar could have.
    narrow_band: Bools
    brief: Bools
    no_pulse: Bools  # Its profile is a hum, a dip or a tangle, and it shows no dispersion.
    wandering: Bools  # Its period changes faster than an orbit allows, and it shows no dispersion.
    leans_dispersed: Bools  # Its DM beats DM 0, if not clearly.
    dispersed: Bools  # Its DM clearly beats DM 0.
    is_bright: Bools


def is_time_series(records: Records) -> Bools:
    """Folds of radio data with one sub-band. X-ray and gamma-ray events have no DM, and suffer no interference."""
    one_subband: Bools = (_evidence(records, "has_band") == 0) & np.isfinite(records["dm"])
    return one_subband


def is_unresolved(records: Records, sigmas: float = _UNRESOLVED_SIGMAS) -> Bools:
    """Folds with sub-bands whose DM cannot be told from 0."""
    unresolved: Bools = (_evidence(records, "has_band") > 0) & (records["dm"] < sigmas * _dm_error(records))
    return unresolved


def find_traits(records: Records) -> Traits:
    has_time, has_band = _evidence(records, "has_time") > 0, _evidence(records, "has_band") > 0
    skewness = records["features"][:, LYON_FEATURES.index("profile_skewness")]
    is_bright = records["snr"] >= np.where(is_unresolved(records, _DOUBTED_SIGMAS), _DOUBTED_SNR, BRIGHT_SNR)

    gain_over_dm_0 = np.sinh(_evidence(records, "gain_over_dm_0"))
    band_snr = np.expm1(np.max([_evidence(records, f"band_snr_width_{width}") for width in WIDTHS], axis=0))
    is_too_low = records["dm"] + _DM_SIGMAS * _dm_error(records) < np.where(has_band, _LOWEST_DM, _LOWEST_SERIES_DM)
    # Interference beside a pulsar also makes DM 0 the stronger, but then the sub-bands still agree on the pulse.
    undispersed = is_too_low | ((gain_over_dm_0 < -_CLEAR_SIGMAS) & _is_confined(records, "band", _BROAD_SHARE))
    dispersed = (gain_over_dm_0 > _CLEAR_SIGMAS) & (band_snr > _CLEAR_BAND_SNR) & ~undispersed
    is_doubted = has_band & ~dispersed  # A time series could show no sweep, so the lack of one is not held against it.
    acceleration = np.abs(records["acceleration_m_s2"]) - _CURVE_SIGMAS * records["acceleration_error_m_s2"]
    traits = Traits(
        undispersed=undispersed,
        narrow_band=has_band & _is_confined(records, "band", np.where(is_doubted, _BROAD_SHARE, _LEAST_SHARE)),
        brief=has_time & _is_confined(records, "time", np.where(is_doubted, _STEADY_SHARE, _LEAST_SHARE)),
        no_pulse=is_doubted & ((records["duty_cycle"] > _WIDEST_PULSE) | (skewness < _LEAST_SKEWNESS)),
        wandering=~dispersed & (acceleration > _MOST_ACCELERATION_M_S2),
        leans_dispersed=(gain_over_dm_0 > _CLEAR_SIGMAS / 2) & ~undispersed & ~is_unresolved(records),
        dispersed=dispersed,
        is_bright=is_bright,
    )
    return Traits._make(trait & is_bright for trait in traits)


def _evidence(records: Records, name: str) -> Floats:
    values: Floats = records["evidence"][:, EVIDENCE.index(name)]
    return values


def _is_confined(records: Records, axis: str, least_share: Floats | float) -> Bools:
    share, rows = _evidence(records, f"{axis}_participation"), np.exp(_evidence(records, f"{axis}_rows"))
    is_confined: Bools = (share < least_share) | (share * rows < np.minimum(_FEWEST_ROWS, rows / 2))
    return is_confined


def _dm_error(records: Records) -> Floats:
    """A time series has only the DM that it was made at, and no error."""
    centre_mhz, half_mhz = records["centre_mhz"], records["bandwidth_mhz"] / 2
    with np.errstate(all="ignore"):
        sweep_s = DISPERSION_S * ((centre_mhz - half_mhz) ** -2.0 - (centre_mhz + half_mhz) ** -2.0)
        expected = _DM_ERROR_WIDTHS * records["duty_cycle"] * records["period_s"] / (sweep_s * records["snr"])
    errors: Floats = np.nan_to_num(np.where(np.isnan(records["dm_error"]), expected, records["dm_error"]))
    return np.where(_evidence(records, "has_band") > 0, errors, 0.0)
