"""Read positions on the sky from text, such as `18:48:23.6 -01:23:58`."""

import math
import re

_SEXAGESIMAL = re.compile(
    r"([+-]?)(\d+)(?:[:hd°\s]\s*(\d+(?:\.\d*)?)(?:[:m'\s]\s*(\d+(?:\.\d*)?))?)?[hd°ms'\"]?", re.ASCII
)
# Papers and word processors have their own minus signs, primes and raised letters.
_PLAIN_SIGNS = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{PRIME}\N{RIGHT SINGLE QUOTATION MARK}\N{DOUBLE PRIME}\N{RIGHT DOUBLE QUOTATION MARK}"
    "\N{MASCULINE ORDINAL INDICATOR}\N{MODIFIER LETTER SMALL H}\N{MODIFIER LETTER SMALL M}\N{MODIFIER LETTER SMALL S}"
    "\N{NO-BREAK SPACE},",
    "--''\"\"°hms .",
)


def _plain(text: str) -> str:
    return text.translate(_PLAIN_SIGNS).lower().replace("''", '"').rstrip(":")


def parse_sexagesimal(text: str) -> tuple[float, float]:
    """The value of `12:34:56.7`, `12:34` or `12`, and the size of its last field. Raises ValueError."""
    match = _SEXAGESIMAL.fullmatch(_plain(text))
    fields = [float(part) for part in match.groups()[1:] if part] if match else []
    if not match or max(fields[1:], default=0) > 60:
        raise ValueError(f"{text[:40]!r} is not a position such as 12:34:56.7")
    value = sum(part / 60**place for place, part in enumerate(fields))
    return -value if match[1] == "-" else value, 60.0 ** (1 - len(fields))


def parse_position(ra: str, dec: str, margins: tuple[float, float] = (1, 1)) -> tuple[float, float, float]:
    """Right ascension, declination and how far off they may be, in degrees. Raises ValueError.

    `margins` say how far off each may be, in the unit of its last field. A right ascension is in hours, unless it has
    the sign of degrees.
    """
    (ra_value, ra_step), (dec_deg, dec_step) = parse_sexagesimal(ra), parse_sexagesimal(dec)
    ra_unit_deg = 1 if "°" in _plain(ra) or "d" in _plain(ra) else 15
    ra_deg = ra_unit_deg * ra_value
    check_position(ra_deg, dec_deg)
    return ra_deg, dec_deg, sky_error_deg(ra_unit_deg * ra_step * margins[0], dec_step * margins[1], dec_deg)


def sky_error_deg(longitude_error_deg: float, latitude_error_deg: float, latitude_deg: float) -> float:
    """The errors of two coordinates as one angle on the sky."""
    return min(math.hypot(longitude_error_deg * math.cos(math.radians(latitude_deg)), latitude_error_deg), 180)


def check_position(ra_deg: float, dec_deg: float) -> None:
    if not (0 <= ra_deg <= 360 and abs(dec_deg) <= 90):
        raise ValueError(f"right ascension {ra_deg:g} deg, declination {dec_deg:g} deg is not on the sky")
