"""Read positions on the sky from text, such as `18:48:23.6 -01:23:58`."""

import math
import re

_SEXAGESIMAL = re.compile(
    r"([+-]?)(\d+)(?:[:hd°\s]\s*(\d+(?:\.\d*)?)(?:[:m'\s]\s*(\d+(?:\.\d*)?))?)?[ms'\"]?", re.ASCII
)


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
