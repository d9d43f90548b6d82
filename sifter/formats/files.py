"""Read a candidate file of any format from disk."""

import os
import resource
import stat
import sys
from contextlib import suppress

import numpy as np
import xxhash

from sifter.errors import BadCandidate
from sifter.formats import pfd, phcx, prepfold
from sifter.formats.fold import Fold
from sifter.formats.names import is_phcx

MAX_PFD_BYTES = 256 << 20  # Real files are 0.1 to 10 MB.
_KEPT_BYTES = 16 << 20
_PAGE_BYTES = 4096
_OPEN_FLAGS = os.O_RDONLY | os.O_NONBLOCK  # Opening a named pipe must not wait.


def _allocate(size: int) -> memoryview:
    """A buffer that starts in mid-page. On AMD Zen, a read to just past a page's start is 7 times slower."""
    space = np.empty(size + _PAGE_BYTES, np.uint8)
    return space[(_PAGE_BYTES // 2 - space.ctypes.data) % _PAGE_BYTES :].data


def blocks_read() -> int:
    """By this process so far, from disks and not from memory."""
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


class Reader:
    """Reads file after file into one buffer. Not for sharing between threads."""

    def __init__(self) -> None:
        self._buffer = _allocate(_KEPT_BYTES)

    def __reduce__(self) -> tuple[type["Reader"], tuple[()]]:
        return Reader, ()

    def read(self, path: str) -> tuple[str, Fold]:
        """A file's id (the hash of its bytes) and its fold. Raises `BadCandidate`."""
        is_xml = is_phcx(path)
        try:
            data = self._load(path, is_xml)
        except OSError as error:
            raise BadCandidate(f"unreadable: {error.strerror}") from None
        fold = phcx.parse(bytes(data)) if is_xml else prepfold.align(pfd.parse(data))
        return xxhash.xxh3_128_hexdigest(data), fold

    def _load(self, path: str, is_xml: bool) -> memoryview:
        descriptor = os.open(path, _OPEN_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise BadCandidate("not a regular file")
            data = self._space_for(descriptor, status.st_size, is_xml)
            filled = 0
            while filled < len(data):
                if not (count := os.readv(descriptor, [data[filled:]])):
                    raise BadCandidate("cut off: the file shrank while it was being read")
                filled += count
            return data
        finally:
            os.close(descriptor)

    def _space_for(self, descriptor: int, size: int, is_xml: bool) -> memoryview:
        if size == 0:
            raise BadCandidate("empty file")
        limit = phcx.MAX_BYTES if is_xml else MAX_PFD_BYTES
        padding = -size % 8  # A .pfd's doubles run to its end, so aligning the end aligns them all.
        large = padding + size > _KEPT_BYTES
        if large and not is_xml:
            pfd.find_layout(memoryview(os.pread(descriptor, pfd.HEADER_BYTES, 0)), size)
        if size > limit:
            raise BadCandidate(f"{size:,} bytes is over the limit of {limit >> 20} MiB")
        buffer = _allocate(padding + size) if large else self._buffer
        return buffer[padding : padding + size]
