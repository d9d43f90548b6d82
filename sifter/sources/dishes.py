"""A first guess at a beam's width from its telescope's name, for a folder that was not given the width."""

import numpy as np

from sifter.sources import sky

_USUAL_DIAMETER_M = 64.0  # This is the dish that `sky.beam_width_deg` assumes.
# The diameters that are used, by the names that headers give, in lower case. The GMRT's is that of its widest beam.
_DIAMETERS_M = {
    **dict.fromkeys(("arecibo", "ao"), 225.0),
    **dict.fromkeys(("effelsberg", "eff", "gbt"), 100.0),
    "fast": 300.0,
    **dict.fromkeys(("gb43m", "gb 140ft"), 43.0),
    **dict.fromkeys(("gmrt", "ugmrt"), 45.0),
    **dict.fromkeys(("iar", "iar1", "iar2"), 30.0),
    "nanshan": 25.0,
    "nrao20": 20.0,
}


def guess_width_deg(telescope: str, centre_mhz: float) -> float:
    """The full width at half maximum."""
    diameter_m = _DIAMETERS_M.get(telescope.strip().lower(), _USUAL_DIAMETER_M)
    return float(sky.beam_width_deg(None, np.array(centre_mhz))) * _USUAL_DIAMETER_M / diameter_m
