"""The table of the formats that hold folds. A new format needs a module that parses it, and a row here."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from sifter.base.errors import BadCandidate
from sifter.base.text import shell_name
from sifter.formats import fits, pfd, prepfold, psrfits
from sifter.formats.fold import MAX_PHCX_BYTES, Fold
from sifter.formats.psrfits import UNFINISHED


class Format(NamedTuple):
    suffixes: tuple[str, ...]  # These are in lower case.
    max_bytes: int
    parse: Callable[[memoryview], Fold]  # It takes the whole file, and raises `BadCandidate`.
    # The next two take a file's first `HEAD_BYTES` and its size. This says whether they are surely of this format.
    recognises: Callable[[memoryview, int], bool]
    # This may refuse a large file before the rest is read.
    check_head: Callable[[memoryview, int], object] | None = None


def _parse_pfd(data: memoryview) -> Fold:
    parsed = pfd.parse(data)
    # prepfold ends a file with the last profile's statistics, which count its bins. Other writers may leave all out.
    if not parsed.stats[-1, -1].any() and (parsed.stats.any() or parsed.cube[-1, -1, -1] == 0):
        raise BadCandidate(UNFINISHED)
    return prepfold.align(parsed)


def _parse_phcx(data: memoryview) -> Fold:
    from sifter.formats import phcx  # Most runs have no use for its XML and gzip libraries.

    return phcx.parse(bytes(data))


def _is_pfd(head: memoryview, size: int) -> bool:
    try:
        pfd.find_layout(head, size)
    except BadCandidate:
        return False
    return True


def _is_phcx(head: memoryview, size: int) -> bool:
    return bool(_PHCX_START.match(head))


def _is_fits(head: memoryview, size: int) -> bool:
    return head[: len(fits.MAGIC)] == fits.MAGIC


_PHCX_START = re.compile(rb"(?:<\?xml[^>]{0,200}>\s{0,200})?<phcf")
_TIMER_START = re.compile(rb" \0{31}.{56}\d\d-\d\d-\d{4}", re.DOTALL)  # The format has no magic number but this.

HEAD_BYTES = max(pfd.HEADER_BYTES, fits.MAX_HEADER_BYTES)
PSRFITS = Format((".ar", ".sf", ".rf", ".fits"), psrfits.MAX_BYTES, psrfits.parse, _is_fits, psrfits.check_head)
PHCX = Format((".phcx", ".phcx.gz"), MAX_PHCX_BYTES, _parse_phcx, _is_phcx)
PFD = Format((".pfd",), pfd.MAX_BYTES, _parse_pfd, _is_pfd, pfd.find_layout)
FORMATS = (PSRFITS, PHCX, PFD)
SUFFIXES = tuple(suffix for kind in reversed(FORMATS) for suffix in kind.suffixes)


def format_of(path: str, head: memoryview, size: int) -> Format:
    """The content decides. If it is of no format, the name chooses the parser that will say what is wrong with it."""
    if _TIMER_START.match(head):
        suffix = "rf" if path.lower().endswith(".fits") else "fits"  # pam must not write over the original.
        command = f"pam -a PSRFITS -e {suffix} {shell_name(os.path.basename(path))}"
        raise BadCandidate(f"a Timer archive, not PSRFITS: convert it with `{command}`")
    named = format_by_name(path)
    for kind in FORMATS:
        # A `.pfd` is slow to recognise and comes last, so one that is named as such is spared the test.
        if kind is named is PFD or kind.recognises(head, size):
            return kind
    return named


def format_by_name(path: str) -> Format:
    """A file with none of the suffixes is taken for a `.pfd`."""
    name = path.lower()
    return next((kind for kind in FORMATS if name.endswith(kind.suffixes)), PFD)


def is_candidate(name: str) -> bool:
    """Whether a folder search should take this file. `._*` files are macOS's metadata, whatever their suffix."""
    return name.lower().endswith(SUFFIXES) and not name.startswith("._")
