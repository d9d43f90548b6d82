"""A source's period and DM over all its detections, and the timing model to start from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sifter.sources.localising import Position
from sifter.sources.sky import format_position

_LIGHT_M_S = 299_792_458.0
_DAY_S = 86400
_SIGNIFICANT = 5.0  # A change of period counts if it is so many standard deviations.
_EARTH_ACCELERATION_M_S2 = 0.04  # The Earth's spin and orbit can add this much to a topocentric acceleration.
_FASTEST_SPIN_DOWN = 1e-13  # Few pulsars slow by a larger share of their period each second.


class Measured(NamedTuple):
    value: float
    error: float | None  # One standard deviation.


class Orbit(NamedTuple):
    period_s: float
    eccentricity: float
    axis_s: float  # The projected semi-major axis, in light-seconds.
    omega_deg: float  # The longitude of periastron.
    periastron_mjd: float


class Spin(NamedTuple):
    """The source's period in the middle of one fold."""

    mjd: float
    period_s: float
    error_s: float
    acceleration_m_s2: float | None
    acceleration_error_m_s2: float | None

    @property
    def is_accelerated(self) -> bool:
        if self.acceleration_m_s2 is None or not self.acceleration_error_m_s2:
            return False
        return abs(self.acceleration_m_s2) > _SIGNIFICANT * self.acceleration_error_m_s2 + _EARTH_ACCELERATION_M_S2


def middle_error_s(start_error_s: float, acceleration_error_m_s2: float, period_s: float, duration_s: float) -> float:
    """The period's error in the middle of a fold. At its start, the acceleration's error has been added to that."""
    added_s = acceleration_error_m_s2 / _LIGHT_M_S * period_s * duration_s / 2
    return math.sqrt(start_error_s**2 - added_s**2) if added_s < start_error_s else start_error_s


def weighted_mean(values: Sequence[Measured]) -> Measured | None:
    """Of those that have errors. The error is widened if they scatter by more than their errors allow."""
    usable = [(value, error) for value, error in values if error and 0 < error < math.inf]
    if not usable:
        return None
    numbers, errors = np.array(usable).T
    weights = errors**-2.0
    mean = float(np.average(numbers, weights=weights))
    misfit = float(weights @ (numbers - mean) ** 2) / max(len(usable) - 1, 1)
    return Measured(mean, math.sqrt(max(misfit, 1) / weights.sum()))


def shows_orbit(spins: Sequence[Spin]) -> bool:
    """Whether the period changes within a fold, or between two, by more than errors and spin-down allow."""
    if any(spin.is_accelerated for spin in spins):
        return True
    mjd, period_s, error_s = np.array([spin[:3] for spin in spins]).reshape(-1, 3).T
    later_s = (mjd[:, None] - mjd) * _DAY_S
    growth_s = period_s[:, None] - period_s
    unexplained_s = growth_s - np.clip(growth_s, 0, _FASTEST_SPIN_DOWN * abs(later_s) * period_s)
    return bool((abs(unexplained_s) > _SIGNIFICANT * np.hypot(error_s[:, None], error_s))[later_s >= 0].any())


def provisional_name(ra_deg: float, dec_deg: float) -> str:
    """Such as `J1748-24`. A pulsar has only the degrees of its declination until timing has placed it."""
    return (
        f"J{int(ra_deg % 360 // 15):02d}{int(ra_deg % 15 * 4):02d}{'-' if dec_deg < 0 else '+'}{int(abs(dec_deg)):02d}"
    )


def format_par(
    position: Position, spin: Spin, dm: Measured | None, orbit: Orbit | None, comments: Sequence[str]
) -> str:
    """A `.par` file for TEMPO, TEMPO2 and PINT. The spin must be barycentric. Only F0 is marked to be fitted.

    F1 is 0 even for a binary: an orbit's acceleration holds for one observation, and would spoil every other.
    """
    ra, dec = format_position(position.ra_deg, position.dec_deg, decimals=1).split()
    ra_error_s = position.east_error_deg * 240 / max(math.cos(math.radians(position.dec_deg)), 1e-6)
    frequency_hz = 1 / spin.period_s
    rows: list[tuple[str, ...]] = [
        ("PSRJ", provisional_name(position.ra_deg, position.dec_deg)),
        ("RAJ", ra, "0", f"{ra_error_s:.3g}"),
        ("DECJ", dec, "0", f"{position.north_error_deg * 3600:.3g}"),
        ("F0", f"{frequency_hz:.12g}", "1", f"{spin.error_s * frequency_hz**2:.3g}"),
        ("F1", "0"),
        ("PEPOCH", f"{spin.mjd:.6f}"),
        ("DM", f"{max(dm.value, 0):.4f}", *(("0", f"{dm.error:.3g}") if 0 < (dm.error or 0) < math.inf else ()))
        if dm
        else ("DM", "0"),
        ("EPHEM", "DE405"),
        ("UNITS", "TDB"),
    ]
    if orbit:
        values = orbit.period_s / _DAY_S, orbit.eccentricity, orbit.axis_s, orbit.omega_deg, orbit.periastron_mjd
        rows += [("BINARY", "BT"), *zip(("PB", "ECC", "A1", "OM", "T0"), map(repr, values), strict=True)]
    lines = [f"# {comment}" for comment in comments]
    lines += [f"{key:<8}{value:<18}{' '.join(rest)}".rstrip() for key, value, *rest in rows]
    return "\n".join(lines) + "\n"
