"""What grouping needs of each candidate, with tolerances from its observation's length, band and pulse width."""

from collections.abc import Mapping

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints, Records
from sifter.formats.fold import DISPERSION_S
from sifter.reduction.planes import SIZE
from sifter.sources import sky

MOST_PULSES = 16  # A fold at up to so many times a pulsar's period is recognised.
ONE_PULSE = 1 << 1  # This is `may_repeat` for a profile that holds just one pulse.
_ANY_PULSES = -1  # Every bit of `may_repeat` is set.
# These stand in where a header has no value.
_USUAL_DURATION_S, _USUAL_DUTY_CYCLE, _USUAL_MHZ = 60.0, 0.1, 1400.0
_BEAM_DEG_MHZ = 336.0  # This is for a 64 m dish. Headers do not give the beam's size, so it only sets a scale.
_BEAM_BAND_MHZ = (100, 5000)  # Outside this band, the beam is taken as it is at the band's edge.
_LARGEST_PERIOD_CHANGE = 0.01  # No orbit changes a period by a larger share within one observation.
_SAGITTA = 1 / 8  # A steady change of period bends the phase track by this share of the drift that it causes.
# A DM may be off by what smears the pulse over so many widths, and by this share of itself, for the search's steps.
_DM_ERROR_WIDTHS, _DM_ERROR_SHARE = 1.5, 0.005
_BANDLESS_DM_ERROR, _BANDLESS_DM_ERROR_SHARE = 0.5, 0.02  # A time series has only the DM that it was made at.
_POINTING_ERROR_DEG = 1  # A header that is farther from the true position has a false barycentric period.
_EARTH_DEG_A_DAY = 360.9856
# A profile may hold n like pulses, or clearly does, if so much of its spare power is in every nth harmonic.
_MAY_REPEAT, _CLEARLY_REPEATS = 0.15, 0.6
# It has an interpulse instead if the other harmonics up to the 8th have over three times the power of those up to
# the 24th. The floor keeps rounding from deciding that in a profile without noise.
_LOW_HARMONICS, _HIGH_HARMONICS, _INTERPULSE_EXCESS, _POWER_FLOOR = slice(8), slice(8, 24), 3, 1e-4

_PERIODS = ("period_s", "period_topo_s", "period_bary_s", "period_derivative")
_OBSERVATION = ("mjd", "duration_s", "ra_deg", "dec_deg", "centre_mhz", "bandwidth_mhz")
MEASURED = ("number", "score", *_PERIODS, "dm", *_OBSERVATION, "snr", "duty_cycle")
DETECTION = np.dtype(
    [
        ("number", "i8"),  # The candidate's number in the store.
        ("id", "S32"),
        ("passed", "?"),  # Accept or review.
        ("accepted", "?"),
        ("score", "f8"),
        ("snr", "f8"),
        ("duty_cycle", "f8"),
        ("frequency_hz", "f8"),  # In the middle of the observation.
        ("barycentric", "?"),  # Whether that frequency is, for a position that can be trusted.
        ("topo_hz", "f8"),  # NaN if the file does not give it.
        ("frequency_error", "f8"),  # As a share of the frequency: one pulse width of drift over the observation.
        ("accelerated", "?"),  # Whether the period's derivative bends the pulse by more than its width.
        ("dm", "f8"),
        ("dm_error", "f8"),  # One and a half pulse widths of sweep across the band.
        ("mjd", "f8"),
        ("duration_s", "f8"),
        ("ra_deg", "f8"),  # NaN for a placeholder.
        ("dec_deg", "f8"),
        ("located", "?"),
        ("direction", "f8", 3),  # Without a position: where a telescope that stood still would have pointed.
        ("beam_deg", "f8"),
        ("may_repeat", "i4"),  # Bit n is set if the profile may hold n like pulses.
        ("pulses", "i4"),  # How many it clearly holds.
        ("dispersed", "?"),  # Whether its DM clearly beats DM 0.
    ],
    align=True,
)


