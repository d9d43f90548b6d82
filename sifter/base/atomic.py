"""Write files so that readers see the old file or the new one, and never a part of one."""

import csv
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sifter.base.errors import SifterError


@contextmanager
def replacing(path: Path, sole_writer: bool = False, durable: bool = False) -> Iterator[Path]:
    """Gives a temporary path to write, which takes the place of `path` when the block ends.

    A `sole_writer` always uses the same temporary name, so that killed runs leave one such file at most.
    A `durable` file is flushed to the disk, so that it outlasts a power cut.
    """
    writer = "" if sole_writer else f".{os.getpid()}.{threading.get_ident()}"
    temporary = path.with_name(f".{path.name}{writer}.part")  # pandas passes over names that begin with a dot.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            if durable:
                flush(temporary)
            temporary.replace(path)
            if durable:
                flush(path.parent)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        reason = f"{path.parent} is a file" if isinstance(error, FileExistsError) else error.strerror or error
        raise SifterError(f"cannot write {path}: {reason}") from None


def flush(path: Path) -> None:
    """Wait until a file or a folder is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    """The lines must have their own ends. Returns `path`."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(lines)
    return path


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The file is UTF-8, and None becomes an empty cell."""
    with replacing(path, sole_writer=True) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(rows)
