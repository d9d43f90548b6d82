"""Read the width of the telescope's beam from text, such as `0.24` or `14arcmin@1400MHz`."""

import re
from typing import NamedTuple

from sifter.base.errors import SifterError

_DEGREES = {"deg": 1.0, "d": 1.0, "°": 1.0, "arcmin": 1 / 60, "'": 1 / 60, "arcsec": 1 / 3600, '"': 1 / 3600}
_MEGAHERTZ = {"mhz": 1.0, "ghz": 1000.0}
_NUMBER = r"\d+\.?\d*|\.\d+"
_FORM = re.compile(rf"({_NUMBER})({'|'.join(_DEGREES)})?(?:@({_NUMBER})({'|'.join(_MEGAHERTZ)})?)?", re.ASCII)
_NARROWEST_DEG, _WIDEST_DEG = 1e-5, 90
_LOWEST_MHZ, _HIGHEST_MHZ = 10, 1e6


class BeamWidth(NamedTuple):
    """The full width at half maximum."""

    width_deg: float
    at_mhz: float | None  # The width scales with wavelength from here. None means that it holds at every frequency.


def parse_beam_width(text: str) -> BeamWidth:
    """A width without a unit is in degrees, and a frequency without one is in MHz."""
    match = _FORM.fullmatch(text.lower().replace(" ", ""))
    if not match:
        raise SifterError(f"the beam width {text[:40]!r} must be like 0.24, 14arcmin or 14arcmin@1400MHz")
    width, unit, frequency, frequency_unit = match.groups()
    width_deg = float(width) * _DEGREES[unit or "deg"]
    at_mhz = float(frequency) * _MEGAHERTZ[frequency_unit or "mhz"] if frequency else None
    if not _NARROWEST_DEG <= width_deg <= _WIDEST_DEG:
        raise SifterError(f"a beam cannot be {width_deg:g} degrees wide: give a unit, as in 14arcmin or 30arcsec")
    if at_mhz is not None and not _LOWEST_MHZ <= at_mhz <= _HIGHEST_MHZ:
        raise SifterError(f"the beam width cannot be for {at_mhz:g} MHz: give a unit, as in 14arcmin@1.4GHz")
    return BeamWidth(width_deg, at_mhz)
