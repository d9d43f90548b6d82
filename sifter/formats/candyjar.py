"""Read the labels that CandyJar saves, in its short form or its `_full` one."""

import math
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.formats.delimited import Row, Table, plain_name, read_table
from sifter.formats.features import MAX_BYTES

CANDIDATES_CSV = "candidates.csv"
NOT_JUDGED = "UNCAT"

_NUMBERS = ("mjd_start", "pepoch", "f0_opt", "f1_opt", "dm_opt", "f0_user", "f1_user", "dm_user")
_COLUMNS = {"png": ("pngpath",), "classification": (), "beam_name": (), **dict.fromkeys(_NUMBERS, ())}
_SAMPLED_ROWS = 200


class Solution(NamedTuple):
    """A topocentric frequency and its derivative at the fold's epoch, and a DM. Unknown values are NaN."""

    frequency_hz: float
    derivative: float
    dm: float


class Described(NamedTuple):
    """What `candidates.csv` says of the fold behind a plot."""

    beam: str
    mjd: float
    epoch_mjd: float
    optimised: Solution
    searched: Solution  # This is where the optimisation began.


class SavedLabel(NamedTuple):
    line: int
    plot: str  # The plot's path is a candidate's identity in CandyJar.
    label: str
    fold: Described | None


def holds_labels(table: Table) -> bool:
    """Whether a table has the header of CandyJar's labels."""
    headings = ({plain_name(cell) for cell in row.cells} for row in table.rows[:_SAMPLED_ROWS])
    return any("classification" in names and names & {"png", "pngpath"} for names in headings)


def read_labels(path: Path, classes: Collection[str]) -> list[SavedLabel]:
    return parse_labels(read_table(path, MAX_BYTES), classes)


def parse_labels(table: Table, classes: Collection[str]) -> list[SavedLabel]:
    """Each plot's last label other than UNCAT, which means that it was not judged.

    The short form names only the plots. What they show is then taken from the `_full` file or `candidates.csv`, if
    one lies beside it.
    """
    table = table.under_header(_COLUMNS, [["png"], ["classification"]])
    spellings = {plain_name(name): name for name in classes}
    judged: dict[str, tuple[Row, str]] = {}
    for row in table.rows:
        text = table.text(row, "classification")
        if plain_name(text) in ("", plain_name(NOT_JUDGED)):
            continue
        if plain_name(text) not in spellings:
            raise table.fault(row, f"the classification is {text[:40]!r}, which is not one of {', '.join(classes)}")
        if not table.text(row, "png"):
            raise table.fault(row, "a label names no plot")
        judged[table.text(row, "png")] = row, spellings[plain_name(text)]
    if "f0_opt" in table.columns:
        folds = {plot: _describe(table, row) for plot, (row, _) in judged.items()}
    else:
        folds = _described_beside(table.path, judged)
    return [SavedLabel(row.line, plot, label, folds.get(plot)) for plot, (row, label) in judged.items()]


def _described_beside(path: Path, plots: Collection[str]) -> dict[str, Described]:
    folds: dict[str, Described] = {}
    for other in (path.with_name(f"{path.stem}_full.csv"), path.with_name(CANDIDATES_CSV)):
        if len(folds) < len(plots):
            with suppress(SifterError):  # It may be missing, or be another program's file of that name.
                table = read_table(other, MAX_BYTES).under_header(_COLUMNS, [["png"], ["f0_opt"]])
                rows = {table.text(row, "png"): row for row in table.rows}
                folds = {plot: _describe(table, rows[plot]) for plot in plots if plot in rows} | folds
    return folds


def _describe(table: Table, row: Row) -> Described:
    numbers = (table.number(row, name) for name in _NUMBERS)
    mjd, epoch_mjd, *rest = (number if abs(number) < 1e12 else math.nan for number in numbers)
    return Described(table.text(row, "beam_name"), mjd, epoch_mjd, Solution(*rest[:3]), Solution(*rest[3:]))