def describe(measured: Mapping[str, Floats], true_positions: Floats | None = None) -> Records:
    """DETECTIONs from the MEASURED columns, with NaN for what is not known, as yet without their profiles.

    `true_positions` is (candidates, 2), NaN where the header stands.
    """
    found = np.zeros(len(measured["number"]), DETECTION)
    for name in ("number", "score", "dm", "mjd"):
        found[name] = measured[name]
    found["snr"] = np.nan_to_num(measured["snr"])
    found["duty_cycle"] = duty = np.nan_to_num(measured["duty_cycle"], nan=_USUAL_DUTY_CYCLE)
    found["duration_s"] = duration_s = np.where(measured["duration_s"] > 0, measured["duration_s"], _USUAL_DURATION_S)
    found["may_repeat"], found["pulses"] = _ANY_PULSES, 1
    header_is_true = _locate(found, measured, true_positions)

    period_s, topo_s = measured["period_s"], measured["period_topo_s"]
    change = np.nan_to_num(measured["period_derivative"]) * duration_s / period_s
    change = np.clip(change, -_LARGEST_PERIOD_CHANGE, _LARGEST_PERIOD_CHANGE)
    found["barycentric"] = barycentric = np.isfinite(measured["period_bary_s"]) & header_is_true
    found["frequency_hz"] = 1 / (np.where(barycentric | np.isnan(topo_s), period_s, topo_s) * (1 + change / 2))
    found["topo_hz"] = 1 / (topo_s * (1 + change / 2))
    found["frequency_error"] = error = (duty + 1 / SIZE) * period_s / duration_s
    found["accelerated"] = abs(change) * _SAGITTA > error

    centre_mhz, half_mhz = measured["centre_mhz"], measured["bandwidth_mhz"] / 2
    with np.errstate(divide="ignore"):
        sweep_s = DISPERSION_S * ((centre_mhz - half_mhz) ** -2.0 - (centre_mhz + half_mhz) ** -2.0)
        dm_error = _DM_ERROR_WIDTHS * duty * period_s / sweep_s + _DM_ERROR_SHARE * abs(found["dm"])
    found["dm_error"] = np.where(
        sweep_s > 0, dm_error, _BANDLESS_DM_ERROR + _BANDLESS_DM_ERROR_SHARE * abs(found["dm"])
    )
    found["beam_deg"] = _BEAM_DEG_MHZ / np.clip(np.nan_to_num(centre_mhz, nan=_USUAL_MHZ), *_BEAM_BAND_MHZ)
    return found


def _locate(found: Records, measured: Mapping[str, Floats], true_positions: Floats | None) -> Bools:
    """Fill the positions. Returns where the header's is near enough to the truth for its barycentric period."""
    ra_deg, dec_deg = measured["ra_deg"], measured["dec_deg"]
    located = header_is_true = ~sky.is_placeholder(ra_deg, dec_deg)
    if true_positions is not None:
        given = np.isfinite(true_positions[:, 0])
        off_deg = sky.separation_deg(sky.unit_vectors(ra_deg, dec_deg), sky.unit_vectors(*true_positions.T))
        header_is_true, located = located & ~(off_deg > _POINTING_ERROR_DEG), located | given
        ra_deg, dec_deg = np.where(given, true_positions.T, [ra_deg, dec_deg])
    found["located"] = located
    found["ra_deg"], found["dec_deg"] = np.where(located, [ra_deg % 360, dec_deg], np.nan)
    turned_deg = _EARTH_DEG_A_DAY * np.nan_to_num(found["mjd"]) % 360
    found["direction"] = sky.unit_vectors(np.where(located, ra_deg, turned_deg), np.where(located, dec_deg, 0))
    return header_is_true


def count_pulses(profiles: Floats) -> tuple[Ints, Ints]:
    """`may_repeat` and `pulses` from (candidates, bins) profiles.

    A fold at n times a pulsar's period has power only in every nth harmonic; one pulse has about 1/n of it there.
    """
    power = abs(np.fft.rfft(profiles.astype(np.float64))[:, 1:]) ** 2
    power /= power.sum(axis=1, keepdims=True) + 1e-30
    counts = np.arange(2, MOST_PULSES + 1)
    shares = np.column_stack([power[:, n - 1 :: n].sum(axis=1) for n in counts])
    repeats = (shares - 1 / counts) / (1 - 1 / counts)
    # An interpulse leaves power between the multiples too, and unlike noise it is in the lowest harmonics.
    between = np.arange(1, power.shape[1] + 1) % counts[:, None] != 0
    low, high = (
        power[:, part] @ between[:, part].T / between[:, part].sum(axis=1) for part in (_LOW_HARMONICS, _HIGH_HARMONICS)
    )
    is_clear = (repeats > _CLEARLY_REPEATS) & (low <= _INTERPULSE_EXCESS * high + _POWER_FLOOR)
    return ONE_PULSE + (repeats > _MAY_REPEAT) @ (1 << counts), np.where(is_clear, counts, 1).max(axis=1)
