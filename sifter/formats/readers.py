"""The table of the formats that hold folds. A new format needs a module that parses it, and a row here."""

from collections.abc import Callable
from typing import NamedTuple

from sifter.formats import pfd, prepfold
from sifter.formats.fold import MAX_PHCX_BYTES, Fold


class Format(NamedTuple):
    suffixes: tuple[str, ...]  # These are in lower case.
    max_bytes: int
    parse: Callable[[memoryview], Fold]  # It takes the whole file, and raises `BadCandidate`.
    # This may refuse a large file from its first `HEAD_BYTES` and its size, before the rest is read.
    check_head: Callable[[memoryview, int], object] | None = None


def _parse_pfd(data: memoryview) -> Fold:
    return prepfold.align(pfd.parse(data))


def _parse_phcx(data: memoryview) -> Fold:
    from sifter.formats import phcx  # Most runs have no use for its XML and gzip libraries.

    return phcx.parse(bytes(data))


HEAD_BYTES = pfd.HEADER_BYTES
PFD = Format((".pfd",), pfd.MAX_BYTES, _parse_pfd, pfd.find_layout)
PHCX = Format((".phcx", ".phcx.gz"), MAX_PHCX_BYTES, _parse_phcx)
FORMATS = (PFD, PHCX)
_SUFFIXES = tuple(suffix for kind in FORMATS for suffix in kind.suffixes)


def format_of(path: str) -> Format:
    """A file with none of the suffixes is taken for a `.pfd`, whose parser says what else it may be."""
    name = path.lower()
    for kind in FORMATS:
        if name.endswith(kind.suffixes):
            return kind
    return PFD


def is_candidate(name: str) -> bool:
    """Whether a folder search should take this file. `._*` files are macOS's metadata, whatever their suffix."""
    return name.lower().endswith(_SUFFIXES) and not name.startswith("._")
