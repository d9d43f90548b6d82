"""Which night an observation belongs to.

A night runs from one local noon to the next, and goes by the date of its evening. At a telescope that is not listed
here, noon is Greenwich's.
"""

import math
from datetime import date, timedelta

_MJD_0 = date(1858, 11, 17)
_LAST_MJD = (date.max - _MJD_0).days
# Degrees east, by the names that headers give, in lower case.
_LONGITUDES_DEG = {
    **dict.fromkeys(("arecibo", "ao"), -66.8),
    "ata": -121.5,
    "chime": -119.6,
    **dict.fromkeys(("effelsberg", "eff"), 6.9),
    "fast": 106.9,
    **dict.fromkeys(("gbt", "green bank", "gb43m", "gb 140ft", "nrao20"), -79.8),
    **dict.fromkeys(("gmrt", "ugmrt"), 74.1),
    **dict.fromkeys(("iar", "iar1", "iar2"), -58.1),
    **dict.fromkeys(("jodrell", "lovell"), -2.3),
    "lofar": 6.9,
    **dict.fromkeys(("lwa", "lwa1", "vla"), -107.6),
    **dict.fromkeys(("meerkat", "kat-7"), 21.4),
    **dict.fromkeys(("molonglo", "most"), 149.4),
    "mwa": 116.7,
    "nancay": 2.2,
    "nanshan": 87.2,
    **dict.fromkeys(("parkes", "pks", "murriyang"), 148.3),
    "srt": 9.2,
    "tianma": 121.1,
    "wsrt": 6.6,
}


def noon_offset(telescope: str) -> float:
    """The night whose evening has the whole MJD n begins at the MJD n plus this."""
    return 0.5 - _LONGITUDES_DEG.get(telescope.strip().lower(), 0.0) / 360


def night_number(mjd: float | None, telescope: str) -> int:
    """The whole MJD of the night's evening, or 0 if the time is unknown."""
    if mjd is None or not 2 < mjd < _LAST_MJD:
        return 0
    return math.floor(mjd - noon_offset(telescope))


def format_night(number: int) -> str | None:
    return (_MJD_0 + timedelta(number)).isoformat() if number else None


def night_of(mjd: float | None, telescope: str) -> str | None:
    """The night as YYYY-MM-DD, or None if the time is unknown."""
    return format_night(night_number(mjd, telescope))
