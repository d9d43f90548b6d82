"""Follow folders that are still being written, and give each new file once it is ready to be read."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from sifter.base.folders import is_gone
from sifter.base.idle import IDLE, Idle
from sifter.base.log import event
from sifter.base.text import printable
from sifter.formats.files import UNREADABLE
from sifter.formats.names import is_sidecar
from sifter.producers.folder import VANISHED, check_paths, describe, in_batches, lies_under
from sifter.producers.listing import FolderTree
from sifter.producers.protocol import History, InputCounts, Producer
from sifter.reduction.record import load_compiled_code
from sifter.stream.batches import Batch, Candidates, Entry, Unread

_LOOK_S = 0.4
_SETTLED_S = 60.0  # A file this old is read at once. A younger one has first to look the same twice.
_SWEEP_FILES = 100  # So many known files are checked at each look, as writing over one leaves no mark on its folder.
_MOVE_S = 3.0  # A file that goes before it is read has so long to turn up under another name, or else it is lost.
_MARKS_KEPT = 30_000

log = logging.getLogger(__name__)


@dataclass
class _Waiting:
    file: Entry
    since: float  # When it was first seen with this size and time, or found to be gone, on the monotonic clock.
    inode: int = 0
    has_failed: bool = False  # Whether a reading of it, with this size and time, has failed.


class _Arrivals:
    """The files that were listed lately, by which a file that has gone is known to have been moved."""

    def __init__(self) -> None:
        self._newer: dict[int, int] = {}  # The keys are hashes of a file's marks, and the values of its latest path.
        self._older: dict[int, int] = {}

    def add(self, file: Entry, inode: int) -> None:
        if len(self._newer) >= _MARKS_KEPT:
            self._newer, self._older = {}, self._newer
        self._newer |= dict.fromkeys(self._marks(file, inode), hash(file.path))

    def has_moved(self, file: Entry, inode: int) -> bool:
        paths = (self._newer.get(mark, self._older.get(mark)) for mark in self._marks(file, inode))
        return any(path not in (None, hash(file.path)) for path in paths)

    @staticmethod
    def _marks(file: Entry, inode: int) -> Iterator[int]:
        """Inodes are reused, and names and times are shared, so it takes two of the three to know a file again."""
        name, state = os.path.basename(file.path), (file.size, file.mtime_ns)
        return map(hash, ((inode, name), (inode, state), (name, state)))


class WatchProducer(Producer):
    def __init__(self, paths: Sequence[str], patience_s: float) -> None:
        check_paths(paths)
        self.counts = InputCounts()
        self._roots = [path for path in dict.fromkeys(map(os.path.abspath, paths)) if not is_sidecar(path)]
        self._devices = {root: os.stat(root).st_dev for root in self._roots if os.path.isdir(root)}
        self._patience_s = patience_s
        self._tree = FolderTree(self._roots, self.counts.passed_over)
        self._waiting: dict[str, _Waiting] = {}
        self._gone: deque[_Waiting] = deque()  # These went before they were read.
        self._arrivals = _Arrivals()
        self._closed: dict[str, None] = {}  # These could not be opened.
        self._sweep: Iterator[str] = iter(())

    def batches(self, history: History, stop: threading.Event) -> Iterator[Unread | Batch | Idle]:
        """`IDLE` follows each look, so the files of one look are in the history before the next look begins."""
        load_compiled_code()
        while not stop.is_set():
            yield from in_batches(self.look(history.has_file))
            lost = self._take_lost(_MOVE_S)
            if lost:
                yield Batch(Candidates(), lost)
            yield IDLE
            stop.wait(_LOOK_S)

    def is_in_input(self, path: str) -> bool:
        return lies_under(path, self._roots)

    def left_over(self) -> list[Entry]:
        self._note_gone()
        for name in self._tree.new_names() if self._gone else ():
            self._arrivals.add(describe(name.path), name.inode)
        return self._take_lost(0)

    def hold_back(self, batch: Batch) -> Batch:
        """A file that cannot be read may still be being written, so it is quarantined only once it has stood still."""
        for entry in batch.candidates.entries:
            self._waiting.pop(entry.path, None)
        skipped = []
        for entry in batch.skipped:
            waiting = self._waiting.pop(entry.path, None)
            is_there = not is_gone(entry.path)
            if entry.is_lost or (is_there and not waiting and _age_s(entry) > self._patience_s):
                skipped.append(entry)
            elif is_there and waiting and waiting.has_failed:
                skipped.append(entry._replace(reason=f"{entry.reason} (unchanged for {self._patience_s:g} s)"))
            else:
                file, inode = Entry(entry.path, entry.size, entry.mtime_ns), waiting.inode if waiting else 0
                self._waiting[entry.path] = _Waiting(file, time.monotonic(), inode, has_failed=True)
            if entry.reason.startswith(UNREADABLE) and not _opens(entry.path):
                self._closed[entry.path] = None
        return batch._replace(skipped=skipped)

    def look(self, is_known: Callable[[Entry], bool]) -> Iterator[Entry]:
        """The files that are now ready to be read."""
        self._check_roots()
        self._note_gone()
        ready = dict.fromkeys([*self._settled(is_known), *self._reopened()])
        self._sweep_on(is_known)
        yield from ready
        for path, inode in self._tree.new_names():
            file = describe(path)
            self._arrivals.add(file, inode)
            if path in self._waiting or file in ready or is_known(file):
                continue
            if _age_s(file) > _SETTLED_S and file.mtime_ns:
                yield file
            else:
                self._waiting[path] = _Waiting(file, time.monotonic(), inode)

    def _check_roots(self) -> None:
        fault = next(filter(None, map(self._fault_of, self._devices)), None)
        if fault and fault != self.fault:
            log.error("%s; waiting for it", fault, extra=event("input_away", fault=fault))
        elif self.fault and not fault:
            log.warning("the input is back", extra=event("input_back"))
        self.fault = fault

    def _fault_of(self, root: str) -> str | None:
        """A file system that is unmounted leaves an empty folder, on another device."""
        try:
            with os.scandir(root) as items:
                device = os.stat(root).st_dev
                if device != self._devices[root] and not any(items):
                    return f"the input folder {printable(root)} is no longer mounted"
        except OSError as error:
            return f"the input folder {printable(root)} cannot be listed: {error.strerror}"
        self._devices[root] = device
        return None

    def _note_gone(self) -> None:
        for path in list(filter(is_gone, self._waiting)):
            gone = self._waiting.pop(path)
            gone.since = time.monotonic()
            self._gone.append(gone)

    def _take_lost(self, gone_for_s: float) -> list[Entry]:
        lost = []
        while self._gone and time.monotonic() - self._gone[0].since >= gone_for_s:
            gone = self._gone.popleft()
            if is_gone(gone.file.path) and not self._arrivals.has_moved(gone.file, gone.inode):
                lost.append(gone.file.as_lost(VANISHED))
        return lost

    def _settled(self, is_known: Callable[[Entry], bool]) -> Iterator[Entry]:
        """The waiting files that have not changed since the last look."""
        now = time.monotonic()
        for path, waiting in list(self._waiting.items()):
            file = describe(path)
            if file != waiting.file:
                self._waiting[path] = _Waiting(file, now, waiting.inode)
            elif not waiting.has_failed and is_known(file):
                del self._waiting[path]
            elif now - waiting.since >= self._patience_s or not (waiting.has_failed or _has_holes(file)):
                yield file

    def _reopened(self) -> Iterator[Entry]:
        """Check the next few files that could not be opened. A `chmod` changes neither their size nor their time."""
        for path in list(islice(self._closed, _SWEEP_FILES)):
            del self._closed[path]
            if _opens(path):
                self._waiting[path] = _Waiting(describe(path), time.monotonic())
                yield self._waiting[path].file
            elif not is_gone(path) and not os.path.isdir(path):
                self._closed[path] = None

    def _sweep_on(self, is_known: Callable[[Entry], bool]) -> None:
        """Check the next few of all the files, to find those that were written over."""
        paths = list(islice(self._sweep, _SWEEP_FILES))
        if not paths:
            self._sweep = self._tree.all_files()
        for file in (describe(path) for path in paths if path and path not in self._waiting):
            if not is_known(file) and not is_gone(file.path):  # The sweep's listing may be long out of date.
                self._waiting[file.path] = _Waiting(file, time.monotonic())


def _has_holes(file: Entry) -> bool:
    """A copy that is made in several pieces at once has its full size, and holes where pieces are still to come."""
    with suppress(OSError):
        descriptor = os.open(file.path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.lseek(descriptor, 0, os.SEEK_HOLE) < file.size
        finally:
            os.close(descriptor)
    return False


def _opens(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK, effective_ids=True)


def _age_s(file: Entry) -> float:
    return time.time() - file.mtime_ns / 1e9
