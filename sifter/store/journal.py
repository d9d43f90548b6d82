"""A producer's journal: the files that it has seen, where its streams stand, and the chunks not yet acknowledged.

A chunk is written here before it goes anywhere. So whatever is sent again after a crash is the same, byte for byte.
"""

import os
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import xxhash

from sifter.base.folders import locked
from sifter.store.database import DATABASE, open_database
from sifter.stream.batches import Entry
from sifter.stream.chunks import REPLAY_MARK, Chunk, Position
from sifter.wire.rows import decode_chunk, encode_chunk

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
    """`sifter.producers.intake.Checkpoint` describes most of the methods."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._token, finished = connection.execute("SELECT token, finished FROM journal").fetchone()
        self.is_finished = bool(finished)  # Whether the last run came to the end of its input.

    def start(self) -> Iterator[Chunk]:
        """Quarantined files get another reading in each run, as their fault may have passed."""
        with self._connection:
            self._connection.execute("DELETE FROM files WHERE quarantined")
            self._connection.execute("UPDATE journal SET finished = 0")
        self.is_finished = False
        return self._unacknowledged()

    def _unacknowledged(self) -> Iterator[Chunk]:
        """They are fetched one at a time, oldest first, since the caller acknowledges them meanwhile."""
        for (number,) in self._connection.execute("SELECT number FROM outbox ORDER BY number").fetchall():
            for (message,) in self._connection.execute(
                "SELECT message FROM outbox WHERE number = ?", (number,)
            ).fetchall():
                yield decode_chunk(message)

    def finish(self) -> None:
        with self._connection:
            self._connection.execute("UPDATE journal SET finished = 1")
        self.is_finished = True

    def stream_of(self, origin: str) -> str:
        return f"{self._token}{REPLAY_MARK}{xxhash.xxh32_hexdigest(origin.encode())}" if origin else self._token

    def has_file(self, file: Entry) -> bool:
        query = "SELECT 1 FROM files WHERE path = ? AND size = ? AND mtime_ns = ?"
        return bool(self._connection.execute(query, (os.fsencode(file.path), file.size, file.mtime_ns)).fetchone())

    def quarantined(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM files WHERE quarantined").fetchone()[0])

    def is_new(self, stream: str, identity: str) -> bool:
        query = """INSERT OR IGNORE INTO ids SELECT ?1, ?2
                   WHERE NOT EXISTS (SELECT 1 FROM ids WHERE id = ?1 AND stream = '')"""
        return self._connection.execute(query, (identity, stream)).rowcount == 1

    def positions(self) -> dict[str, Position]:
        rows = self._connection.execute("SELECT stream, unit, candidates, files, is_open FROM streams")
        return {stream: Position(*position) for stream, *position in rows}

    def cursor(self, origin: str) -> str:
        query = "SELECT cursor FROM streams WHERE stream = ?"
        row = self._connection.execute(query, (self.stream_of(origin),)).fetchone()
        return str(row[0]) if row else ""

    def add(self, stream: str, position: Position, cursor: str | None, chunks: Sequence[Chunk]) -> None:
        connection = self._connection
        connection.execute(
            """INSERT OR REPLACE INTO streams
               VALUES (?1, coalesce(?2, (SELECT cursor FROM streams WHERE stream = ?1)), ?3, ?4, ?5, ?6)""",
            (stream, cursor, *position),
        )
        for chunk in chunks:
            connection.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", (stream, chunk.unit, encode_chunk(chunk)))
            files = chunk.candidates.entries + chunk.skipped
            connection.executemany(
                "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)",
                ((os.fsencode(file.path), file.size, file.mtime_ns, not file.id) for file in files),
            )

    def oldest_message(self) -> bytes:
        """The Kafka message of the oldest chunk that is not yet acknowledged."""
        return bytes(self._connection.execute("SELECT message FROM outbox ORDER BY number LIMIT 1").fetchone()[0])

    def acknowledge_oldest(self) -> None:
        """This takes effect with the next commit, which saves a wait for the disk."""
        self._connection.execute("DELETE FROM outbox WHERE number = (SELECT min(number) FROM outbox)")

    def acknowledge_unit(self, stream: str, unit: int) -> None:
        self._connection.execute("DELETE FROM outbox WHERE stream = ? AND unit <= ?", (stream, unit))

    def commit(self) -> None:
        self._connection.commit()


@contextmanager
def open_journal(path: Path, destination: str, results: Path | None = None) -> Iterator[Journal]:
    """A new journal begins with what has a verdict in the `results` folder.

    One that was kept for another `destination` begins anew, since nothing that it sent is there.
    """
    with locked(path.with_suffix(".lock")), open_database(path, _MIGRATIONS) as connection:
        # If a power cut undid a chunk that had gone out, other candidates would take its place in the stream.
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
