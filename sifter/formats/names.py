"""What a file's name says: whether it is a sidecar, and which beam it came from."""

import math
import os
import re

from sifter.base.errors import SifterError

SIDECAR_SUFFIXES = (".bestprof", ".png", ".polycos", ".ps")

# FAST names its files TARGET_MODE-Mnn_NNNN, and its targets include the clusters M10 to M19. So what comes before a
# mode is no beam, and M10 to M19 after an underscore are beams only if a mode comes before them.
_MODE = "(?i:tracking|drifting|snapshot)"
_FAST_BEAM = rf"(?:-M(0[1-9]|1\d)|_M(0[1-9])|{_MODE}_M(1\d))(?=[_.-])(?![_-]{_MODE})"
# The first of these that matches gives the beam. `.*` makes a pattern find the last match in the name.
_BEAM_PATTERNS = [
    re.compile(r"(?i:(?<!multi)beam)[_-]?(\d{1,4})(?!\d)"),  # LOFAR's BEAM10, and Parkes's beam_09.
    re.compile(f"^.*{_FAST_BEAM}"),  # FAST's -M01 to -M19.
    re.compile(r"\d\.(\d\d)\.fil"),  # HTRU's date-time.05.fil.
]


def is_sidecar(path: str) -> bool:
    """Whether this is something that prepfold writes beside a candidate."""
    return path.lower().endswith(SIDECAR_SUFFIXES)


def find_beam(path: str, own_pattern: re.Pattern[str] | None = None) -> float:
    """The beam's number, by the user's pattern or by the surveys' usual ones. It is NaN if the name has none."""
    name = os.path.basename(path)
    for pattern in [own_pattern] if own_pattern else _BEAM_PATTERNS:
        match = pattern.search(name)
        if match:
            number = match[match.lastindex or 0]
            return float(number) if number.isdecimal() else math.nan
    return math.nan


def compile_beam_pattern(text: str) -> re.Pattern[str]:
    """A user's pattern for `find_beam`."""
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise SifterError(f"the beam pattern '{text}' is not a regular expression: {error}") from None
    if not pattern.groups:
        raise SifterError(rf"the beam pattern '{text}' needs a group around the beam's number, as in '_B(\d+)_'")
    return pattern
