"""`sifter diff` and `sifter provisional`, which print what result folders hold."""

import csv
import os
import sys
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

_CHANGES_SHOWN = 20


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="A result folder.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="Another.")],
    tolerance: Annotated[float, typer.Option(min=0, help="Scores within this much are the same.")] = 1e-5,
    table: Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Write every change here.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if anything changed.")] = False,
) -> None:
    """Show what changed between two result folders, lost accepts first."""
    from sifter.store.differences import Change, compare
    from sifter.store.sheets import write_sheet

    with compare(old, new) as comparison:
        (shared, largest), models = comparison.shared(), comparison.models()
        kinds = Counter((change.old_verdict, change.new_verdict) for change in comparison.changes(tolerance))
        shown = list(islice(comparison.changes(tolerance), _CHANGES_SHOWN))
        if table:
            write_sheet(table, Change._fields, comparison.changes(tolerance))
    print(f"Models: {models[0]} -> {models[1]}")
    print(f"{shared:,} candidates are in both; the largest change in a score is {largest:.2g}.")
    if not kinds:
        print("No differences.")
        return
    for (was, now), count in kinds.items():
        kind = f"{was}, with other scores" if was == now else f"{was or 'absent'} -> {now or 'absent'}"
        print(f"{count:>10,}  {kind}")
    print(f"\n{'old':<15}{'new':<15}file")
    for _, path, was, now, old_score, new_score in shown:
        sides = (
            f"{verdict} {score:.4f}" if verdict else "absent" for verdict, score in [(was, old_score), (now, new_score)]
        )
        print(*(f"{side:<14}" for side in sides), repr(os.path.basename(path))[1:-1])
    if kinds.total() > len(shown):
        print(f"and {kinds.total() - len(shown):,} more{f', all in {table}' if table else '; --csv writes them all'}")
    if check:
        raise typer.Exit(1)


def provisional(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The result folder of a live run.")],
) -> None:
    """Print as CSV the CNN's scores of candidates that still wait for their verdicts, best first."""
    from sifter.store.database import connect
    from sifter.store.provisional import Provisional, ranked

    with connect(folder) as connection:
        csv.writer(sys.stdout, lineterminator="\n").writerows([Provisional._fields, *ranked(connection)])
