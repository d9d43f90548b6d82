"""Positions on the sky, J2000."""

import math

import numpy as np

from sifter.base.arrays import Bools, Floats
from sifter.formats.beam_width import BeamWidth

_OBLIQUITY = math.radians(23.4392794)
_DIGITS = 12 + 34 / 60 + 56.789 / 3600  # 12:34:56.789, which some back ends write when they have no position.
_DIGITS_RA_DEG, _DIGITS_DEC_DEG = 0.005, 0.0005  # They may round it to whole seconds of time or of arc.
_USUAL_BEAM = BeamWidth(0.24, 1400.0)  # That of a 64 m dish. Headers do not give the beam's size.
_USUAL_BAND_MHZ = (100, 5000)  # Outside this band, that beam is taken as it is at the band's edge.


def unit_vectors(ra_deg: Floats, dec_deg: Floats) -> Floats:
    """(positions, 3)"""
    ra, dec = np.radians(ra_deg), np.radians(dec_deg)
    return np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], axis=-1)


def separation_deg(first: Floats, second: Floats) -> Floats:
    """Between unit vectors; NaN if either is unknown."""
    step = first - second
    degrees: Floats = np.degrees(2 * np.arcsin(np.minimum(np.sqrt(np.einsum("...i,...i", step, step)) / 2, 1)))
    return degrees


def is_placeholder(ra_deg: Floats, dec_deg: Floats) -> Bools:
    """Whether a header's position is missing, impossible, zero or 12:34:56.789."""
    digits = (abs(ra_deg - 15 * _DIGITS) < _DIGITS_RA_DEG) & (abs(abs(dec_deg) - _DIGITS) < _DIGITS_DEC_DEG)
    unknown: Bools = ~((abs(ra_deg) <= 360) & (abs(dec_deg) <= 90)) | ((ra_deg == 0) & (dec_deg == 0)) | digits
    return unknown


def beam_width_deg(beam: BeamWidth | None, centre_mhz: Floats) -> Floats:
    """The beam's full width at half maximum at each frequency. Without `beam` it is a guess, which sets a scale."""
    if beam is None:
        beam, centre_mhz = _USUAL_BEAM, np.clip(centre_mhz, *_USUAL_BAND_MHZ)
    if beam.at_mhz is None:
        return np.full(np.shape(centre_mhz), beam.width_deg)
    return beam.width_deg * beam.at_mhz / np.where(centre_mhz > 0, centre_mhz, beam.at_mhz)


def from_ecliptic(longitude_deg: float, latitude_deg: float) -> tuple[float, float]:
    longitude, latitude = math.radians(longitude_deg), math.radians(latitude_deg)
    x, y, z = math.cos(latitude) * math.cos(longitude), math.cos(latitude) * math.sin(longitude), math.sin(latitude)
    y, z = y * math.cos(_OBLIQUITY) - z * math.sin(_OBLIQUITY), y * math.sin(_OBLIQUITY) + z * math.cos(_OBLIQUITY)
    return math.degrees(math.atan2(y, x)) % 360, math.degrees(math.atan2(z, math.hypot(x, y)))


def to_galactic(ra_deg: float, dec_deg: float) -> tuple[float, float]:
    """Longitude and latitude, in degrees."""
    import erfa

    longitude, latitude = erfa.icrs2g(math.radians(ra_deg), math.radians(dec_deg))
    return math.degrees(longitude), math.degrees(latitude)


def from_galactic(longitude_deg: float, latitude_deg: float) -> tuple[float, float]:
    import erfa

    ra, dec = erfa.g2icrs(math.radians(longitude_deg), math.radians(latitude_deg))
    return math.degrees(ra), math.degrees(dec)


def format_position(ra_deg: float, dec_deg: float, decimals: int = 0) -> str:
    """`18:48:23.6 -01:23:58`. The seconds of arc have so many decimals, and the seconds of time one more."""
    ra_ticks = round(ra_deg * 2400 * 10**decimals) % (864_000 * 10**decimals)
    dec_ticks = round(abs(dec_deg) * 3600 * 10**decimals)
    return f"{_sexagesimal(ra_ticks, decimals + 1)} {'-' if dec_deg < 0 else '+'}{_sexagesimal(dec_ticks, decimals)}"


def _sexagesimal(ticks: int, decimals: int) -> str:
    """A tick is one in the last decimal of the seconds."""
    seconds, fraction = divmod(ticks, 10**decimals)
    whole = f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"
    return f"{whole}.{fraction:0{decimals}d}" if decimals else whole
