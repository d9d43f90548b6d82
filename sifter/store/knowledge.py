"""The catalogues, birdies, pointings and beam width given to a result folder. It keeps the files' content."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sifter.base.errors import SifterError
from sifter.base.text import printable
from sifter.formats.beam_width import BeamWidth, parse_beam_width
from sifter.sources.birdies import Birdie, read_birdies
from sifter.sources.catalogue import find_installed, read_catalogue
from sifter.sources.pointings import Pointing, read_pointings
from sifter.sources.pulsar import Catalogue, Pulsar, each_once
from sifter.store.documents import Damaged, read_document, write_document

KNOWLEDGE = "knowledge.json"
_VERSION = 1


@dataclass(frozen=True)
class Knowledge:
    catalogues: dict[str, list[Pulsar]]  # The keys here and in `birdies` are the paths of the files that were given.
    birdies: dict[str, list[Birdie]]
    pointings: list[Pointing]
    beam_width: BeamWidth | None
    other_names: dict[str, tuple[str, ...]]  # For example a pulsar's B name, by the name that a match gives.

    @property
    def pulsars(self) -> list[Pulsar]:
        return each_once(pulsar for pulsars in self.catalogues.values() for pulsar in pulsars)


def read_knowledge_files(
    folder: Path,
    catalogs: Sequence[Path] = (),
    birdies: Sequence[Path] = (),
    pointings: Path | None = None,
    beam_width: str | None = None,
) -> dict[str, Any]:
    """Read and check the files, without writing anything. Returns the changes for `save_knowledge`.

    The installed ATNF catalogue is added, unless the folder has one or is being given one.
    """
    changes: dict[str, Any] = {}
    catalogues = _read(folder)[0].get("catalogues", {})
    if catalogs:
        catalogues = changes["catalogues"] = {_name(path): read_catalogue(path) for path in catalogs}
    installed = None if any(is_atnf for is_atnf, *_ in catalogues.values()) else find_installed()
    if installed:
        changes["catalogues"] = {_name(installed): read_catalogue(installed)} | catalogues
    if birdies:
        changes["birdies"] = {_name(path): read_birdies(path) for path in birdies}
    if pointings:
        changes["pointings"] = read_pointings(pointings)
    if beam_width is not None:
        changes["beam_width"] = parse_beam_width(beam_width)
    return changes


def save_knowledge(folder: Path, changes: dict[str, Any]) -> None:
    """Each kind of file among the changes replaces what the folder had of that kind."""
    if changes:
        write_document(folder / KNOWLEDGE, _VERSION, _read(folder)[0] | changes, durable=True)


def load_knowledge(folder: Path) -> Knowledge:
    return _read(folder)[1]


def _read(folder: Path) -> tuple[dict[str, Any], Knowledge]:
    """The file's content as it is stored, and as it is used."""
    try:
        content = read_document(folder / KNOWLEDGE, _VERSION)
        catalogues = {name: _stored_catalogue(*stored) for name, stored in content.get("catalogues", {}).items()}
        other_names: dict[str, tuple[str, ...]] = {}
        for catalogue in catalogues.values():
            for name, other in catalogue.other_names.items():
                other_names[name] = tuple(dict.fromkeys([*other_names.get(name, ()), other]))
        return content, Knowledge(
            {name: catalogue.pulsars for name, catalogue in catalogues.items()},
            {name: [Birdie(*row) for row in rows] for name, rows in content.get("birdies", {}).items()},
            [Pointing(*row) for row in content.get("pointings", ())],
            BeamWidth(*content["beam_width"]) if "beam_width" in content else None,
            other_names,
        )
    except (Damaged, AttributeError, TypeError, ValueError):
        raise SifterError(
            f"{folder / KNOWLEDGE} is damaged, and it is the folder's only copy of its catalogues, birdies and "
            "pointings. Restore it from a backup; or else rename it, and give all those files to `sifter regroup` again"
        ) from None


def _stored_catalogue(is_atnf: bool, rows: list[list[Any]], other_names: dict[str, str] | None = None) -> Catalogue:
    """Format 1 allows a catalogue to lack its other names, and a pulsar the fields that have defaults."""
    return Catalogue(is_atnf, [Pulsar(*row) for row in rows], other_names or {})


def _name(path: Path) -> str:
    return printable(os.path.abspath(path))
