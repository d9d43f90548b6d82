"""Find the pulsars among a radio survey's folded candidates.

The public interface is `read_candidate` and `sift`. They load on first use, which keeps `sifter --help` quick.
"""

import os
from typing import TYPE_CHECKING

from sifter.errors import BadCandidate, SifterError

if TYPE_CHECKING:
    from sifter.api import Candidate, Result, Sifted, read_candidate, sift

__version__ = "0.1.0"
__all__ = ["BadCandidate", "Candidate", "Result", "Sifted", "SifterError", "read_candidate", "sift"]

# Python started in a clone imports the clone. There `producers`, `consumers` and `models` lie beside this folder.
if not os.path.isdir(os.path.join(__path__[0], "producers")):
    __path__.append(os.path.dirname(__path__[0]))


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'sifter' has no attribute {name!r}")
    from sifter import api

    return getattr(api, name)
