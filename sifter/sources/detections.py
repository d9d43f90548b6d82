"""What grouping needs of each candidate, with tolerances from its observation's length, band and pulse width."""

from collections.abc import Mapping

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints, Records
from sifter.formats.barycentre import barycentric_mjd, doppler_factor
from sifter.formats.beam_width import BeamWidth
from sifter.formats.fold import DISPERSION_S
from sifter.reduction.planes import SIZE
from sifter.sources import sky

MOST_PULSES = 16  # A fold at up to so many times a pulsar's period is recognised.
ONE_PULSE = 1 << 1  # This is `may_repeat` for a profile that holds just one pulse.
ANY_PULSES = -1  # Every bit of `may_repeat` is set.
# These stand in where a header has no value.
_USUAL_DURATION_S, _USUAL_DUTY_CYCLE = 60.0, 0.1
_USUAL_SWEEP_S = 9e-4  # This is the sweep of one unit of DM over 300 MHz at 1400 MHz.
_LARGEST_PERIOD_CHANGE = 0.01  # No orbit changes a period by a larger share within one observation.
_SAGITTA = 1 / 8  # A steady change of period bends the phase track by this share of the drift that it causes.
# A DM may be off by what smears the pulse over so many widths, and by this share of itself, for the search's steps.
_DM_ERROR_WIDTHS, _DM_ERROR_SHARE = 1.5, 0.005
_BANDLESS_DM_ERROR, _BANDLESS_DM_ERROR_SHARE = 0.5, 0.02  # A time series has only the DM that it was made at,
_BANDLESS_DM_ERROR_WIDTHS = 0.5  # which may also be off by so many pulse widths of the usual sweep.
_RESOLVED_SIGMAS = 3.0  # A DM is told from 0 if it is so many standard errors above it,
LOWEST_DM = 2.0  # and above this, which no radio pulsar is under.
_POINTING_ERROR_DEG = 1  # A header that is farther from the true position has a false barycentric period.
_EARTH_DEG_A_DAY = 360.9856
# A profile may hold n like pulses, or clearly does, if so much of its spare power is in every nth harmonic.
_MAY_REPEAT, _CLEARLY_REPEATS = 0.15, 0.6
# It has an interpulse instead if the other harmonics up to the 8th have over three times the power of those up to
# the 24th. The floor keeps rounding from deciding that in a profile without noise.
_LOW_HARMONICS, _HIGH_HARMONICS, _INTERPULSE_EXCESS, _POWER_FLOOR = slice(8), slice(8, 24), 3, 1e-4

