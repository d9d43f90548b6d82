"""A producer's memory: the files it has seen, where its streams stand, and the pieces not yet acknowledged.

A piece is written here before it goes anywhere. So whatever is sent again after a crash is the same, byte for byte.
"""

import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sifter.store.database import DATABASE, open_database, sole_writer
from sifter.stream import Entry, Piece, Position

_MIGRATIONS = (
    """
    CREATE TABLE journal (token TEXT NOT NULL, destination TEXT NOT NULL, finished INTEGER NOT NULL);
    CREATE TABLE files (path BLOB PRIMARY KEY, size INTEGER, mtime_ns INTEGER, quarantined INTEGER) WITHOUT ROWID;
    CREATE INDEX quarantined ON files (path) WHERE quarantined;

    -- Those that had verdicts before the journal began have the stream ''.
    CREATE TABLE ids (id TEXT, stream TEXT, PRIMARY KEY (id, stream)) WITHOUT ROWID;

    CREATE TABLE streams (
        stream TEXT PRIMARY KEY, cursor TEXT, unit INTEGER, candidates INTEGER, files INTEGER, is_open INTEGER
    );
    CREATE TABLE outbox (number INTEGER PRIMARY KEY, stream TEXT, unit INTEGER, message BLOB);
    """,
)


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.token, finished = connection.execute("SELECT token, finished FROM journal").fetchone()
        self.finished = bool(finished)  # Whether the last start came to the end of its input.

    def start(self) -> None:
        """Quarantined files get another reading at each start, as their fault may have passed."""
        with self._connection:
            self._connection.execute("DELETE FROM files WHERE quarantined")
            self._connection.execute("UPDATE journal SET finished = 0")
        self.finished = False

    def finish(self) -> None:
        with self._connection:
            self._connection.execute("UPDATE journal SET finished = 1")
        self.finished = True

    def has_file(self, file: Entry) -> bool:
        query = "SELECT 1 FROM files WHERE path = ? AND size = ? AND mtime_ns = ?"
        return bool(self._connection.execute(query, (os.fsencode(file.path), file.size, file.mtime_ns)).fetchone())

    def quarantined(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM files WHERE quarantined").fetchone()[0])

    def is_new(self, stream: str, identity: str) -> bool:
        """True once for each id in each stream. The answer lasts only if `add` follows."""
        query = """INSERT OR IGNORE INTO ids SELECT ?1, ?2
                   WHERE NOT EXISTS (SELECT 1 FROM ids WHERE id = ?1 AND stream = '')"""
        return self._connection.execute(query, (identity, stream)).rowcount == 1

    def positions(self) -> dict[str, Position]:
        rows = self._connection.execute("SELECT stream, unit, candidates, files, is_open FROM streams")
        return {stream: Position(*position) for stream, *position in rows}

    def cursor(self, stream: str) -> str:
        row = self._connection.execute("SELECT cursor FROM streams WHERE stream = ?", (stream,)).fetchone()
        return str(row[0]) if row else ""

    def add(self, stream: str, position: Position, cursor: str, pieces: Iterable[tuple[Piece, bytes]]) -> None:
        """The pieces, each with its message, that brought the stream to `position`. They may go after a `commit`."""
        connection = self._connection
        connection.execute("INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?, ?, ?)", (stream, cursor, *position))
        for piece, message in pieces:
            connection.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", (stream, piece.unit, message))
            connection.executemany(
                "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)",
                ((os.fsencode(f.path), f.size, f.mtime_ns, not f.id) for f in piece.candidates + piece.skipped),
            )

    def unacknowledged(self) -> Iterator[bytes]:
        """Their messages, oldest first. They may be acknowledged meanwhile."""
        query, number = "SELECT number, message FROM outbox WHERE number > ? ORDER BY number LIMIT 1", 0
        while row := self._connection.execute(query, (number,)).fetchone():
            number = row[0]
            yield row[1]

    def acknowledge_oldest(self) -> None:
        """Takes effect with the next commit, which saves a wait for the disk."""
        self._connection.execute("DELETE FROM outbox WHERE number = (SELECT min(number) FROM outbox)")

    def acknowledge_unit(self, stream: str, unit: int) -> None:
        """Likewise, for the stream's pieces up to the end of that unit."""
        self._connection.execute("DELETE FROM outbox WHERE stream = ? AND unit <= ?", (stream, unit))

    def commit(self) -> None:
        self._connection.commit()


@contextmanager
def open_journal(path: Path, destination: str, results: Path | None = None) -> Iterator[Journal]:
    """A new journal begins with what has a verdict in the `results` folder.

    One that was kept for another `destination` begins anew, since nothing that it sent is there.
    """
    with sole_writer(path.parent, f"{path.stem}.lock"), open_database(path, _MIGRATIONS) as connection:
        # If a power cut undid a piece that had gone out, other candidates would take its place in the stream.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = OFF")  # Debian's SQLite would write each message again, as zeros.
        if not connection.execute("SELECT 1 FROM journal WHERE destination = ?", (destination,)).fetchone():
            _begin(connection, destination, results)
        yield Journal(connection)


def remove_journal(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def _begin(connection: sqlite3.Connection, destination: str, results: Path | None) -> None:
    if results:
        connection.execute("ATTACH ? AS store", (os.fsencode(results / DATABASE),))
    with connection:
        for table in ("journal", "files", "ids", "streams", "outbox"):
            connection.execute(f"DELETE FROM main.{table}")
        connection.execute("INSERT INTO main.journal VALUES (?, ?, 0)", (secrets.token_hex(6), destination))
        if results:
            connection.execute("INSERT INTO main.ids SELECT id, '' FROM store.candidates ORDER BY id")
            connection.execute(
                """INSERT OR REPLACE INTO main.files SELECT f.path, size, mtime_ns, 0
                   FROM store.files AS f JOIN store.candidates USING (id) ORDER BY f.path, seen_ns"""
            )
    if results:
        connection.execute("DETACH store")
