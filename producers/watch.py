"""Follow folders that are still being written.

File events do not cross machines on NFS or Lustre, so this polls. Each look costs a bounded amount, however many
files there are: only folders whose time stamp has moved are listed.
"""

import logging
import os
import stat
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from sifter.base.arrays import Ints
from sifter.base.idle import IDLE, Idle
from sifter.base.log import event
from sifter.base.text import printable
from sifter.formats.names import is_sidecar
from sifter.formats.readers import is_candidate
from sifter.producers.folder import check_paths, count_passed_over, describe, in_batches, is_folder
from sifter.producers.protocol import History, InputCounts, Producer
from sifter.reduction.record import load_compiled_code
from sifter.stream.batches import Batch, Entry, Unread

_LOOK_S = 0.4
_SETTLED_S = 60.0  # A file this old is read at once. A younger one has first to look the same twice.
_STAMP_S = 2.0  # A folder's time stamp may be this coarse, so a listing within so long of a change is repeated.
_ACTIVE_S = 600.0  # A folder that changed within so long is checked at every look.
_FOLDERS_A_LOOK = 500  # The other folders are checked in turn, so many at each look.
_SWEEP_FILES = 100  # So many known files are checked at each look, as writing over one leaves no mark on its folder.
_LISTING_SHARE = 0.2  # A folder so large that listing it is slow takes at most this share of the time.

log = logging.getLogger(__name__)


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


@dataclass
class _Waiting:
    file: Entry
    since: float  # When it was first seen with this size and time.
    unreadable: bool = False


class WatchProducer(Producer):
    def __init__(self, paths: Sequence[str], patience_s: float) -> None:
        check_paths(paths)
        self.counts = InputCounts()
        self._roots = [path for path in dict.fromkeys(map(os.path.abspath, paths)) if not is_sidecar(path)]
        self._patience_s = patience_s
        self._folders: dict[str, _Folder] = {}
        self._entered: dict[tuple[int, int], str] = {}
        self._active: dict[str, None] = {}
        self._turns: deque[str] = deque()
        self._waiting: dict[str, _Waiting] = {}
        self._sweep: Iterator[str] = iter(())

    def batches(self, history: History, stop: threading.Event) -> Iterator[Unread | Idle]:
        """`IDLE` follows each look, so the files of one look are in the history before the next look begins."""
        load_compiled_code()
        while not stop.is_set():
            yield from in_batches(self.look(history.has_file))
            yield IDLE
            stop.wait(_LOOK_S)

    def hold_back(self, batch: Batch) -> Batch:
        """A file that cannot be read may still be being written, so it is quarantined only once it has stood still."""
        for entry in batch.candidates.entries:
            self._waiting.pop(entry.path, None)
        quarantined = []
        for entry in batch.skipped:
            waiting = self._waiting.pop(entry.path, None)
            if not waiting and _age_s(entry) > self._patience_s and not _is_gone(entry.path):
                quarantined.append(entry)
            elif waiting and waiting.unreadable:
                quarantined.append(entry._replace(reason=f"{entry.reason} (unchanged for {self._patience_s:g} s)"))
            else:
                file = Entry(entry.path, entry.size, entry.mtime_ns)
                self._waiting[entry.path] = _Waiting(file, time.monotonic(), unreadable=True)
        return batch._replace(skipped=quarantined)

    def look(self, is_known: Callable[[Entry], bool]) -> Iterator[Entry]:
        """The files that are now ready to be read."""
        ready = dict.fromkeys(self._settled(is_known))
        self._sweep_on(is_known)
        yield from ready
        for file in (describe(path) for path in self._new_names() if path not in self._waiting):
            if file in ready or is_known(file):
                continue
            if _age_s(file) > _SETTLED_S:
                yield file
            else:
                self._waiting[file.path] = _Waiting(file, time.monotonic())

    def _settled(self, is_known: Callable[[Entry], bool]) -> Iterator[Entry]:
        """The waiting files that have not changed since the last look."""
        now = time.monotonic()
        for path, waiting in list(self._waiting.items()):
            file = describe(path)
            if _is_gone(path) or is_known(file):
                del self._waiting[path]
            elif file != waiting.file:
                self._waiting[path] = _Waiting(file, now)
            elif not waiting.unreadable or now - waiting.since >= self._patience_s:
                yield file

    def _sweep_on(self, is_known: Callable[[Entry], bool]) -> None:
        """Check the next few of all the files, to find those that were written over."""
        paths = list(islice(self._sweep, _SWEEP_FILES))
        if not paths:
            self._sweep = self._all_files()
        for file in (describe(path) for path in paths if path and path not in self._waiting):
            if not is_known(file):
                self._waiting[file.path] = _Waiting(file, time.monotonic())

    def _all_files(self) -> Iterator[str]:
        """Every candidate's path, and an empty string for anything else, which counts towards the sweep's work."""
        yield from (root for root in self._roots if os.path.isfile(root))
        for folder in list(self._folders):
            yield ""
            with suppress(OSError), os.scandir(folder) as items:
                yield from (item.path if is_candidate(item.name) and not is_folder(item) else "" for item in items)

    def _new_names(self) -> Iterator[str]:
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
                folder.failing = True
            else:
                yield from (os.path.join(folder.path, name) for name in sorted(names))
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
        self.counts.passed_over += passed_over
        self.counts.passed_over -= folder.passed_over
        folder.passed_over = passed_over

    def _list(self, folder: _Folder) -> tuple[list[str], list[str]]:
        """The names of the candidates that were not there last time, and the paths of its folders."""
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

        names, hashes, folders, passed_over = [], [], [], Counter[str]()
        with os.scandir(folder.path) as items:
            for item in items:
                if is_folder(item):
                    folders.append(item.path)
                elif is_candidate(item.name):
                    names.append(item.name)
                    hashes.append(hash((item.name, item.inode())))
                else:
                    count_passed_over(item.name, passed_over)
        self._recount(folder, passed_over)
        listed = np.array(hashes, np.int64)
        new = np.flatnonzero(~np.isin(listed, folder.names))
        folder.names, folder.failing = listed, False
        folder.listings_due = [due for due in folder.listings_due if due > now]
        folder.rests_until = now + (time.monotonic() - now) / _LISTING_SHARE
        return [names[index] for index in new], folders


def _is_gone(path: str) -> bool:
    """A file in a folder that may be listed but not entered is still there, to be quarantined."""
    try:
        os.lstat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def _age_s(file: Entry) -> float:
    return time.time() - file.mtime_ns / 1e9
