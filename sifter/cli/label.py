"""`sifter label`."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.cli.options import EXIT_QUARANTINED, Folder


def label(
    folder: Folder,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CANDIDATE]...", help="Files, or ids. A source's id stands for its best member."),
    ] = None,
    as_class: Annotated[
        str | None,
        typer.Option(
            "--as", metavar="CLASS", help="T1_CAND, T2_CAND, KNOWN_PSR, NB_PSR, RFI, NOISE, or UNCAT to reset."
        ),
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="FILE", help="Labels that CandyJar saved, short or _full. Repeatable."),
    ] = None,
    reviewer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose labels they are.  [default: your login, or named after each FILE]"),
    ] = None,
) -> None:
    """Label some of DIR's candidates, or give them the labels that were saved in CandyJar.

    If a CANDIDATE is not found, none is labelled. CandyJar's labels that match no candidate are listed, and the exit
    status is then 3.
    """
    from sifter.store.database import connect, sole_writer
    from sifter.store.tables import write_tables

    unmatched = 0
    if words and as_class is not None and not files:
        _label_named(folder, words, _class_named(as_class), reviewer)
    elif files and not words and as_class is None:
        unmatched = _import_files(folder, files, reviewer)
    else:
        raise typer.BadParameter("give either candidates and --as CLASS, or --from FILE")
    # A run that holds the folder writes the tables itself.
    with suppress(SifterError), sole_writer(folder), connect(folder) as connection:
        write_tables(connection, folder)
    if unmatched:
        raise typer.Exit(EXIT_QUARANTINED)


def _class_named(text: str) -> str:
    """A class goes by its name or by its title on the page, in any case."""
    from sifter.store.labels import CLASSES

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name).lower()

    for kind in CLASSES:
        if letters(text) in (letters(kind.name), letters(kind.name.removesuffix("_CAND")), letters(kind.title)):
            return kind.name
    raise typer.BadParameter(f"{text[:40]!r} is not a class: choose from {', '.join(kind.name for kind in CLASSES)}")


def _label_named(folder: Path, words: list[str], name: str, reviewer: str | None) -> None:
    from sifter.store.database import connect
    from sifter.store.labels import Seen, add_labels, standing_labels
    from sifter.store.lookup import look_up
    from sifter.store.reviews import reviewer_or_login
    from sifter.store.sources import current_grouping

    reviewer = reviewer_or_login(reviewer)
    with connect(folder) as connection:
        grouping = current_grouping(connection, folder)
        members, folds = grouping.by_member(), {}
        for word in words:
            found = look_up(connection, folder, grouping, word)
            listed, _ = members.get(found.number, (None, None))
            folds[found.id] = Seen.of(found, listed)
        add_labels(folder, reviewer, folds.values(), name)
        print(f"{len(folds):,} labelled as {name}. The reviewer is {reviewer!r}.")
        for given in standing_labels(connection, folder, grouping):
            if given.id in folds and given.reviewer == reviewer and not given.whole_source:
                print(f"{plain(given.path)} is not the best member of {given.source_id}, so only that fold is marked.")


def _import_files(folder: Path, files: list[Path], reviewer: str | None) -> int:
    """Returns how many labels match no candidate."""
    from sifter.formats.candyjar import read_labels
    from sifter.store.database import connect
    from sifter.store.label_import import import_labels
    from sifter.store.labels import CLASSES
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
    return unmatched


def _name_after(file: Path) -> str:
    """Each file is a reviewer of its own, so that one person's labels cannot overrule another's."""
    from sifter.store.reviews import MAX_REVIEWER_LENGTH

    path = Path(os.path.abspath(file))
    return plain(f"{path.parent.name}/{path.stem.removesuffix('_full')}")[-MAX_REVIEWER_LENGTH:]
