"""Check a folder before anything is written to it, and keep a second writer out of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sifter.base.errors import SifterError


def check_writable(folder: Path, content: str, empty: bool = False) -> Path:
    """Raise unless the folder could be made and written to. It is not made, so a refused command leaves no trace.

    `content` names what would be written, for the message. Returns the folder, or its nearest parent that exists.
    """
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not os.path.isdir(existing):
        reason = f"{'it' if existing == folder else existing} is a file, not a folder"
    elif not os.access(existing, os.W_OK | os.X_OK, effective_ids=True):
        reason = "Permission denied"
    elif empty and existing == folder and os.listdir(folder):
        reason = "it is not empty, so choose a new folder"
    else:
        return existing
    raise SifterError(f"cannot write {content} to {folder}: {reason}")


def is_gone(path: str | bytes) -> bool:
    """Whether there is surely nothing of that name. A file that cannot be reached for another reason may be there."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock file against other processes and threads, making its folder if need be.

    The lock ends with the process, however that ends.
    """
    import filelock

    lock = filelock.FileLock(path, blocking=False, fallback_to_soft=False, preserve_lock_file=True)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise SifterError(f"another run is writing to {path.parent}: wait for it, or choose another folder") from None
    except OSError as error:
        raise SifterError(f"cannot lock {path.parent} for writing: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
