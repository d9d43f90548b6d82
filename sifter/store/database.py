"""Open a result folder's database."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sifter.errors import SifterError
from sifter.store.schema import migrate

DATABASE = "store.sqlite"
_LOCK = "store.lock"
_BUSY_S = 60


@contextmanager
def connect(folder: Path, create: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection at the current schema. Faults of the disk or file, here or in the block, become `SifterError`."""
    path = folder / DATABASE
    if not create and not path.is_file():
        raise SifterError(f"{folder} is not a result folder: it has no {DATABASE}")
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_S)) as connection:
            migrate(connection, str(path))
            connection.execute("PRAGMA journal_mode = WAL")  # So that it can be read during a run.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA cache_size = -32768")
            connection.execute("PRAGMA wal_autocheckpoint = 8000")
            yield connection
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        raise SifterError(f"{path}: {error}") from error


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Make the folder and hold it against other runs. The lock ends with the process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / _LOCK).open("a")
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise SifterError(f"cannot write results to {folder}: {reason}") from None
    with lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise SifterError(f"another run is writing to {folder}: wait for it, or choose another folder") from None
        yield
