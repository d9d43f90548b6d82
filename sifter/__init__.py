"""Find the pulsars among a radio survey's folded candidates.

The public interface is `read_candidate` and `sift`. They load on first use, which keeps `sifter --help` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sifter.base.errors import BadCandidate, SifterError

if TYPE_CHECKING:
    from sifter.api.reading import Candidate, read_candidate
    from sifter.api.sifting import Sifted, sift
    from sifter.store.results import Result

__version__ = "0.1.0"
__all__ = ["BadCandidate", "Candidate", "Result", "Sifted", "SifterError", "read_candidate", "sift"]

_MODULES = {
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
