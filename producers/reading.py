"""Read candidate files and reduce them to records."""

import math
import re
import time
from collections.abc import Iterator, Sequence

import numpy as np

from sifter.base.arrays import Records
from sifter.base.errors import BadCandidate
from sifter.formats.files import Reader, blocks_read, read_ahead
from sifter.formats.fold import Fold
from sifter.formats.names import compile_beam_pattern, find_beam
from sifter.reduction.record import RECORD, reduce
from sifter.stream.batches import Batch, Candidates, Entry, Unread

_LONGEST_TEXT = 500  # A file's own text is cut to this length, since its entry has to fit in a message.
_FILES_AHEAD = 4


def reduce_file(
    reader: Reader, path: str, beam_pattern: re.Pattern[str] | None = None, out: Records | None = None
) -> tuple[str, Fold, Records]:
    """A file's id, fold and (1,) record, which is `out` if that is given. Raises `BadCandidate`."""
    identity, fold = reader.read(path)
    records = reduce(fold, out)
    if math.isnan(fold.header.beam):
        records["beam"] = find_beam(path, beam_pattern)
    return identity, fold, records


class BatchReader:
    """The reading stage. Each worker has its own copy."""

    def __init__(self, beam_pattern: str | None = None) -> None:
        self._reader = Reader()
        self._beam_pattern = None if beam_pattern is None else compile_beam_pattern(beam_pattern)

    def read(self, found: Unread | Batch) -> Batch:
        """A bad file is skipped, with the reason. A batch from an archive or a table already has its records."""
        if isinstance(found, Batch):
            return found
        entries: list[Entry] = []
        quarantined = []
        records = np.zeros(len(found.files), RECORD)
        for path, size, mtime_ns, *_ in _with_read_ahead(found.files):
            record = records[len(entries) : len(entries) + 1]
            try:
                identity, fold, _ = reduce_file(self._reader, path, self._beam_pattern, record)
            except BadCandidate as error:
                reason = str(error)[:_LONGEST_TEXT]
                quarantined.append(Entry(path, size, mtime_ns, reason=reason, seen_ns=time.time_ns()))
            else:
                names = fold.telescope[:_LONGEST_TEXT], fold.observation[:_LONGEST_TEXT]
                entries.append(Entry(path, size, mtime_ns, identity, "", *names, time.time_ns()))
        return Batch(Candidates(entries, {"records": records[: len(entries)]}), quarantined)


def _with_read_ahead(files: Sequence[Entry]) -> Iterator[Entry]:
    """Keep the disk a few files ahead, if the first file came from the disk. For cached files that only costs time."""
    before = blocks_read()
    yield from files[:1]
    asked = 1 if blocks_read() > before else len(files)
    for number, file in enumerate(files[1:], 1):
        while asked < min(number + _FILES_AHEAD, len(files)):
            read_ahead(files[asked].path)
            asked += 1
        yield file
