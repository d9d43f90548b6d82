"""Open a result folder's database, in a way that is safe on the file system that holds it.

SQLite's write-ahead log lets a run write while others read, but it needs memory that all of them share, and so one
host. A database therefore has that log only if it was made on a local disk, and loses it for good when it is first
opened on a shared one. It then has a rollback journal, which needs nothing but file locks.
"""

import logging
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from sifter.base.errors import SifterError
from sifter.base.folders import locked
from sifter.base.log import event
from sifter.base.mounts import sharing_of
from sifter.store.schema import MIGRATIONS, READING_VIEWS, migrate

Connection = sqlite3.Connection  # Other packages pass connections to the store's functions, and write no SQL.

DATABASE = "store.sqlite"
JOURNAL = "journal.sqlite"  # An embedded run keeps this beside the store until it has finished.
HOST = "host.lock"  # Where locks do not reach other hosts, this file names the one host that may use the folder.
_LOCK = "store.lock"
_READER_WAITS_S = 60
_WRITER_WAITS_MS = (1 << 31) - 1  # SQLite's longest wait, of 24 days.
_COMMIT_WAITS_MS = 5000

log = logging.getLogger(__name__)


class EmptyStore(SifterError):
    """The store's file holds nothing. Only a run may make a new store of it."""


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


def address(path: Path, may_create: bool = False) -> str:
    """A database's URI. SQLite cannot begin a write-ahead log in a read-only folder, so there it does without."""
    uri = path.absolute().as_uri()
    if os.access(path.parent, os.W_OK, effective_ids=True) or os.path.exists(f"{path}-wal"):
        return uri if may_create else f"{uri}?mode=rw"  # SQLite falls back on reading if the file may not be written.
    try:  # One that has a rollback journal opens, and needs its locks, since its owner may be writing to it.
        with closing(sqlite3.connect(f"{uri}?mode=ro", timeout=0, uri=True)) as connection:
            connection.execute("PRAGMA user_version")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY and not os.path.exists(f"{path}-journal"):
            return f"{uri}?immutable=1"
    return uri


@contextmanager
def open_database(
    path: Path, migrations: Sequence[str], views: Mapping[int, str] | None = None
) -> Iterator[Connection]:
    """With `views` it is opened for a reader. Anyone else waits for as long as readers keep it from writing."""
    with open_file(path, may_create=True) as connection:
        if views is None:
            connection.execute(f"PRAGMA busy_timeout = {_WRITER_WAITS_MS}")
        elif path.name == DATABASE and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise EmptyStore(f"{path} is empty: restore the folder from a backup, or sift its candidates again")
        if not connection.execute("PRAGMA page_count").fetchone()[0] and not sharing_of(path.parent).is_shared:
            connection.execute("PRAGMA journal_mode = WAL")
        migrate(connection, str(path), migrations, views or {})
        connection.execute("PRAGMA cache_size = -32768")
        if connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA wal_autocheckpoint = 8000")
            connection.execute("PRAGMA journal_size_limit = 67108864")  # The log grows during a long reading.
        else:
            connection.execute("PRAGMA cache_spill = OFF")  # Readers are then kept out only during a commit.
        yield connection


@contextmanager
def open_file(path: Path, may_create: bool = False) -> Iterator[Connection]:
    """A database as it is, of whatever version."""
    sharing = sharing_of(path.parent)
    if sharing.local_locks:
        _keep_to_one_host(path.parent, sharing.local_locks)
    try:
        if sharing.is_shared:
            _leave_write_ahead_log(path)
        uri = address(path, may_create)
        with closing(sqlite3.connect(uri, _READER_WAITS_S, factory=_Patient, uri=True)) as connection:
            yield connection
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        hint = ""
        if error.sqlite_errorname in ("SQLITE_IOERR_LOCK", "SQLITE_IOERR_RDLOCK"):
            hint = ": this file system has no locks; mount Lustre with `flock`, or choose another folder"
        elif error.sqlite_errorname.startswith("SQLITE_IOERR"):
            hint = ": is the disk full?"
        raise SifterError(f"{path}: {error}{hint}") from error


class _Patient(sqlite3.Connection):
    """With a rollback journal, a commit waits for every reader. This one says so, and Ctrl-C can end its wait."""

    def commit(self) -> None:
        if not self.in_transaction:
            return
        (usual_ms,) = self.execute("PRAGMA busy_timeout").fetchone()
        self.execute(f"PRAGMA busy_timeout = {_COMMIT_WAITS_MS}")
        try:
            if not self._commits():
                message = "waiting for another program to finish reading the results; nothing is lost"
                log.warning(message, extra=event("reader_awaited"))
                while not self._commits():
                    pass
        finally:
            self.execute(f"PRAGMA busy_timeout = {usual_ms}")

    def _commits(self) -> bool:
        try:
            super().commit()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                self.rollback()
                raise
        return not self.in_transaction

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> Literal[False]:
        if kind:
            self.rollback()
        else:
            self.commit()
        return False


def _leave_write_ahead_log(path: Path) -> None:
    """In exclusive mode, SQLite reads the log without shared memory. That fails while anyone else has the log open."""
    if not path.exists() or address(path).endswith("?immutable=1"):
        return
    try:
        with closing(sqlite3.connect(address(path), timeout=5, uri=True)) as connection:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        if os.path.exists(f"{path}-wal"):
            raise SifterError(
                f"{path} was made for one host's own disk, and cannot be changed over for sharing ({error}). Stop "
                "whatever uses it, run `sifter status` on its folder from here as its owner, and start them again"
            ) from None
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:  # That is only a commit, which the caller will wait for.
            raise


def _keep_to_one_host(folder: Path, option: str) -> None:
    path, host = folder / HOST, os.uname().nodename
    with suppress(OSError), path.open("x") as file:  # It is there already, or the folder may only be read.
        file.write(host)
    with suppress(FileNotFoundError):
        owner = path.read_text()
        if owner != host:
            raise SifterError(
                f"{folder} is used by the host {owner}, and is mounted here with `{option}`, so locks cannot keep the "
                f"two apart. Mount it with locks that reach all hosts; or, if nothing uses it there, remove {path}"
            )


def refuse_foreign_log(folder: Path) -> None:
    """Check the store if its file has changed since a killed run wrote its log, as when a copy is put in its place.

    SQLite applies whatever log it finds. A connection that only reads leaves both files as they are.
    """
    path = folder / DATABASE
    try:
        store, its_log = os.stat(path), os.stat(f"{path}-wal")
    except OSError:
        return
    is_changed = store.st_size and its_log.st_size and store.st_ctime_ns > its_log.st_mtime_ns
    if is_changed and not sharing_of(folder).is_shared:
        advice = f"if it was put back from a backup, remove {DATABASE}-wal, which belongs to the store that it replaced"
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
                check_sound(connection, path, advice)
        except sqlite3.DatabaseError as error:
            raise SifterError(f"{path} is damaged ({error}): {advice}") from None


def check_sound(connection: Connection, path: Path, advice: str) -> None:
    """This reads the whole database."""
    (finding,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if finding != "ok":
        raise SifterError(f"{path} is damaged ({' '.join(finding.split())}): {advice}")


def sole_writer(folder: Path) -> AbstractContextManager[None]:
    """Make the folder, and hold it against other runs."""
    return locked(folder / _LOCK)


def check_unlocked(folder: Path) -> None:
    """Raise if another run holds the folder."""
    if (folder / _LOCK).exists():
        with sole_writer(folder):
            pass
