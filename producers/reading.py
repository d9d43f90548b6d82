"""Read candidate files and reduce them to records."""

import math
import re
import time
from collections.abc import Iterator, Sequence

import numpy as np

from sifter.arrays import Records
from sifter.errors import BadCandidate
from sifter.formats.files import Reader, blocks_read, read_ahead
from sifter.formats.fold import Fold
from sifter.formats.names import BEAM_PATTERN, find_beam
from sifter.reduction.record import RECORD, reduce
from sifter.stream import Batch, Entry

_LONGEST_TEXT = 500  # Of what a file's content puts in its entry, which has to fit in a message.
_FILES_AHEAD = 4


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
