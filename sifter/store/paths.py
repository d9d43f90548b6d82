"""Find candidates by any part of their files' paths, in a few hundredths of a second for each million.

SQLite would have to decode every row for that, and an index of trigrams would slow the run that writes the store. So
the paths are copied to a temporary file, in blocks that are searched as plain bytes.
"""

import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from sifter.base.errors import SifterError

_BLOCK_ROWS = 20_000
_END = b"\0"  # No path holds this.
_FRESH_S = 600  # New candidates are added at once. Copies and moves of files are seen when the index is made again.


class _Block(NamedTuple):
    """A stretch of the temporary file: paths in lower case, then as many ids."""

    start: int
    path_bytes: int
    id_bytes: int


class PathIndex:
    """It may be shared between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._blocks: list[_Block] = []
        self._last_number = 0
        self._made_at: float | None = None

    @property
    def is_old(self) -> bool:
        return self._made_at is not None and time.monotonic() - self._made_at > _FRESH_S

    def update(self, connection: sqlite3.Connection) -> None:
        """Take in every file the first time, and after that the candidates that have been stored since."""
        with self._lock:
            (last_number,) = connection.execute("SELECT coalesce(max(number), 0) FROM candidates").fetchone()
            if self._made_at is None or last_number < self._last_number:
                self._blocks = []
                self._add(connection.execute("SELECT path, id FROM files WHERE id != ''"))
                self._made_at = time.monotonic()
            else:
                self._add(connection.execute("SELECT path, id FROM candidates WHERE number > ?", (self._last_number,)))
            self._last_number = last_number

    def _add(self, cursor: sqlite3.Cursor) -> None:
        for rows in iter(lambda: list(islice(cursor, _BLOCK_ROWS)), []):
            paths = b"".join(path + _END for path, _ in rows).lower()
            ids = " ".join(identity for _, identity in rows).encode()
            start = self._file.tell()
            try:
                self._file.write(paths + ids)
                self._file.flush()
            except OSError as error:
                raise SifterError(
                    f"search cannot keep its index in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR"
                ) from None
            self._blocks.append(_Block(start, len(paths), len(ids)))

    def holding(self, text: str) -> Iterator[str]:
        """The id of each candidate whose path holds the text, in any case. The text is not empty, and has no NUL."""
        return self._find(os.fsencode(text).lower())

    def ending(self, text: str) -> Iterator[str]:
        return self._find(os.fsencode(text).lower() + _END)

    def _find(self, wanted: bytes) -> Iterator[str]:
        for block in reversed(self._blocks):
            paths = os.pread(self._file.fileno(), block.path_bytes, block.start)
            if wanted in paths:
                ids = os.pread(self._file.fileno(), block.id_bytes, block.start + block.path_bytes).decode().split()
                row, position = 0, 0
                while (found := paths.find(wanted, position)) >= 0:
                    row += paths.count(_END, position, found)
                    yield ids[row]
                    row, position = row + 1, paths.index(_END, found) + 1
