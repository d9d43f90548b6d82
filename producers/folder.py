"""Find the candidate files in a finite input of files and folders."""

import itertools
import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from sifter.base.errors import SifterError
from sifter.base.folders import is_gone
from sifter.base.text import printable
from sifter.formats.names import describe_passed_over, is_sidecar, suffix_passed_over
from sifter.formats.readers import SUFFIXES, is_candidate
from sifter.producers.protocol import History, InputCounts, Producer
from sifter.stream.batches import Batch, Entry, Unread
from sifter.stream.chunks import CHUNK_FILES

VANISHED = "it was listed, and had gone before it could be read"


class FolderProducer(Producer):
    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self.counts = InputCounts()
        self.counts.found = count_files(paths, self.counts.passed_over)

    def batches(self, history: History, stop: threading.Event) -> Iterator[Unread]:
        return in_batches(self._new_files(history))

    def is_in_input(self, path: str) -> bool:
        return lies_under(path, self._paths)

    def hold_back(self, batch: Batch) -> Batch:
        """Nothing is held back, but a file that was listed and has gone since is lost rather than quarantined."""
        skipped = [file.as_lost(VANISHED) if file.size and is_gone(file.path) else file for file in batch.skipped]
        return batch._replace(skipped=skipped)

    def _new_files(self, history: History) -> Iterator[Entry]:
        for file in map(describe, find_files(self._paths)):
            if history.has_file(file):
                self.counts.known += 1
            else:
                yield file


def lies_under(path: str, tops: Iterable[str]) -> bool:
    """Whether there is such a file, and it is one of `tops` or is in one of them."""
    return f"{path}/".startswith(tuple(os.path.join(os.path.abspath(top), "") for top in tops)) and not is_gone(path)


def check_paths(paths: Sequence[str]) -> None:
    for path in paths:
        try:
            os.stat(path)
        except OSError as error:
            raise SifterError(f"{printable(path)}: {error.strerror}") from None


def count_files(paths: Sequence[str], passed_over: Counter[str] | None = None) -> int:
    """How many files `find_files` will give. Raises if a path is missing, or if a folder holds no candidates.

    The folders' other files are added to `passed_over`, by suffix.
    """
    check_paths(paths)
    kinds = f"{', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}"
    count, entered = 0, set[tuple[int, int]]()
    for path in dict.fromkeys(map(os.path.abspath, paths)):
        others = Counter[str]()
        found = sum(1 for _ in _find(path, entered, others))
        count += found
        if passed_over is not None:
            passed_over.update(others)
        if not found and os.path.isdir(path) and not any(find_files([path])):
            held = f"; its files are {describe_passed_over(others)}" if others else ""
            raise SifterError(f"{printable(path)} holds no candidates ({kinds}), at any depth{held}")
    if not count:
        raise SifterError(f"no candidates were named: give {kinds} files, or folders of them")
    return count


def find_files(paths: Iterable[str]) -> Iterator[str]:
    """Absolute paths in a stable order: as given, and by name within a folder, with its files before its folders.

    A named file is taken whatever its suffix, unless it is a sidecar such as a plot. Links are followed, and
    no folder is entered twice. A folder that cannot be listed is given as a file, to be quarantined.
    """
    entered: set[tuple[int, int]] = set()
    for path in dict.fromkeys(map(os.path.abspath, paths)):
        yield from _find(path, entered, None)


def _find(path: str, entered: set[tuple[int, int]], passed_over: Counter[str] | None) -> Iterable[str]:
    if os.path.isdir(path):
        return _walk(path, entered, passed_over)
    return () if is_sidecar(path) else (path,)


def _walk(top: str, entered: set[tuple[int, int]], passed_over: Counter[str] | None) -> Iterator[str]:
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        try:
            status = os.stat(folder)
            if (status.st_dev, status.st_ino) in entered:
                continue
            entered.add((status.st_dev, status.st_ino))
            names, folders = _list(folder, passed_over)
        except OSError:
            yield folder
            continue
        prefix = os.path.join(folder, "")
        yield from map(prefix.__add__, sorted(names))
        waiting += sorted(folders, reverse=True)


def _list(folder: str, passed_over: Counter[str] | None) -> tuple[list[str], list[str]]:
    """A folder's candidate file names, and the paths of its folders."""
    names, folders = [], []
    with os.scandir(folder) as items:
        for item in items:
            if is_folder(item):
                folders.append(item.path)
            elif is_candidate(item.name):
                names.append(item.name)
            elif passed_over is not None:
                count_passed_over(item.name, passed_over)
    return names, folders


def count_passed_over(name: str, passed_over: Counter[str]) -> None:
    suffix = suffix_passed_over(name)
    if suffix is not None:
        passed_over[suffix] += 1


def is_folder(item: os.DirEntry[str]) -> bool:
    return os.path.isdir(item) if item.is_symlink() else item.is_dir()


def describe(path: str) -> Entry:
    """A file's size and time. They are taken before it is read, so that a file rewritten meanwhile is read again."""
    try:
        status = os.stat(path)
    except OSError:
        return Entry(path, 0, 0)  # Reading it will say why.
    return Entry(path, status.st_size, status.st_mtime_ns if abs(status.st_mtime_ns) < 1 << 63 else 0)


def in_batches(files: Iterator[Entry]) -> Iterator[Unread]:
    """The first batches are small, so that a short run reaches every worker too."""
    for size in itertools.count(8, 8):
        batch = list(itertools.islice(files, min(size, CHUNK_FILES)))
        if not batch:
            return
        yield Unread(batch)
