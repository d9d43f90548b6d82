"""`sifter export`."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from sifter.cli.options import Folder


class Format(StrEnum):
    CSV = auto()
    PARQUET = auto()
    PICS = auto()
    FOLLOWUP = auto()
    ZAPLIST = auto()


def export(
    folder: Folder,
    formats: Annotated[
        list[Format] | None, typer.Option("--format", case_sensitive=False, help="Repeatable.  [default: all]")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Where to.  [default: DIR/export]")] = None,
    top: Annotated[
        int, typer.Option(min=0, metavar="N", help="Unlabelled sources on the follow-up sheet, after tiers 1 and 2.")
    ] = 10,
) -> None:
    """Export tables, PICS scores, a follow-up sheet and the learnt birdies."""
    from sifter.base.text import printable
    from sifter.review import exports

    for path in exports.export(folder, out or folder / "export", dict.fromkeys(formats or Format), top):
        print(printable(str(path)))
