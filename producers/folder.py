"""Find candidate files, and read and reduce them."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sifter.arrays import Records
from sifter.errors import BadCandidate, SifterError
from sifter.formats.files import Reader
from sifter.formats.fold import Fold
from sifter.formats.names import BEAM_PATTERN, find_beam, is_candidate, is_sidecar, printable
from sifter.reduction.record import RECORD, reduce
from sifter.stream import Batch, Entry


def count_files(paths: Sequence[str]) -> int:
    """How many files `find_files` will give. Raises if a path is missing, or if a folder holds no candidates."""
    for path in paths:
        try:
            os.stat(path)
        except OSError as error:
            raise SifterError(f"{printable(path)}: {error.strerror}") from None
        if os.path.isdir(path) and not any(find_files([path])):
            raise SifterError(f"{printable(path)} holds no candidates (.pfd, .phcx or .phcx.gz), at any depth")
    if not (count := sum(1 for _ in find_files(paths))):
        raise SifterError("no candidates were named: give .pfd or .phcx files, or folders of them")
    return count


def find_files(paths: Iterable[str]) -> Iterator[str]:
    """Absolute paths in a stable order: as given, and by name within a folder, with its files before its folders.

    A named file is taken whatever its suffix, unless it is one of prepfold's plots or profiles. Links are followed,
    and no folder is entered twice. A folder that cannot be listed is given as a file, to be quarantined.
    """
    entered: set[tuple[int, int]] = set()
    for path in dict.fromkeys(map(os.path.abspath, paths)):
        if os.path.isdir(path):
            yield from _walk(path, entered)
        elif not is_sidecar(path):
            yield path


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
        yield from (prefix + name for name in sorted(names))
        waiting += sorted(folders, reverse=True)


def _list(folder: str) -> tuple[list[str], list[str]]:
    """A folder's candidate file names, and the paths of its folders."""
    names, folders = [], []
    with os.scandir(folder) as items:
        for item in items:
            if os.path.isdir(item) if item.is_symlink() else item.is_dir():
                folders.append(item.path)
            elif is_candidate(item.name):
                names.append(item.name)
    return names, folders


def describe(path: str) -> Entry:
    """A file's size and time. They are taken before it is read, so that a file rewritten meanwhile is read again."""
    try:
        status = os.stat(path)
    except OSError:
        return Entry(path, 0, 0)  # Reading it will say why.
    return Entry(path, status.st_size, status.st_mtime_ns)


def reduce_file(reader: Reader, path: str, beams: re.Pattern[str] = BEAM_PATTERN) -> tuple[str, Fold, Records]:
    """A file's id, fold and (1,) record. Raises `BadCandidate`."""
    identity, fold = reader.read(path)
    records = reduce(fold)
    if math.isnan(fold.header.beam):
        records["beam"] = find_beam(path, beams)
    return identity, fold, records


def read_batch(reader: Reader, files: Sequence[Entry], beams: re.Pattern[str] = BEAM_PATTERN) -> Batch:
    """Read and reduce. A bad file becomes an entry with a reason."""
    entries, records, count = [], np.empty(len(files), RECORD), 0
    for file in files:
        try:
            identity, fold, records[count : count + 1] = reduce_file(reader, file.path, beams)
        except BadCandidate as error:
            entries.append(file._replace(reason=str(error)))
        else:
            entries.append(Entry(file.path, file.size, file.mtime_ns, identity, "", fold.telescope, fold.observation))
            count += 1
    return Batch(entries, (records[:count],))
