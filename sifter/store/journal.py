"""A producer's journal: the files that it has seen, where its streams stand, and the chunks not yet acknowledged.

A chunk is written here before it goes anywhere. So whatever is sent again after a crash is the same, byte for byte.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import xxhash

from sifter.base.folders import is_gone, locked
from sifter.store.database import open_database, open_file
from sifter.store.journal_schema import MIGRATIONS
from sifter.store.journal_start import fit_journal
from sifter.stream.batches import COPIES_CHECKED, Batch, Candidates, Entry
from sifter.stream.chunks import CHUNK_FILES, REPLAY_MARK, Chunk, Position
from sifter.wire.rows import decode_chunk, encode_chunk

_OF_OWN_DEPLOYMENT = "journal-sifter-????????.sqlite"  # `sifter run --kafka` made up the name, and its store keeps it.
_WHY_LOST = "its verdict went with an earlier store or broker, and the file is no longer in the input"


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

    def debts(self, is_in_input: Callable[[str], bool]) -> Iterator[Batch]:
        """Each batch is struck off in the transaction in which the caller adds it."""
        connection = self._connection
        strike_chunk = "DELETE FROM owed_chunks WHERE number = (SELECT min(number) FROM owed_chunks) RETURNING message"
        while struck := connection.execute(strike_chunk).fetchall():
            chunk = decode_chunk(struck[0][0])
            # Its other skipped files are read again, since the candidates that they repeat may be gone.
            yield Batch(chunk.candidates, [file for file in chunk.skipped if file.is_lost])
        strike_files = "DELETE FROM owed_files WHERE path IN (SELECT path FROM owed_files LIMIT ?) RETURNING *"
        while struck := connection.execute(strike_files, (CHUNK_FILES,)).fetchall():
            files = (Entry(os.fsdecode(path), size, mtime_ns) for path, size, mtime_ns in struck)
            lost = [file.as_lost(_WHY_LOST) for file in files if not (self.has_file(file) or is_in_input(file.path))]
            yield Batch(Candidates(), lost)

    def forget(self, files: Sequence[Entry]) -> None:
        """Let these files be sent again, with the next commit."""
        for file in files:
            query = "DELETE FROM files WHERE path = ? RETURNING id"
            for (identity,) in self._connection.execute(query, (os.fsencode(file.path),)).fetchall():
                self._connection.execute("DELETE FROM ids WHERE id IN (?, ?)", (identity, file.id))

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
            files = chunk.candidates.entries + [file for file in chunk.skipped if not file.is_lost]
            connection.executemany(
                "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)",
                ((os.fsencode(file.path), file.size, file.mtime_ns, not file.id, file.id or None) for file in files),
            )
            connection.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", (stream, chunk.unit, encode_chunk(chunk)))
            size = chunk.candidates_before + len(chunk.candidates)
            connection.execute("INSERT OR REPLACE INTO units VALUES (?, ?, ?)", (stream, chunk.unit, size))

    def noting_move(self, file: Entry) -> Entry:
        query = "SELECT path FROM files WHERE id = ? AND path != ? LIMIT ?"
        earlier = self._connection.execute(query, (file.id, os.fsencode(file.path), COPIES_CHECKED)).fetchall()
        moved_from = next((path for (path,) in earlier if is_gone(path)), None)
        if not moved_from or is_gone(file.path):  # The files of a replay may all be gone.
            return file
        self._connection.execute("DELETE FROM files WHERE path = ?", (moved_from,))
        return file.as_moved(moved_from)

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
    """A new journal begins with what has a verdict in the `results` folder. See `fit_journal` for an old one."""
    with locked(path.with_suffix(".lock")):
        if results and path.match(_OF_OWN_DEPLOYMENT) and not path.exists():
            _adopt_orphan(path)
        with open_database(path, MIGRATIONS) as connection:
            # If a power cut undid a chunk that had gone out, other candidates would take its place in the stream.
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = OFF")  # Debian's SQLite would write each message again as zeros.
            fit_journal(connection, path, destination, results)
            connection.execute("PRAGMA cache_size = -4096")  # A larger one would fill with messages that are read once.
            yield Journal(connection)


def _adopt_orphan(path: Path) -> None:
    """A store that is made again makes up another name, so the journal of the earlier name is taken over."""
    orphan = next(path.parent.glob(_OF_OWN_DEPLOYMENT), None)
    if orphan:
        with locked(orphan.with_suffix(".lock")), open_file(orphan) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        orphan.rename(path)


def remove_journal(path: Path) -> None:
    for suffix in ("-wal", "-shm", "-journal", ""):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
