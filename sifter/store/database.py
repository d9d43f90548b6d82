"""Open a result folder's database."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from sifter.errors import SifterError
from sifter.store.schema import MIGRATIONS, migrate

DATABASE = "store.sqlite"
_LOCK = "store.lock"
_BUSY_S = 60
# The system's locks belong to a process, and closing any copy of the file drops them. So threads take turns here first.
_holders: dict[tuple[int, int, int, str], object] = {}


def connect(folder: Path, create: bool = False) -> AbstractContextManager[sqlite3.Connection]:
    """A connection at the current schema. Faults of the disk or file, here or in the block, become `SifterError`."""
    path = folder / DATABASE
    try:
        if not create and not path.is_file():
            raise SifterError(f"{folder} is not a result folder: it has no {DATABASE}")
    except OSError as error:
        raise SifterError(f"cannot read {folder}: {error.strerror}") from None
    return open_database(path, MIGRATIONS)


def address(path: Path) -> str:
    """A database's URI. SQLite cannot lock one in a folder that we may only read, so it is told that none writes it."""
    is_frozen = not os.access(path.parent, os.W_OK, effective_ids=True) and not os.path.exists(f"{path}-wal")
    return path.absolute().as_uri() + "?immutable=1" * is_frozen


@contextmanager
def open_database(path: Path, migrations: Sequence[str]) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(address(path), timeout=_BUSY_S, uri=True)) as connection:
            migrate(connection, str(path), migrations)
            connection.execute("PRAGMA journal_mode = WAL")  # So that it can be read during a run.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA cache_size = -32768")
            connection.execute("PRAGMA wal_autocheckpoint = 8000")
            yield connection
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        hint = ": is the disk full?" if error.sqlite_errorname.startswith("SQLITE_IOERR") else ""
        raise SifterError(f"{path}: {error}{hint}") from error


@contextmanager
def sole_writer(folder: Path, lock_name: str = _LOCK) -> Iterator[None]:
    """Make the folder and hold it against other runs. The lock ends with the process, however that ends."""
    taken = SifterError(f"another run is writing to {folder}: wait for it, or choose another folder")
    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            status = folder.stat()
            key = os.getpid(), status.st_dev, status.st_ino, lock_name
            if _holders.setdefault(key, held) is not held:
                raise taken
            held.callback(_holders.pop, key)
            lock = held.enter_context((folder / lock_name).open("a"))
        except OSError as error:
            reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise SifterError(f"cannot write results to {folder}: {reason}") from None
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise taken from None
        except OSError as error:
            raise SifterError(f"cannot lock {folder}: {error.strerror}: choose a folder on another disk") from None
        yield
