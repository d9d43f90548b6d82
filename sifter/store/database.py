"""Open a result folder's database."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.base.folders import locked
from sifter.store.schema import MIGRATIONS, READING_VIEWS, migrate

Connection = sqlite3.Connection  # Other packages pass connections to the store's functions, and write no SQL.

DATABASE = "store.sqlite"
JOURNAL = "journal.sqlite"  # An embedded run keeps this beside the store until it has finished.
_LOCK = "store.lock"
_BUSY_S = 60


def connect(folder: Path, write: bool = False) -> AbstractContextManager[Connection]:
    """Faults of the disk or file, here or in the block, become `SifterError`.

    To `write` is to make or upgrade the store. A reader leaves an older store as it is, and sees it through views.
    """
    path = folder / DATABASE
    try:
        if not write and not path.is_file():
            raise SifterError(f"{folder} is not a result folder: it has no {DATABASE}")
    except OSError as error:
        raise SifterError(f"cannot read {folder}: {error.strerror}") from None
    return open_database(path, MIGRATIONS, None if write else READING_VIEWS)


def address(path: Path) -> str:
    """A database's URI. SQLite cannot take its locks in a read-only folder, so there it is opened as immutable."""
    is_frozen = not os.access(path.parent, os.W_OK, effective_ids=True) and not os.path.exists(f"{path}-wal")
    return path.absolute().as_uri() + ("?immutable=1" if is_frozen else "")


@contextmanager
def open_database(
    path: Path, migrations: Sequence[str], views: Mapping[int, str] | None = None
) -> Iterator[Connection]:
    try:
        with closing(sqlite3.connect(address(path), timeout=_BUSY_S, uri=True)) as connection:
            migrate(connection, str(path), migrations, views or {})
            connection.execute("PRAGMA journal_mode = WAL")  # This lets others read it during a run.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA cache_size = -32768")
            connection.execute("PRAGMA wal_autocheckpoint = 8000")
            yield connection
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        hint = ": is the disk full?" if error.sqlite_errorname.startswith("SQLITE_IOERR") else ""
        raise SifterError(f"{path}: {error}{hint}") from error


def sole_writer(folder: Path) -> AbstractContextManager[None]:
    """Make the folder, and hold it against other runs."""
    return locked(folder / _LOCK)


def check_unlocked(folder: Path) -> None:
    """Raise if another run holds the folder."""
    if (folder / _LOCK).exists():
        with sole_writer(folder):
            pass
