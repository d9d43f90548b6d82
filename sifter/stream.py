"""A stream of candidates, and its cutting into units.

A window is two neighbouring units. An empty unit ends one chain of windows and begins the next, so every unit
is judged twice without waiting for more data.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Columns = tuple[NDArray[Any], ...]

PIECE_FILES = 64  # At most, so that a piece fits in one Kafka message.


class Entry(NamedTuple):
    """One file that was seen. It has either an id or, if it is quarantined, a reason."""

    path: str  # Absolute.
    size: int
    mtime_ns: int
    id: str = ""
    reason: str = ""
    telescope: str = ""
    observation: str = ""
    seen_ns: int = 0  # When it was read, since 1970.


class Batch(NamedTuple):
    """Files in stream order. Each column has a row for each entry with an id; the first column is the records.

    Files that are yet to be read have no columns. The other fields are for replays.
    """

    entries: list[Entry]
    columns: Columns = ()
    source: str = ""  # Batches of different sources go to different streams.
    duplicates: Sequence[Entry] = ()  # Already known to be so.
    ends_chain: bool = False
    cursor: str = ""  # Where the source stands after this batch.


class Piece(NamedTuple):
    """A part of a unit, which is half a window. It has no columns if it has no candidates."""

    stream: str
    unit: int
    candidates_before: int  # In this unit.
    files_before: int
    candidates: list[Entry]  # One for each row of the columns.
    columns: Columns
    skipped: list[Entry]  # The duplicate and quarantined files that came in among them.
    closes: bool  # Whether the unit ends here.

    @property
    def files(self) -> int:
        return len(self.candidates) + len(self.skipped)

    @property
    def ends_chain(self) -> bool:
        return self.closes and not self.candidates_before and not self.candidates


class Position(NamedTuple):
    """Where a stream's next piece begins."""

    unit: int = 0
    candidates_before: int = 0
    files_before: int = 0
    is_open: bool = False  # Whether anything has come since the last chain ended.


class Cutter:
    """Cuts one stream by count, so that its units do not depend on its batches.

    `is_new` is asked once about each id, in order.
    """

    def __init__(self, stream: str, size: int, position: Position, is_new: Callable[[str], bool]) -> None:
        self.stream, self.position = stream, position
        self._size, self._is_new = size, is_new

    def add(self, batch: Batch) -> list[Piece]:
        pieces: list[Piece] = []
        candidates: list[Entry] = []
        skipped: list[Entry] = []
        row, rows = -1, []
        for number, entry in enumerate(files := [*batch.entries, *batch.duplicates], 1):
            row += bool(entry.id)
            if entry.id and number <= len(batch.entries) and self._is_new(entry.id):
                candidates.append(entry)
                rows.append(row)
            else:
                skipped.append(entry)
            full = self.position.candidates_before + len(candidates) == self._size
            if full or len(candidates) + len(skipped) == PIECE_FILES or number == len(files):
                pieces.append(self._piece(candidates, _take(batch.columns, rows), skipped, full))
                candidates, skipped, rows = [], [], []
        return pieces + self.end_chain() if batch.ends_chain else pieces

    def end_chain(self) -> list[Piece]:
        """Close the unit in hand, and follow it with an empty one."""
        pieces = [self._piece([], (), [], True)]
        return pieces if pieces[0].ends_chain else [*pieces, self._piece([], (), [], True)]

    def _piece(self, candidates: list[Entry], columns: Columns, skipped: list[Entry], closes: bool) -> Piece:
        unit, before, files, _ = self.position
        piece = Piece(self.stream, unit, before, files, candidates, columns, skipped, closes)
        if closes:
            self.position = Position(unit + 1, 0, 0, not piece.ends_chain)
        else:
            self.position = Position(unit, before + len(candidates), files + piece.files, True)
        return piece


def join(pieces: Iterable[Piece]) -> tuple[list[Entry], Columns]:
    """The candidates of several pieces, and their columns."""
    filled = [piece for piece in pieces if piece.candidates]
    columns = zip(*(piece.columns for piece in filled), strict=True)
    return [entry for piece in filled for entry in piece.candidates], tuple(map(np.concatenate, columns))


def _take(columns: Columns, rows: list[int]) -> Columns:
    if not rows:
        return ()
    return columns if len(rows) == len(columns[0]) else tuple(column[rows] for column in columns)
