"""What the Earth's orbit does to a period and to a time."""

import math
from functools import lru_cache

_VALID_MJD = (15_100, 88_000)  # ERFA's ephemeris covers the years 1900 to 2100.
_TDB_MINUS_UTC_S = 69.184  # This has held since 2017. It was 5 s less in 2000.


@lru_cache(maxsize=256)  # The folds of one beam share a time and a position.
def doppler_factor(mjd: float, ra_deg: float, dec_deg: float) -> float:
    """A barycentric period over the topocentric one; NaN if the time or the position is unknown.

    The observer is put at the Earth's centre, since few archives say where the telescope is. The Earth's rotation
    would change the factor by at most 1.6e-6.
    """
    return 1 + _towards_source("v", mjd, ra_deg, dec_deg)


def barycentric_mjd(mjd: float, ra_deg: float, dec_deg: float) -> float:
    """When a pulse that came at this UTC passes the barycentre, in TDB, to within seconds; NaN as above."""
    return mjd + _TDB_MINUS_UTC_S / 86400 + _towards_source("p", mjd, ra_deg, dec_deg)


def _towards_source(vector: str, mjd: float, ra_deg: float, dec_deg: float) -> float:
    """That part of the Earth's velocity ("v") as a share of light's, or of its position ("p") in light-days."""
    if not (_VALID_MJD[0] < mjd < _VALID_MJD[1] and math.isfinite(ra_deg + dec_deg)):
        return math.nan
    import erfa

    _, earth = erfa.epv00(erfa.DJM0, mjd)
    direction = erfa.s2c(math.radians(ra_deg), math.radians(dec_deg))
    return float(earth[vector] @ direction / erfa.DC)  # ERFA's units are the astronomical unit and the day.
