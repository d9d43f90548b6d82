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
    CANDYJAR = auto()


def export(
    folder: Folder,
    formats: Annotated[
        list[Format] | None,
        typer.Option("--format", case_sensitive=False, help="Repeatable.  [default: all but candyjar]"),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Where to.  [default: DIR/export]")] = None,
    top: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Unlabelled sources on the follow-up sheet, after tiers 1 and 2 [default: 10]. For CandyJar, the N "
            "best candidates [default: all but the rejects].",
        ),
    ] = None,
    night: Annotated[
        str | None,
        typer.Option(
            metavar="DATE",
            help="Only this night: its evening's date as YYYY-MM-DD, or last. It goes to DIR/export/DATE.",
        ),
    ] = None,
) -> None:
    """Export tables, PICS scores, a follow-up sheet, the learnt birdies, or a folder for CandyJar."""
    from sifter.base.text import printable
    from sifter.cli.progress import progress_of_tasks
    from sifter.review import exports

    # CandyJar needs a plot of each candidate, which takes long, so it must be asked for.
    wanted = dict.fromkeys(formats or (name for name in Format if name != Format.CANDYJAR))
    with progress_of_tasks() as on_progress:
        written = list(exports.export(folder, out, wanted, top, on_progress, night))
    for path in written:
        print(printable(str(path)))
