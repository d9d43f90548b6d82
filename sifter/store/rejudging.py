"""What is left to do in judging a store's candidates again.

A candidate that is judged again takes a new number. So one number, the last before the work began, tells what is done
from what is not, after a crash too. The lists are temporary tables, which SQLite keeps on the disk.
"""

import json
import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats
from sifter.store import candidates
from sifter.store.candidates import Stored
from sifter.store.database import Connection
from sifter.store.properties import REJUDGED_AFTER, delete_property, get_property, set_property
from sifter.store.writer import StoreWriter

_LISTS = """
    CREATE TEMP TABLE places (stream, unit, position, number, PRIMARY KEY (stream, unit, number)) WITHOUT ROWID;
    INSERT INTO places SELECT stream, unit, position, number FROM candidates;
    CREATE TEMP TABLE archived (id, part, PRIMARY KEY (id, part)) WITHOUT ROWID;
"""


class Pending(NamedTuple):
    """A candidate that is to be judged again."""

    stored: Stored
    position: int  # Its row in its unit.
    paths: list[str]  # Its own path comes first, and then those of its duplicates.
    has_planes: bool


def holds_table_rows(connection: Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM candidates WHERE period_s IS NULL").fetchone())


class Backlog:
    """Making one begins the work, or resumes it if it was cut short."""

    def __init__(self, store: StoreWriter) -> None:
        connection = self._connection = store.connection
        self._last_old = int(get_property(connection, REJUDGED_AFTER) or store.last_number())
        set_property(connection, REJUDGED_AFTER, str(self._last_old))
        connection.executescript(_LISTS)

    def __len__(self) -> int:
        """How many candidates have not been judged again."""
        query = "SELECT count(*) FROM candidates WHERE number <= ?"
        return int(self._connection.execute(query, (self._last_old,)).fetchone()[0])

    def spans(self) -> Iterator[tuple[str, range]]:
        """Each stream's runs of neighbouring units that are still to be judged, oldest first."""
        streams = self._connection.execute("SELECT stream FROM places GROUP BY stream ORDER BY min(number)").fetchall()
        query = "SELECT unit FROM places WHERE stream = ? GROUP BY unit HAVING max(number) <= ? ORDER BY unit"
        for (stream,) in streams:
            units = [unit for (unit,) in self._connection.execute(query, (stream, self._last_old))]
            for _, neighbours in groupby(enumerate(units), lambda counted: counted[1] - counted[0]):
                numbers = [unit for _, unit in neighbours]
                yield stream, range(numbers[0], numbers[-1] + 1)

    def unit(self, stream: str, unit: int) -> list[Pending]:
        query = """SELECT number, position, EXISTS (SELECT 1 FROM planes WHERE planes.number = places.number)
                   FROM places WHERE stream = ? AND unit = ? ORDER BY position"""
        rows = self._connection.execute(query, (stream, unit)).fetchall()
        stored = candidates.numbered(self._connection, (number for number, _, _ in rows))
        return [
            Pending(stored[number], position, self._paths(stored[number]), bool(has_planes))
            for number, position, has_planes in rows
        ]

    def _paths(self, stored: Stored) -> list[str]:
        copies = self._connection.execute("SELECT path FROM copies WHERE id = ?", (stored.id,))
        return [stored.path, *(os.fsdecode(path) for (path,) in copies)]

    def new_points(self, stream: str, unit: int) -> Floats:
        """The points of a unit that was judged again before the work was cut short. Any other unit has none."""
        query = """SELECT point FROM places JOIN details USING (number)
                   WHERE stream = ? AND unit = ? AND number > ? ORDER BY position"""
        points = [point for (point,) in self._connection.execute(query, (stream, unit, self._last_old))]
        return np.frombuffer(b"".join(points), "<f4").reshape(len(points), -1 if points else 0)

    def note_archived(self, part: int, ids: Iterable[str]) -> None:
        """Note that the archive's part with this number holds these candidates."""
        with self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO archived VALUES (?, ?)", ((i, part) for i in ids))

    def parts_holding(self, ids: Iterable[str]) -> list[int]:
        query = "SELECT DISTINCT part FROM archived WHERE id IN (SELECT value FROM json_each(?)) ORDER BY part"
        return [part for (part,) in self._connection.execute(query, (json.dumps(list(ids)),))]

    def finish(self) -> None:
        with self._connection:
            delete_property(self._connection, REJUDGED_AFTER)
