"""Recognise the units in a table's headings, and in a row of their own."""

import re
import unicodedata

_LONGEST = 40
_BRACKETED = re.compile(r"[\[(]([^\[\]()]*)[\])]")
_UNIT = re.compile(
    r"[\[(].*[\])]|[mu\N{GREEK SMALL LETTER MU}]?s|m?sec\w*|k?hz|deg\w*|°|rad|h|hours"
    r"|[+-]?[hd]+:?m+(:?s+(\.s+)?)?|[jb]\d{4}|m?jd|days|.*pc.*c[cm].*|.*cm.*pc|s ?/ ?s|s s.*1",
    re.IGNORECASE,
)
_POWER_OF_TEN = re.compile(r"[x\N{MULTIPLICATION SIGN}]? ?(10\^?|1?e)[-\N{MINUS SIGN}]\d\d.*", re.IGNORECASE)


def _normal(text: str) -> str:
    """Raised digits and the micro sign become the ordinary characters."""
    return unicodedata.normalize("NFKC", text)


def is_unit(cell: str) -> bool:
    return len(cell) <= _LONGEST and bool(_UNIT.fullmatch(_normal(cell)))


def is_power_of_ten(cell: str) -> bool:
    """Such as `1e-15` or `10^-15 s/s`, which may be a value too."""
    return len(cell) <= _LONGEST and bool(_POWER_OF_TEN.fullmatch(_normal(cell)))


def plain_unit(unit: str) -> str:
    """A unit without case, spaces or punctuation: `(10^-15 s/s)` is `1015ss`."""
    return re.sub(r"[^\w°]|_", "", _normal(unit).lower())


def split_unit(heading: str) -> tuple[str, str]:
    """`RA (J2000) [deg]` is `RA` and `J2000 deg`."""
    return _BRACKETED.sub("", heading).strip(), " ".join(_BRACKETED.findall(heading))
