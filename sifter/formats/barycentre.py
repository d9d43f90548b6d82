"""The Doppler shift of the Earth's orbit, for formats that give only a topocentric period."""

import math
from functools import lru_cache

_VALID_MJD = (15_100, 88_000)  # ERFA's ephemeris covers the years 1900 to 2100.


@lru_cache(maxsize=256)  # The folds of one beam share a time and a position.
def doppler_factor(mjd: float, ra_deg: float, dec_deg: float) -> float:
    """A barycentric period over the topocentric one; NaN if the time or the position is unknown.

    The observer is put at the Earth's centre, since few archives say where the telescope is. The Earth's rotation
    would change the factor by at most 1.6e-6.
    """
    if not (_VALID_MJD[0] < mjd < _VALID_MJD[1] and math.isfinite(ra_deg + dec_deg)):
        return math.nan
    import erfa

    _, earth = erfa.epv00(erfa.DJM0, mjd)
    towards_source = erfa.s2c(math.radians(ra_deg), math.radians(dec_deg))
    return 1 + float(earth["v"] @ towards_source / erfa.DC)  # Both speeds are in astronomical units a day.