_PERIODS = ("period_s", "period_topo_s", "period_bary_s", "period_derivative")
_OBSERVATION = ("mjd", "duration_s", "ra_deg", "dec_deg", "centre_mhz", "bandwidth_mhz", "beam")
_FOLD = ("dm", "dm_error", "snr", "duty_cycle", "time_series")
MEASURED = ("number", "passed", "accepted", "score", *_PERIODS, *_OBSERVATION, *_FOLD)
DETECTION = np.dtype(
    [
        ("number", "i8"),  # The candidate's number in the store.
        ("id", "S32"),
        ("unit", "i8"),  # The number of the unit that it was stored with.
        ("passed", "?"),  # Accept or review.
        ("accepted", "?"),
        ("score", "f8"),
        ("snr", "f8"),
        ("duty_cycle", "f8"),
        ("frequency_hz", "f8"),  # In the middle of the observation.
        ("barycentric", "?"),  # Whether that frequency is, for a position that can be trusted.
        ("topo_hz", "f8"),  # NaN if it is not known.
        ("frequency_error", "f8"),  # As a share of the frequency: one pulse width of drift over the observation.
        ("drift", "f8"),  # The size of the frequency's change each second, as a share of it.
        ("accelerated", "?"),  # Whether the period's derivative bends the pulse by more than its width.
        ("dm", "f8"),
        ("dm_error", "f8"),  # One and a half pulse widths of sweep across the band.
        ("resolved", "?"),  # Whether the fold can tell its DM from 0.
        ("time_series", "?"),
        ("mjd", "f8"),  # The topocentric start.
        ("night", "i4"),  # See `nights.night_number`.
        ("beam", "f8"),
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
# The part of a detection that is kept for every candidate, rejects included: 86 bytes.
SIGHTING = np.dtype(
    [
        *(("number", "<i8"), ("frequency_hz", "<f8"), ("mjd", "<f8"), ("direction", "<f4", 3)),
        *((name, "<f4") for name in ("topo_hz", "frequency_error", "drift", "dm", "dm_error", "duration_s")),
        *((name, "<f4") for name in ("beam", "beam_deg", "score", "snr", "duty_cycle")),
        *((name, "?") for name in ("passed", "barycentric", "accelerated", "resolved", "time_series", "located")),
    ]
)


def to_sightings(detections: Records) -> Records:
    """Rows of feature tables have no period, and are left out."""
    rows = np.flatnonzero(detections["frequency_hz"] > 0)
    sightings = np.zeros(len(rows), SIGHTING)
    with np.errstate(over="ignore"):
        for name in SIGHTING.names or ():
            sightings[name] = detections[name][rows]
    return sightings


def steady_hz(detections: Records) -> Floats:
    """The frequency in the frame in which interference is steady, as far as it is known."""
    return np.where(np.isnan(detections["topo_hz"]), detections["frequency_hz"], detections["topo_hz"])


def describe(
    measured: Mapping[str, Floats], true_positions: Floats | None = None, beam_width: BeamWidth | None = None
) -> Records:
    """DETECTIONs from the MEASURED columns, with NaN for what is not known, as yet without ids, nights and profiles.

    `true_positions` is (candidates, 2), NaN where the header stands.
    """
    found = np.zeros(len(measured["number"]), DETECTION)
    for name in ("number", "passed", "accepted", "score", "dm", "mjd", "beam"):
        found[name] = measured[name]
    found["time_series"] = (measured["time_series"] > 0) & np.isfinite(measured["dm"])
    found["snr"] = np.nan_to_num(measured["snr"])
    found["duty_cycle"] = duty = np.nan_to_num(measured["duty_cycle"], nan=_USUAL_DUTY_CYCLE)
    found["duration_s"] = duration_s = np.where(measured["duration_s"] > 0, measured["duration_s"], _USUAL_DURATION_S)
    found["may_repeat"], found["pulses"] = ANY_PULSES, 1
    header_is_true = _locate(found, measured, true_positions)

    period_s, topo_s = measured["period_s"], _leave_the_barycentre(found, measured)
    change = np.nan_to_num(measured["period_derivative"]) * duration_s / period_s
    change = np.clip(change, -_LARGEST_PERIOD_CHANGE, _LARGEST_PERIOD_CHANGE)
    found["barycentric"] = barycentric = np.isfinite(measured["period_bary_s"]) & header_is_true
    found["frequency_hz"] = 1 / (np.where(barycentric | np.isnan(topo_s), period_s, topo_s) * (1 + change / 2))
    found["topo_hz"] = 1 / (topo_s * (1 + change / 2))
    found["frequency_error"] = error = (duty + 1 / SIZE) * period_s / duration_s
    found["drift"] = abs(change) / duration_s
    found["accelerated"] = abs(change) * _SAGITTA > error

    centre_mhz, half_mhz = measured["centre_mhz"], measured["bandwidth_mhz"] / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        sweep_s = DISPERSION_S * ((centre_mhz - half_mhz) ** -2.0 - (centre_mhz + half_mhz) ** -2.0)
        smearing_dm = _DM_ERROR_WIDTHS * duty * period_s / sweep_s
        standard_error = np.where(np.isnan(measured["dm_error"]), smearing_dm / found["snr"], measured["dm_error"])
    bandless = _BANDLESS_DM_ERROR + _BANDLESS_DM_ERROR_WIDTHS * duty * period_s / _USUAL_SWEEP_S
    shares = np.where(sweep_s > 0, _DM_ERROR_SHARE, _BANDLESS_DM_ERROR_SHARE)
    found["dm_error"] = np.where(sweep_s > 0, smearing_dm, bandless) + shares * abs(found["dm"])
    found["resolved"] = ~found["time_series"] & ~(found["dm"] < np.fmax(_RESOLVED_SIGMAS * standard_error, LOWEST_DM))
    found["beam_deg"] = sky.beam_width_deg(beam_width, centre_mhz)
    return found


def _leave_the_barycentre(found: Records, measured: Mapping[str, Floats]) -> Floats:
    """The topocentric periods. A barycentred time series gives none, and its start is barycentric too: both are mended.

    The header's position is the one that the series was barycentred for, whether or not it is true.
    """
    topo_s = measured["period_topo_s"].copy()
    is_barycentred = np.isnan(topo_s) & np.isfinite(measured["period_bary_s"]) & found["time_series"]
    rows = np.flatnonzero(is_barycentred & np.isfinite(measured["mjd"] + measured["ra_deg"] + measured["dec_deg"]))
    headers = np.column_stack([measured[name][rows] for name in ("mjd", "ra_deg", "dec_deg")])
    observations, own = np.unique(headers, axis=0, return_inverse=True)
    factors = np.array([doppler_factor(*header) for header in observations.tolist()])
    leads = np.array([barycentric_mjd(*header) - header[0] for header in observations.tolist()])
    topo_s[rows] = measured["period_bary_s"][rows] / factors[own]
    found["mjd"][rows] -= np.nan_to_num(leads[own])
    return topo_s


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
