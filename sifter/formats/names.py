"""What a file's name says: its format and its beam."""

import math
import os
import re

from sifter.errors import SifterError

PFD_SUFFIXES = (".pfd",)
PHCX_SUFFIXES = (".phcx", ".phcx.gz")
SIDECAR_SUFFIXES = (".bestprof", ".png", ".polycos", ".ps")

# LOFAR's BEAM10 and Parkes's beam_09; FAST's -M01 to -M19; HTRU's date-time.05.fil.
BEAM_PATTERN = re.compile(r"(?i:beam)[_-]?(\d{1,4})(?!\d)|[_-]M(0[1-9]|1\d)(?=[_.-])|\d\.(\d\d)\.fil")


def is_candidate(name: str) -> bool:
    """Whether a folder search should take this file. `._*` files are macOS's metadata, whatever their suffix."""
    return name.lower().endswith(PFD_SUFFIXES + PHCX_SUFFIXES) and not name.startswith("._")


def is_sidecar(path: str) -> bool:
    """Whether this is something that prepfold writes beside a candidate."""
    return path.lower().endswith(SIDECAR_SUFFIXES)


def is_phcx(path: str) -> bool:
    return path.lower().endswith(PHCX_SUFFIXES)


def find_beam(path: str, pattern: re.Pattern[str] = BEAM_PATTERN) -> float:
    """The number in the pattern's matching group, or NaN."""
    match = pattern.search(os.path.basename(path))
    number = match[match.lastindex or 0] if match else ""
    return float(number) if number.isdecimal() else math.nan


def beam_pattern(text: str | None) -> re.Pattern[str]:
    """A user's pattern for `find_beam`, or the default."""
    if text is None:
        return BEAM_PATTERN
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise SifterError(f"the beam pattern '{text}' is not a regular expression: {error}") from None
    if not pattern.groups:
        raise SifterError(rf"the beam pattern '{text}' needs a group around the beam's number, as in '_B(\d+)_'")
    return pattern


def printable(path: str | bytes) -> str:
    """A path as valid Unicode: bytes that are not UTF-8 become `\\xNN`."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")
