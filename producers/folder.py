"""Find candidate files, and read and reduce them."""

import itertools
import math
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sifter.arrays import Records
from sifter.errors import BadCandidate, SifterError
from sifter.formats.files import Reader, blocks_read, read_ahead
from sifter.formats.fold import Fold
from sifter.formats.names import BEAM_PATTERN, find_beam, is_candidate, is_sidecar, printable
from sifter.reduction.record import RECORD, reduce
from sifter.stream import PIECE_FILES, Batch, Entry

_LONGEST_TEXT = 500  # Of what a file's content puts in its entry, which has to fit in a message.
_FILES_AHEAD = 4


def check_paths(paths: Sequence[str]) -> None:
    for path in paths:
        try:
            os.stat(path)
        except OSError as error:
            raise SifterError(f"{printable(path)}: {error.strerror}") from None


def count_files(paths: Sequence[str]) -> int:
    """How many files `find_files` will give. Raises if a path is missing, or if a folder holds no candidates."""
    check_paths(paths)
    count, entered = 0, set[tuple[int, int]]()
    for path in dict.fromkeys(map(os.path.abspath, paths)):
        count += (found := sum(1 for _ in _find(path, entered)))
        if not found and os.path.isdir(path) and not any(find_files([path])):
            raise SifterError(f"{printable(path)} holds no candidates (.pfd, .phcx or .phcx.gz), at any depth")
    if not count:
        raise SifterError("no candidates were named: give .pfd or .phcx files, or folders of them")
    return count


def find_files(paths: Iterable[str]) -> Iterator[str]:
    """Absolute paths in a stable order: as given, and by name within a folder, with its files before its folders.

    A named file is taken whatever its suffix, unless it is one of prepfold's plots or profiles. Links are followed,
    and no folder is entered twice. A folder that cannot be listed is given as a file, to be quarantined.
    """
    entered: set[tuple[int, int]] = set()
    for path in dict.fromkeys(map(os.path.abspath, paths)):
        yield from _find(path, entered)


def _find(path: str, entered: set[tuple[int, int]]) -> Iterable[str]:
    return _walk(path, entered) if os.path.isdir(path) else () if is_sidecar(path) else (path,)


def _walk(top: str, entered: set[tuple[int, int]]) -> Iterator[str]:
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        try:
            status = os.stat(folder)
            if (status.st_dev, status.st_ino) in entered:
                continue
            entered.add((status.st_dev, status.st_ino))
            names, folders = _list(folder)
        except OSError:
            yield folder
            continue
        prefix = os.path.join(folder, "")
        yield from map(prefix.__add__, sorted(names))
        waiting += sorted(folders, reverse=True)


def _list(folder: str) -> tuple[list[str], list[str]]:
    """A folder's candidate file names, and the paths of its folders."""
    names, folders = [], []
    with os.scandir(folder) as items:
        for item in items:
            if is_folder(item):
                folders.append(item.path)
            elif is_candidate(item.name):
                names.append(item.name)
    return names, folders


def is_folder(item: os.DirEntry[str]) -> bool:
    return os.path.isdir(item) if item.is_symlink() else item.is_dir()


def describe(path: str) -> Entry:
    """A file's size and time. They are taken before it is read, so that a file rewritten meanwhile is read again."""
    try:
        status = os.stat(path)
    except OSError:
        return Entry(path, 0, 0)  # Reading it will say why.
    return Entry(path, status.st_size, status.st_mtime_ns if abs(status.st_mtime_ns) < 1 << 63 else 0)


def reduce_file(
    reader: Reader, path: str, beams: re.Pattern[str] = BEAM_PATTERN, out: Records | None = None
) -> tuple[str, Fold, Records]:
    """A file's id, fold and (1,) record, which is `out` if that is given. Raises `BadCandidate`."""
    identity, fold = reader.read(path)
    records = reduce(fold, out)
    if math.isnan(fold.header.beam):
        records["beam"] = find_beam(path, beams)
    return identity, fold, records


def read_batch(reader: Reader, files: Sequence[Entry], beams: re.Pattern[str] = BEAM_PATTERN) -> Batch:
    """Read and reduce. A bad file becomes an entry with a reason."""
    entries, records, count = [], np.zeros(len(files), RECORD), 0
    for path, size, mtime_ns, *_ in _with_read_ahead(files):
        try:
            identity, fold, _ = reduce_file(reader, path, beams, records[count : count + 1])
        except BadCandidate as error:
            entries.append(Entry(path, size, mtime_ns, reason=str(error)[:_LONGEST_TEXT], seen_ns=time.time_ns()))
        else:
            names = fold.telescope[:_LONGEST_TEXT], fold.observation[:_LONGEST_TEXT]
            entries.append(Entry(path, size, mtime_ns, identity, "", *names, time.time_ns()))
            count += 1
    return Batch(entries, (records[:count],))


def _with_read_ahead(files: Sequence[Entry]) -> Iterator[Entry]:
    """If the first comes from the disk, the disk is kept a few files ahead. Otherwise asking would only cost time."""
    before = blocks_read()
    yield from files[:1]
    asked = 1 if blocks_read() > before else len(files)
    for number, file in enumerate(files[1:], 1):
        while asked < min(number + _FILES_AHEAD, len(files)):
            read_ahead(files[asked].path)
            asked += 1
        yield file


def load(reader: Reader, batch: Batch, beams: re.Pattern[str] = BEAM_PATTERN) -> Batch:
    """The batch with its records, which are read from its files if it has none."""
    return batch if batch.columns else read_batch(reader, batch.entries, beams)


def in_batches(files: Iterator[Entry]) -> Iterator[Batch]:
    """Batches to be read. The first are small, so that a short run reaches every worker too."""
    for size in itertools.count(8, 8):
        if not (chunk := list(itertools.islice(files, min(size, PIECE_FILES)))):
            return
        yield Batch(chunk)
