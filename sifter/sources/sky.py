"""Positions on the sky, J2000."""

import math

import numpy as np

from sifter.base.arrays import Bools, Floats
from sifter.formats.beam_width import BeamWidth
from sifter.formats.delimited import Row, Table, is_blank, is_number
from sifter.formats.positions import check_position, parse_position

_OBLIQUITY = math.radians(23.4392794)
_DIGITS = 12 + 34 / 60 + 56.789 / 3600  # 12:34:56.789, which some back ends write when they have no position.
_DIGITS_RA_DEG, _DIGITS_DEC_DEG = 0.005, 0.0005  # They may round it to whole seconds of time or of arc.
_USUAL_BEAM = BeamWidth(0.24, 1400.0)  # That of a 64 m dish. Headers do not give the beam's size.
_USUAL_BAND_MHZ = (100, 5000)  # Outside this band, that beam is taken as it is at the band's edge.

POSITION_COLUMNS = {
    "ra": ("raj", "raj2000", "rahms", "rightascension"),
    "dec": ("decj", "decj2000", "dej2000", "decdms", "declination"),
    "ra_deg": ("rajd", "radegrees", "rajdeg"),
    "dec_deg": ("decjd", "decdegrees", "decjdeg"),
}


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


def read_positions(table: Table) -> list[tuple[float, float, float]]:
    """As `parse_position`, for each row of a table with POSITION_COLUMNS; NaN for a row that gives none."""
    columns = ("ra_deg" if "ra_deg" in table.columns else "ra", "dec_deg" if "dec_deg" in table.columns else "dec")
    plain_numbers = (table.number(row, "ra") for row in table.rows if is_number(table.text(row, "ra")))
    in_degrees = columns[0] == "ra_deg" or any(ra > 24 for ra in plain_numbers)
    positions = []
    for row in table.rows:
        try:
            positions.append(_read_position(table, row, columns, in_degrees))
        except ValueError as error:
            raise table.fault(row, str(error)) from None
    return positions


def _read_position(table: Table, row: Row, columns: tuple[str, str], in_degrees: bool) -> tuple[float, float, float]:
    ra, dec = (table.text(row, column) for column in columns)
    if is_blank(ra) and is_blank(dec):
        return math.nan, math.nan, 0.0
    if is_number(ra) != is_number(dec) and (is_number(ra) or not dec.lstrip("+-").isdecimal()):
        raise ValueError(f"{ra[:40]!r}, {dec[:40]!r} is not a position: give both in degrees, or both like 12:34:56")
    if not is_number(ra):
        return parse_position(ra, dec)
    if not in_degrees:
        raise ValueError(f"ra {ra} may be hours or degrees: write hh:mm:ss, or name the column ra_deg")
    ra_deg, dec_deg = (table.number(row, column) for column in columns)
    check_position(ra_deg, dec_deg)
    return ra_deg, dec_deg, 0.0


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
