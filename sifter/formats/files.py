"""Read a candidate file of any format from disk."""

import os
import resource
import stat
import sys
from contextlib import suppress

import numpy as np
import xxhash

from sifter.base.errors import BadCandidate
from sifter.formats.fold import Fold
from sifter.formats.pulsarx import find_telescope
from sifter.formats.readers import HEAD_BYTES, PSRFITS, Format, format_by_name, format_of

UNREADABLE = "unreadable: "  # This begins the reason for a file that the system would not give.
_KEPT_BYTES = 16 << 20  # A larger file gets a buffer of its own.
_PAGE_BYTES = 4096
_OPEN_FLAGS = os.O_RDONLY | os.O_NONBLOCK  # Opening a named pipe must not wait.


def _allocate(size: int) -> memoryview:
    """A buffer that starts in mid-page. On AMD Zen, a read to just past a page's start is 7 times slower."""
    space = np.empty(size + _PAGE_BYTES, np.uint8)
    return space[(_PAGE_BYTES // 2 - space.ctypes.data) % _PAGE_BYTES :].data


def blocks_read() -> int:
    """How many blocks this process has read from disks, as against from the cache."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock


def read_ahead(path: str) -> None:
    """Have the system start on a file that will be read soon. A fault is left for that reading to report."""
    if sys.platform == "linux":
        with suppress(OSError):
            descriptor = os.open(path, _OPEN_FLAGS)
            try:
                os.posix_fadvise(descriptor, 0, _KEPT_BYTES, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)


def is_psrfits(path: str) -> bool:
    """By its content, or by its name if the file has gone."""
    with suppress(OSError):
        descriptor = os.open(path, _OPEN_FLAGS)
        try:
            return PSRFITS.recognises(memoryview(os.pread(descriptor, _PAGE_BYTES, 0)), os.fstat(descriptor).st_size)
        finally:
            os.close(descriptor)
    return format_by_name(path) is PSRFITS


class Reader:
    """Reads file after file into one buffer, so each thread needs its own."""

    def __init__(self) -> None:
        self._buffer = _allocate(_KEPT_BYTES)

    def __reduce__(self) -> tuple[type["Reader"], tuple[()]]:
        return Reader, ()

    def read(self, path: str) -> tuple[str, Fold]:
        """A file's id (the hash of its bytes) and its fold. Raises `BadCandidate`.

        The fold's cube may lie in the buffer, so it is valid only until the next file is read.
        """
        identity, kind, data = self.load(path)
        fold = kind.parse(data)
        if not fold.telescope:
            fold = fold._replace(telescope=find_telescope(path))
        return identity, fold

    def load(self, path: str) -> tuple[str, Format, memoryview]:
        """A file's id, its format and its bytes, which are valid until the next file is read. Raises `BadCandidate`."""
        try:
            kind, data = self._load(path)
        except OSError as error:
            raise BadCandidate(f"{UNREADABLE}{error.strerror}") from None
        return xxhash.xxh3_128_hexdigest(data), kind, data

    def _load(self, path: str) -> tuple[Format, memoryview]:
        descriptor = os.open(path, _OPEN_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise BadCandidate("not a regular file")
            size = status.st_size
            if size == 0:
                raise BadCandidate("empty file")
            padding = -size % 8  # A .pfd's doubles run to its end, so aligning the end aligns them all.
            if padding + size <= _KEPT_BYTES:
                data = _fill(descriptor, self._buffer[padding : padding + size])
                return _check_size(format_of(path, data, size), size), data
            head = memoryview(os.pread(descriptor, HEAD_BYTES, 0))
            kind = format_of(path, head, size)
            if kind.check_head:
                kind.check_head(head, size)
            return _check_size(kind, size), _fill(descriptor, _allocate(padding + size)[padding : padding + size])
        finally:
            os.close(descriptor)


def _check_size(kind: Format, size: int) -> Format:
    if size > kind.max_bytes:
        raise BadCandidate(f"{size:,} bytes is over the limit of {kind.max_bytes >> 20} MiB")
    return kind


def _fill(descriptor: int, space: memoryview) -> memoryview:
    filled = 0
    while filled < len(space):
        count = os.readv(descriptor, [space[filled:]])
        if not count:
            raise BadCandidate("cut off: the file shrank while it was being read")
        filled += count
    return space
