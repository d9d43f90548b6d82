"""What a file's name says: whether it is a sidecar, what kind of file it is, and which beam it came from."""

import math
import os
import re
from collections import Counter

from sifter.base.errors import SifterError

SIDECAR_SUFFIXES = (".bestprof", ".cands", ".png", ".polycos", ".ps")
_MOST_SUFFIXES = 12  # A summary names so many.
_PACKED_SUFFIXES = (".bz2", ".gz", ".xz", ".zst")
_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{0,11}")  # What follows the point in `beam_DM12.50_ACCEL_0` is no suffix.

# FAST names its files TARGET_MODE-Mnn_NNNN, and its targets include the clusters M10 to M19. So what comes before a
# mode is no beam, and M10 to M19 after an underscore are beams only if a mode comes before them.
_MODE = "(?i:tracking|drifting|snapshot)"
_FAST_BEAM = rf"(?:-M(0[1-9]|1\d)|_M(0[1-9])|{_MODE}_M(1\d))(?=[_.-])(?![_-]{_MODE})"
# The first of these that matches gives the beam. `.*` makes a pattern find the last match in the name.
_BEAM_PATTERNS = [
    re.compile(r"^.*[ci]fbf(\d{5})(?!\d)"),  # PulsarX's coherent and incoherent beams.
    re.compile(r"(?i:(?<!multi)beam)[_-]?(\d{1,4})(?!\d)"),  # LOFAR's BEAM10, and Parkes's beam_09.
    re.compile(f"^.*{_FAST_BEAM}"),  # FAST's -M01 to -M19.
    re.compile(r"\d\.(\d\d)\.fil"),  # HTRU's date-time.05.fil.
]


def is_sidecar(path: str) -> bool:
    """Whether this is something that prepfold or PulsarX writes beside a candidate."""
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


def suffix_passed_over(name: str) -> str | None:
    """The suffix under which to count a file that is no candidate; None for a sidecar or a hidden file."""
    if is_sidecar(name) or name.startswith("."):
        return None
    stem, suffix = os.path.splitext(name.lower())
    if suffix in _PACKED_SUFFIXES and _SUFFIX.fullmatch(os.path.splitext(stem)[1]):
        return os.path.splitext(stem)[1] + suffix
    return suffix if _SUFFIX.fullmatch(suffix) else ""


def describe_passed_over(counts: Counter[str]) -> str:
    """Such as `1,204 .ar.gz, 3 without a suffix`, the commonest first."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    named = [f"{count:,} {suffix or 'without a suffix'}" for suffix, count in ranked[:_MOST_SUFFIXES]]
    others = sum(count for _, count in ranked[_MOST_SUFFIXES:])
    return ", ".join([*named, f"{others:,} others"] if others else named)
