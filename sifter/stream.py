"""A stream of candidates, and its cutting into units.

A window is two neighbouring units. An empty unit ends one chain of windows and begins the next, so every unit
is judged twice without waiting for more data.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Columns = tuple[NDArray[Any], ...]


class Entry(NamedTuple):
    """One file that was seen. It has either an id or, if it is quarantined, a reason."""

    path: str  # Absolute.
    size: int
    mtime_ns: int
    id: str = ""
    reason: str = ""
    telescope: str = ""
    observation: str = ""


class Batch(NamedTuple):
    """Files in stream order. Each column has a row for each entry with an id; the first column is the records."""

    entries: list[Entry]
    columns: Columns


class Unit(NamedTuple):
    """Half a window."""

    number: int
    candidates: list[Entry]  # One for each row of the columns.
    columns: Columns
    skipped: list[Entry]  # The duplicate and quarantined files that came in among them.


def cut(batches: Iterable[Batch], size: int, first_number: int, is_new: Callable[[str], bool]) -> Iterator[Unit]:
    """Cut a finite stream by count alone, so that the units do not depend on the batches. The last unit is empty.

    `is_new` is asked once about each id, in order. Units have no columns if there were no batches.
    """
    number = first_number
    candidates: list[Entry] = []
    skipped: list[Entry] = []
    pieces: list[Columns] = []

    def finish() -> Unit:
        nonlocal number, candidates, skipped, pieces
        unit = Unit(number, candidates, tuple(map(np.concatenate, zip(*pieces, strict=True))), skipped)
        number, candidates, skipped, pieces = (
            number + 1,
            [],
            [],
            [tuple(column[:0].copy() for column in unit.columns)],
        )
        return unit

    for entries, columns in batches:
        row, rows = -1, []
        for entry in entries:
            row += bool(entry.id)
            if not (entry.id and is_new(entry.id)):
                skipped.append(entry)
                continue
            candidates.append(entry)
            rows.append(row)
            if len(candidates) == size:
                pieces.append(_take(columns, rows))
                rows = []
                yield finish()
        pieces.append(_take(columns, rows))
    if candidates:
        yield finish()
    yield finish()


def _take(columns: Columns, rows: list[int]) -> Columns:
    return columns if len(rows) == len(columns[0]) else tuple(column[rows] for column in columns)
