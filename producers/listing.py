"""Find the new names in folders that are still being written.

File events do not cross machines on NFS or Lustre, so this polls. Each look costs a bounded amount, however many
files there are: only folders whose time stamp has moved are listed.
"""

import logging
import os
import stat
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Ints
from sifter.base.log import event
from sifter.base.text import printable
from sifter.formats.readers import is_candidate
from sifter.producers.folder import count_passed_over, is_folder

_STAMP_S = 2.0  # A folder's time stamp may be this coarse, so a listing within so long of a change is repeated.
_ACTIVE_S = 600.0  # A folder that changed within so long is checked at every look.
_FOLDERS_A_LOOK = 500  # The other folders are checked in turn, so many at each look.
_LISTING_SHARE = 0.2  # A folder so large that listing it is slow takes at most this share of the time.

log = logging.getLogger(__name__)


class Name(NamedTuple):
    path: str
    inode: int  # It stays the same when the file is moved.


@dataclass
class _Folder:
    path: str
    identity: tuple[int, int]
    stamp: tuple[int, int] | None = None
    changed: float = 0.0  # These are times on the monotonic clock.
    listings_due: list[float] = field(default_factory=list)
    rests_until: float = 0.0
    failing: bool = False
    names: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # These are hashes, of 8 bytes a file.
    passed_over: Counter[str] = field(default_factory=Counter)  # These are the other files at the last listing.


class FolderTree:
    """The folders under some roots. Their files that are no candidates are counted in `passed_over`."""

    def __init__(self, roots: Sequence[str], passed_over: Counter[str]) -> None:
        self._roots, self._passed_over = roots, passed_over
        self._folders: dict[str, _Folder] = {}
        self._entered: dict[tuple[int, int], str] = {}
        self._active: dict[str, None] = {}
        self._turns: deque[str] = deque()

    def all_files(self) -> Iterator[str]:
        """Every candidate's path, and an empty string for anything else, which counts towards the sweep's work."""
        yield from (root for root in self._roots if os.path.isfile(root))
        for folder in list(self._folders):
            yield ""
            with suppress(OSError), os.scandir(folder) as items:
                yield from (item.path if is_candidate(item.name) and not is_folder(item) else "" for item in items)

    def new_names(self) -> Iterator[Name]:
        """The candidates that have come since the last call. A folder that cannot be listed is given once as a file."""
        turns = [self._turns.popleft() for _ in range(min(_FOLDERS_A_LOOK, len(self._turns)))]
        self._turns.extend(path for path in turns if path in self._folders)
        for root in self._roots:
            self._enter(root)
        latest = islice(reversed(self._active), _FOLDERS_A_LOOK)
        due = list(dict.fromkeys([*self._roots, *latest, *turns]))[::-1]
        while due:
            folder = self._folders.get(due.pop())
            if not folder:
                continue
            try:
                names, folders = self._list(folder)
            except (FileNotFoundError, NotADirectoryError):
                self._forget(folder)
            except OSError as error:
                if not folder.failing:
                    shown = printable(folder.path)
                    facts = event("unlisted", path=shown, reason=error.strerror)
                    log.warning("cannot list %s, and will keep trying: %s", shown, error.strerror, extra=facts)
                    yield Name(folder.path, 0)
                folder.failing = True
            else:
                yield from (Name(os.path.join(folder.path, name), inode) for name, inode in sorted(names))
                due += [path for path in sorted(folders) if self._enter(path)][::-1]

    def _enter(self, path: str) -> bool:
        """Start to follow a folder. False if it is none, or is already followed under this name or through a link."""
        if path in self._folders:
            return False
        try:
            status = os.stat(path)
        except OSError:
            return False
        if not stat.S_ISDIR(status.st_mode):
            return False
        identity = status.st_dev, status.st_ino
        with suppress(OSError):
            if identity in self._entered and os.path.samefile(self._entered[identity], path):
                return False
        self._entered[identity], self._folders[path] = path, _Folder(path, identity)
        self._turns.append(path)
        return True

    def _forget(self, folder: _Folder) -> None:
        self._recount(folder, Counter())
        del self._folders[folder.path]
        self._active.pop(folder.path, None)
        if self._entered.get(folder.identity) == folder.path:
            del self._entered[folder.identity]

    def _recount(self, folder: _Folder, passed_over: Counter[str]) -> None:
        """A file that has since been renamed, as when a copy is finished, no longer counts as passed over."""
        self._passed_over += passed_over
        self._passed_over -= folder.passed_over
        folder.passed_over = passed_over

    def _list(self, folder: _Folder) -> tuple[list[tuple[str, int]], list[str]]:
        """The names and inodes of the candidates that were not there last time, and the paths of its folders."""
        now = time.monotonic()
        descriptor = os.open(folder.path, os.O_RDONLY | os.O_DIRECTORY)  # Unlike stat, this gets past NFS's cache.
        status = os.fstat(descriptor)
        os.close(descriptor)
        stamp = status.st_mtime_ns, status.st_ctime_ns
        if folder.stamp != stamp:
            folder.listings_due = [now]
            if folder.stamp or time.time() - status.st_mtime < _ACTIVE_S:
                folder.listings_due.append(now + _STAMP_S)
                self._active.pop(folder.path, None)
                self._active[folder.path] = None
            folder.stamp, folder.changed = stamp, now
        elif now - folder.changed > _ACTIVE_S:
            self._active.pop(folder.path, None)
        if not folder.listings_due or now < max(folder.listings_due[0], folder.rests_until):
            return [], []

        names, folders, passed_over = [], [], Counter[str]()
        with os.scandir(folder.path) as items:
            for item in items:
                if is_folder(item):
                    folders.append(item.path)
                elif is_candidate(item.name):
                    names.append((item.name, item.inode()))
                else:
                    count_passed_over(item.name, passed_over)
        self._recount(folder, passed_over)
        listed = np.fromiter(map(hash, names), np.int64, len(names))
        new = np.flatnonzero(~np.isin(listed, folder.names))
        folder.names, folder.failing = listed, False
        folder.listings_due = [due for due in folder.listings_due if due > now]
        folder.rests_until = now + (time.monotonic() - now) / _LISTING_SHARE
        return [names[index] for index in new], folders
