"""Copy a result folder while it is in use."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from sifter.base.atomic import flush
from sifter.base.errors import SifterError
from sifter.base.folders import check_writable, locked
from sifter.store.books import read_books
from sifter.store.candidates import archive_folders
from sifter.store.database import DATABASE, check_sound, connect, open_file
from sifter.store.journal_start import disown
from sifter.store.problems import find_damage

_TARGETS = "targets"  # This folder says which services are running, which a copy must not claim.
_TRANSIENT = (".lock", ".part", ".sqlite-wal", ".sqlite-shm", ".sqlite-journal")


class Backup(NamedTuple):
    verdicts: int
    archives_left_out: list[Path]


def back_up(folder: Path, copy: Path) -> Backup:
    """The copy appears whole or not at all. A folder that is damaged is refused, so that it is not taken for sound."""
    with connect(folder) as connection:
        damage, archives = find_damage(connection, folder), archive_folders(connection)
    if damage:
        raise SifterError(damage[0])
    check_writable(copy, "a backup", empty=True)
    folder, copy = folder.resolve(), copy.resolve()
    if copy.is_relative_to(folder):
        raise SifterError(f"the backup must lie outside {folder}")
    unfinished, lock = (copy.with_name(f".{copy.name}.{suffix}") for suffix in ("part", "lock"))
    with locked(lock):
        try:
            shutil.rmtree(unfinished, ignore_errors=True)  # A backup that was killed leaves this.
            for path in _in_safe_order(folder):
                _copy(path, unfinished / path.relative_to(folder))
            with connect(unfinished) as connection:
                books = read_books(connection)
            for path in (*unfinished.rglob("*"), unfinished):
                flush(path)
            unfinished.rename(copy)
            flush(copy.parent)
        except OSError as error:
            raise SifterError(f"cannot back up to {copy}: {error.filename or copy}: {error.strerror}") from None
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
            lock.unlink()
    outside = [archive for archive in archives if not archive.resolve().is_relative_to(folder)]
    return Backup(books.accept + books.review + books.reject, outside)


def _in_safe_order(folder: Path) -> list[Path]:
    """The store comes last, so that it holds every verdict that the tables, journals and labels speak of."""

    def refuse(error: OSError) -> None:
        raise error

    found = [Path(top, name) for top, _, names in os.walk(folder, onerror=refuse) for name in names]
    kept = [path for path in found if not path.name.endswith(_TRANSIENT) and path.parent != folder / _TARGETS]
    return sorted(filter(Path.is_file, kept), key=lambda path: path == folder / DATABASE)


def _copy(path: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix != ".sqlite":
        with suppress(FileNotFoundError):  # It was pruned or replaced since it was listed.
            shutil.copy2(path, to)
    elif path.exists():  # A run removes its journal as it ends.
        with open_file(path) as database, closing(sqlite3.connect(to)) as copy:
            copy.execute("PRAGMA locking_mode = EXCLUSIVE")  # This needs no shared memory, wherever the copy lies.
            database.backup(copy)
            check_sound(copy, path, "keep your earlier backups")
            if copy.execute("SELECT 1 FROM sqlite_master WHERE name = 'outbox'").fetchone():
                disown(copy)
        shutil.copymode(path, to)
