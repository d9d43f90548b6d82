"""Write CSV files in which no text can pass for a spreadsheet's formula."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from sifter.base.atomic import write_csv

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_csv(path, columns, map(as_text, rows))


def as_text(row: Sequence[object]) -> list[object]:
    return [
        f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell for cell in row
    ]
