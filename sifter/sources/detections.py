"""What grouping needs of each candidate, with tolerances from its observation's length, band and pulse width."""

from collections.abc import Mapping

import numpy as np

from sifter.arrays import Bools, Floats, Ints, Records
from sifter.formats.fold import DISPERSION_S
from sifter.reduction.planes import SIZE
from sifter.sources import sky

MOST_PULSES = 16  # In one turn of a fold.
_ANY_PULSES = -1
_USUAL_DURATION_S = 60.0  # Where a header gives none.
_BEAM_DEG_MHZ = 336.0  # A 64 m dish. Headers do not give the beam's size, so this only sets a scale.
_USUAL_MHZ = 1400.0

_PERIODS = ("period_s", "period_topo_s", "period_bary_s", "period_derivative")
_OBSERVATION = ("mjd", "duration_s", "ra_deg", "dec_deg", "centre_mhz", "bandwidth_mhz")
MEASURED = ("number", "score", *_PERIODS, "dm", *_OBSERVATION, "snr", "duty_cycle")
DETECTION = np.dtype(
    [
        ("number", "i8"),  # The store's.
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
    found["duty_cycle"] = duty = np.nan_to_num(measured["duty_cycle"], nan=0.1)
    found["duration_s"] = duration_s = np.where(measured["duration_s"] > 0, measured["duration_s"], _USUAL_DURATION_S)
    found["may_repeat"], found["pulses"] = _ANY_PULSES, 1
    header_is_true = _locate(found, measured, true_positions)

    period_s, topo_s = measured["period_s"], measured["period_topo_s"]
    change = np.clip(np.nan_to_num(measured["period_derivative"]) * duration_s / period_s, -0.01, 0.01)
    found["barycentric"] = barycentric = np.isfinite(measured["period_bary_s"]) & header_is_true
    found["frequency_hz"] = 1 / (np.where(barycentric | np.isnan(topo_s), period_s, topo_s) * (1 + change / 2))
    found["topo_hz"] = 1 / (topo_s * (1 + change / 2))
    found["frequency_error"] = error = (duty + 1 / SIZE) * period_s / duration_s
    found["accelerated"] = abs(change) / 8 > error

    centre_mhz, half_mhz = measured["centre_mhz"], measured["bandwidth_mhz"] / 2
    with np.errstate(divide="ignore"):
        sweep_s = DISPERSION_S * ((centre_mhz - half_mhz) ** -2.0 - (centre_mhz + half_mhz) ** -2.0)
        dm_error = 1.5 * duty * period_s / sweep_s + 0.005 * abs(found["dm"])
    found["dm_error"] = np.where(sweep_s > 0, dm_error, 0.5 + 0.02 * abs(found["dm"]))
    found["beam_deg"] = _BEAM_DEG_MHZ / np.clip(np.nan_to_num(centre_mhz, nan=_USUAL_MHZ), 100, 5000)
    return found


def _locate(found: Records, measured: Mapping[str, Floats], true_positions: Floats | None) -> Bools:
    """Fill the positions. Returns where the header's is near enough to the truth for its barycentric period."""
    ra_deg, dec_deg = measured["ra_deg"], measured["dec_deg"]
    located = header_is_true = ~sky.is_placeholder(ra_deg, dec_deg)
    if true_positions is not None:
        given = np.isfinite(true_positions[:, 0])
        off_deg = sky.separation_deg(sky.unit_vectors(ra_deg, dec_deg), sky.unit_vectors(*true_positions.T))
        header_is_true, located = located & ~(off_deg > 1), located | given
        ra_deg, dec_deg = np.where(given, true_positions.T, [ra_deg, dec_deg])
    found["located"] = located
    found["ra_deg"], found["dec_deg"] = np.where(located, [ra_deg % 360, dec_deg], np.nan)
    turned_deg = 360.9856 * np.nan_to_num(found["mjd"]) % 360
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
        power[:, part] @ between[:, part].T / between[:, part].sum(axis=1) for part in (slice(8), slice(8, 24))
    )
    is_clear = (repeats > 0.6) & (low <= 3 * high + 1e-4)
    return 2 + (repeats > 0.15) @ (1 << counts), np.where(is_clear, counts, 1).max(axis=1)
