"""Positions on the sky, J2000."""

import math
import re

import numpy as np

from sifter.base.arrays import Bools, Floats
from sifter.formats.delimited import Row, Table, is_blank, is_number

_OBLIQUITY = math.radians(23.4392794)
_SEXAGESIMAL = re.compile(
    r"([+-]?)(\d+)(?:[:hd°\s]\s*(\d+(?:\.\d*)?)(?:[:m'\s]\s*(\d+(?:\.\d*)?))?)?[ms'\"]?", re.ASCII
)
_DIGITS = 12 + 34 / 60 + 56.789 / 3600  # 12:34:56.789, which some back ends write when they have no position.
_DIGITS_RA_DEG, _DIGITS_DEC_DEG = 0.005, 0.0005  # They may round it to whole seconds of time or of arc.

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


def from_ecliptic(longitude_deg: float, latitude_deg: float) -> tuple[float, float]:
    longitude, latitude = math.radians(longitude_deg), math.radians(latitude_deg)
    x, y, z = math.cos(latitude) * math.cos(longitude), math.cos(latitude) * math.sin(longitude), math.sin(latitude)
    y, z = y * math.cos(_OBLIQUITY) - z * math.sin(_OBLIQUITY), y * math.sin(_OBLIQUITY) + z * math.cos(_OBLIQUITY)
    return math.degrees(math.atan2(y, x)) % 360, math.degrees(math.atan2(z, math.hypot(x, y)))


def parse_sexagesimal(text: str) -> tuple[float, float]:
    """The value of `12:34:56.7`, `12:34` or `12`, and the size of its last field. Raises ValueError."""
    match = _SEXAGESIMAL.fullmatch(text.replace("\N{MINUS SIGN}", "-").replace(",", ".").rstrip(":"))
    fields = [float(part) for part in match.groups()[1:] if part] if match else []
    if not match or max(fields[1:], default=0) > 60:
        raise ValueError(f"{text[:40]!r} is not a position such as 12:34:56.7")
    value = sum(part / 60**place for place, part in enumerate(fields))
    return -value if match[1] == "-" else value, 60.0 ** (1 - len(fields))


def parse_position(ra: str, dec: str) -> tuple[float, float, float]:
    """Right ascension, declination and how far off their digits may leave them, in degrees. Raises ValueError."""
    (hours, ra_step), (dec_deg, dec_step) = parse_sexagesimal(ra), parse_sexagesimal(dec)
    check_position(15 * hours, dec_deg)
    return 15 * hours, dec_deg, math.hypot(15 * ra_step * math.cos(math.radians(dec_deg)), dec_step)


def check_position(ra_deg: float, dec_deg: float) -> None:
    if not (0 <= ra_deg <= 360 and abs(dec_deg) <= 90):
        raise ValueError(f"right ascension {ra_deg:g} deg, declination {dec_deg:g} deg is not on the sky")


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


def format_position(ra_deg: float, dec_deg: float) -> str:
    """`18:48:23.6 -01:23:58`"""
    ra_minutes, tenths = divmod(round(ra_deg * 2400) % 864_000, 600)
    dec_minutes, seconds = divmod(round(abs(dec_deg) * 3600), 60)
    return (
        f"{ra_minutes // 60:02d}:{ra_minutes % 60:02d}:{tenths / 10:04.1f} "
        f"{'-' if dec_deg < 0 else '+'}{dec_minutes // 60:02d}:{dec_minutes % 60:02d}:{seconds:02d}"
    )
