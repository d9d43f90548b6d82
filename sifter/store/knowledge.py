"""The catalogues, birdies and pointings given to a result folder. It keeps their content, not just their paths."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from sifter.formats.names import printable
from sifter.sources.birdies import Birdie, read_birdies
from sifter.sources.catalogue import Pulsar, find_installed, read_catalogue
from sifter.sources.pointings import Pointing, read_pointings
from sifter.store.database import sole_writer
from sifter.store.documents import read_document, write_document

KNOWLEDGE = "knowledge.json"
_VERSION = 1


class Knowledge(NamedTuple):
    catalogues: dict[str, list[Pulsar]]  # By file.
    birdies: dict[str, list[Birdie]]
    pointings: list[Pointing]


def remember(
    folder: Path,
    catalogs: Sequence[Path] = (),
    birdies: Sequence[Path] = (),
    pointings: Path | None = None,
    *,
    for_run: bool = False,
) -> None:
    """Check the files and keep them for `folder`. Each kind that is given replaces what it had of that kind.

    The installed ATNF catalogue is added, unless the folder has one. `for_run` is for a caller that will next take
    the folder as its sole writer: if another run has it, this raises and changes nothing.
    """
    before = read_document(folder / KNOWLEDGE, _VERSION)
    content: dict[str, Any] = {}
    if catalogs:
        content["catalogues"] = {_name(path): read_catalogue(path) for path in catalogs}
    catalogues = content.get("catalogues", before.get("catalogues", {}))
    if not any(is_atnf for is_atnf, _ in catalogues.values()) and (installed := find_installed()):
        content["catalogues"] = {_name(installed): read_catalogue(installed)} | catalogues
    if birdies:
        content["birdies"] = {_name(path): read_birdies(path) for path in birdies}
    if pointings:
        content["pointings"] = read_pointings(pointings)
    if content:
        with sole_writer(folder) if for_run else nullcontext():
            write_document(folder / KNOWLEDGE, _VERSION, before | content)


def recall(folder: Path) -> Knowledge:
    content = read_document(folder / KNOWLEDGE, _VERSION)
    return Knowledge(
        {name: [Pulsar(*row) for row in rows] for name, (_, rows) in content.get("catalogues", {}).items()},
        {name: [Birdie(*row) for row in rows] for name, rows in content.get("birdies", {}).items()},
        [Pointing(*row) for row in content.get("pointings", ())],
    )


def _name(path: Path) -> str:
    return printable(os.path.abspath(path))
