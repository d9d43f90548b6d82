"""Find the pulsars among a radio survey's folded candidates.

The public interface is `open`, `read_candidate` and `sift`. They load on first use, to keep `sifter --help` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sifter.base.errors import BadCandidate, SifterError

if TYPE_CHECKING:
    from sifter.api.folder import Folder
    from sifter.api.folder import open as open
    from sifter.api.reading import Candidate, read_candidate
    from sifter.api.sifting import Sifted, sift
    from sifter.api.table import Table
    from sifter.store.results import Result

__version__ = "0.1.0"
# `open` is left out, so that `from sifter import *` does not hide the built-in function.
__all__ = ["BadCandidate", "Candidate", "Folder", "Result", "Sifted", "SifterError", "Table", "read_candidate", "sift"]

_MODULES = {
    "Folder": "sifter.api.folder",
    "open": "sifter.api.folder",
    "Table": "sifter.api.table",
    "Candidate": "sifter.api.reading",
    "read_candidate": "sifter.api.reading",
    "Sifted": "sifter.api.sifting",
    "sift": "sifter.api.sifting",
    "Result": "sifter.store.results",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'sifter' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
