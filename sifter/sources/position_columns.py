"""Read the positions in a user's table, in whichever frame and units its headings give."""

import math

from sifter.base.errors import SifterError
from sifter.formats.delimited import Row, Table, is_blank, is_number, to_number
from sifter.formats.positions import check_position, parse_position, sky_error_deg
from sifter.formats.quoted import Quoted, split_error
from sifter.sources import sky

Position = tuple[float, float, float]  # Right ascension, declination and how far off they may be, in degrees.
NOWHERE: Position = math.nan, math.nan, 0.0

POSITION_COLUMNS = {
    "ra": ("raj", "raj2000", "ra2000", "rahms", "rightascension"),
    "dec": ("decj", "decj2000", "dec2000", "dej2000", "decl", "decdms", "declination"),
    "ra_deg": ("rajd", "radegrees", "rajdeg"),
    "dec_deg": ("decjd", "decdegrees", "decjdeg", "dedeg"),
    "gl": ("gldeg", "glon", "glondeg", "ldeg", "galacticlongitude"),
    "gb": ("gbdeg", "glat", "glatdeg", "bdeg", "galacticlatitude"),
}
_DEGREES = dict.fromkeys(("deg", "degree", "degrees", "°", "d", "degj2000", "j2000deg"), 1.0)
_HOURS = dict.fromkeys(("h", "hr", "hour", "hours"), 15.0)
_RADIANS = dict.fromkeys(("rad", "radians"), math.degrees(1))
# These units do not say what a plain number would mean.
_OF_RA = dict.fromkeys(("", "j2000", "hms", "hm", "hhmm", "hhmmss", "hhmmsss", "hhmmssss", "hmsj2000"), math.nan)
_OF_DEC = dict.fromkeys(("", "j2000", "dms", "dm", "ddmm", "ddmmss", "ddmmsss", "ddmmssss", "dmsj2000"), 1.0)
_UNITS = {
    "ra": _DEGREES | _HOURS | _RADIANS | _OF_RA,
    "dec": _DEGREES | _RADIANS | _OF_DEC,
    **dict.fromkeys(("ra_deg", "dec_deg", "gl", "gb"), _DEGREES | {"": 1.0, "j2000": 1.0}),
}


def read_positions(table: Table) -> list[Position]:
    """The J2000 position in each row of a table with POSITION_COLUMNS; NOWHERE for a row that gives none."""
    columns = ("ra_deg" if "ra_deg" in table.columns else "ra", "dec_deg" if "dec_deg" in table.columns else "dec")
    if not table.columns.keys() >= set(columns):
        if table.columns.keys() >= {"gl", "gb"}:
            columns = "gl", "gb"
        elif table.columns.keys() & set(columns):
            raise SifterError(f"{table.name} has only one of the columns ra and dec: check their headings")
    longitude_unit_deg, latitude_unit_deg = (table.scale(column, _UNITS[column]) for column in columns)
    if math.isnan(longitude_unit_deg):
        cells = (_angle(table, row, "ra").text for row in table.rows)
        if any(is_number(cell) and to_number(cell) > 24 for cell in cells):
            longitude_unit_deg = 1.0
    positions = []
    for row in table.rows:
        try:
            positions.append(_read_position(table, row, columns, (longitude_unit_deg, latitude_unit_deg)))
        except ValueError as error:
            raise table.fault(row, str(error)) from None
    return positions


def _angle(table: Table, row: Row, column: str) -> Quoted:
    return split_error(table.text(row, column))


def _read_position(table: Table, row: Row, columns: tuple[str, str], units_deg: tuple[float, float]) -> Position:
    ra, dec = (_angle(table, row, column) for column in columns)
    if is_blank(ra.text) and is_blank(dec.text):
        return NOWHERE
    if all(angle.text.endswith("°") and is_number(angle.text[:-1]) for angle in (ra, dec)):
        ra, dec, units_deg = ra._replace(text=ra.text[:-1]), dec._replace(text=dec.text[:-1]), (1, 1)
    is_whole = dec.text.lstrip("+-\N{MINUS SIGN}").isdecimal()
    if is_number(ra.text) != is_number(dec.text) and (is_number(ra.text) or not is_whole):
        given = f"{ra.text[:40]!r}, {dec.text[:40]!r}"
        raise ValueError(f"{given} is not a position: give both in degrees, or both like 12:34:56")
    if not is_number(ra.text) and columns[0] != "gl":
        return sexagesimal_position(ra, dec)
    if math.isnan(units_deg[0]):
        raise ValueError(f"ra {ra.text} may be hours or degrees: write hh:mm:ss, or name the column ra_deg")
    longitude_deg = units_deg[0] * table.number(row, columns[0], ra.text)
    latitude_deg = units_deg[1] * table.number(row, columns[1], dec.text)
    if columns[0] == "gl":
        longitude_deg %= 360
    check_position(longitude_deg, latitude_deg)
    error_deg = sky_error_deg(units_deg[0] * ra.margin, units_deg[1] * dec.margin, latitude_deg)
    if columns[0] == "gl":
        return *sky.from_galactic(longitude_deg, latitude_deg), error_deg
    return longitude_deg, latitude_deg, error_deg


def sexagesimal_position(ra: Quoted, dec: Quoted) -> Position:
    """Such a position is often cut short and not rounded, so it may be off by a whole last field. Raises ValueError."""
    return parse_position(ra.text, dec.text, (max(ra.margin, 1), max(dec.margin, 1)))
