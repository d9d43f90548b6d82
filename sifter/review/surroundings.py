"""What a result folder knows of the sky and the telescope, in the form in which a candidate is looked up in it."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sifter.formats.beam_width import BeamWidth
from sifter.sources.galaxy import Neighbours
from sifter.sources.pointings import PointingIndex
from sifter.store.knowledge import KNOWLEDGE, load_knowledge


class Surroundings(NamedTuple):
    pointings: PointingIndex
    neighbours: Neighbours
    beam_width: BeamWidth | None


def load_surroundings(folder: Path) -> Surroundings:
    """The folder's knowledge is read again only when it has changed."""
    path = folder.absolute() / KNOWLEDGE
    status = path.stat() if path.is_file() else None
    return _load(path.parent, status and (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=4)
def _load(folder: Path, stamp: object) -> Surroundings:
    knowledge = load_knowledge(folder)
    pulsars = (pulsar for pulsar in knowledge.pulsars if not pulsar.from_sheet)
    return Surroundings(PointingIndex(knowledge.pointings), Neighbours(pulsars), knowledge.beam_width)
