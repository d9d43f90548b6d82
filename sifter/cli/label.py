"""`sifter label`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.cli.options import EXIT_QUARANTINED, Folder


def label(
    folder: Folder,
    files: Annotated[
        list[Path],
        typer.Option("--from", metavar="FILE", help="Labels that CandyJar saved, short or _full. Repeatable."),
    ],
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose labels they are.  [default: named after each file]")
    ] = None,
) -> None:
    """Give DIR's candidates the labels that were saved in CandyJar.

    Labels that match no candidate are listed, and the exit status is then 3.
    """
    from sifter.formats.candyjar import read_labels
    from sifter.store.database import connect, sole_writer
    from sifter.store.label_import import import_labels
    from sifter.store.labels import CLASSES
    from sifter.store.reports import write_reports
    from sifter.store.reviews import check_reviewer

    unmatched = 0
    with connect(folder) as connection:
        names = [check_reviewer(_name_after(file) if reviewer is None else reviewer) for file in files]
        saved = [read_labels(file, [kind.name for kind in CLASSES]) for file in files]  # A bad file changes nothing.
        for file, name, labels in zip(files, names, saved, strict=True):
            done = import_labels(connection, folder, name, labels)
            for lost, reason in done.unmatched:
                typer.echo(plain(f"{file}, line {lost.line}: {lost.label} for {lost.plot}: {reason}"), err=True)
            changed = f", {done.changed:,} of them changed" if done.changed else ""
            print(
                f"{plain(file)}: {len(labels):,} labels. {done.matched:,} match a candidate "
                f"({done.new:,} new{changed}), and {len(done.unmatched):,} do not. The reviewer is {name!r}."
            )
            unmatched += len(done.unmatched)
        # A run that holds the folder writes the tables itself when it ends.
        with suppress(SifterError), sole_writer(folder):
            write_reports(connection, folder)
    if unmatched:
        raise typer.Exit(EXIT_QUARANTINED)


def _name_after(file: Path) -> str:
    """Each file is a reviewer of its own, so that one person's labels cannot overrule another's."""
    from sifter.store.reviews import MAX_REVIEWER_LENGTH

    path = Path(os.path.abspath(file))
    return plain(f"{path.parent.name}/{path.stem.removesuffix('_full')}")[-MAX_REVIEWER_LENGTH:]
