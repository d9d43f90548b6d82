"""Read candidate files and reduce them to records."""

import math
import re
import time
from collections.abc import Iterator, Sequence

import numpy as np

from sifter.base.arrays import Records
from sifter.base.errors import BadCandidate
from sifter.base.memory import within_free_memory
from sifter.formats.files import Reader, blocks_read, read_ahead
from sifter.formats.fold import Fold
from sifter.formats.names import compile_beam_pattern, find_beam
from sifter.producers.shadows import Shadows
from sifter.reduction.record import RECORD, load_compiled_code, reduce
from sifter.stream.batches import Batch, Candidates, Entry, Unread

_LONGEST_TEXT = 500  # A file's own text is cut to this length, since its entry has to fit in a message.
_FILES_AHEAD = 4
_LARGE_BYTES = 8 << 20  # From this size a file may need more memory than is free,
_MEMORY_A_BYTE = 32  # which is at most so much for each of its bytes.
_TOO_LARGE = "it does not fit within the limit on this run's memory: run again with more"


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

    def __init__(self, beam_pattern: str | None = None, shadows: Shadows | None = None) -> None:
        self._reader, self._shadows = Reader(), shadows
        self._has_compiled_code = False
        self._beam_pattern = None if beam_pattern is None else compile_beam_pattern(beam_pattern)

    def read(self, found: Unread | Batch) -> Batch:
        """A bad file is skipped, with the reason. A batch from an archive or a table already has its records."""
        if isinstance(found, Batch):
            return found
        entries: list[Entry] = []
        quarantined = []
        records = np.zeros(len(found.files), RECORD)
        for file in _with_read_ahead(found.files):
            read = self._read if file.size < _LARGE_BYTES else self._read_large
            try:
                entries.append(read(file, records[len(entries) : len(entries) + 1]))
            except (BadCandidate, MemoryError) as error:
                reason = _TOO_LARGE if isinstance(error, MemoryError) else str(error)[:_LONGEST_TEXT]
                quarantined.append(file._replace(reason=reason, seen_ns=time.time_ns()))
                records[len(entries)] = np.zeros((), RECORD)
        return Batch(Candidates(entries, {"records": records[: len(entries)]}), quarantined)

    def _read(self, file: Entry, record: Records) -> Entry:
        identity, fold, _ = reduce_file(self._reader, file.path, self._beam_pattern, record)
        names = fold.telescope[:_LONGEST_TEXT], fold.observation[:_LONGEST_TEXT]
        shadow = self._shadows.is_recovered(identity, fold) if self._shadows else None
        return Entry(*file[:3], identity, "", *names, time.time_ns(), shadow)

    def _read_large(self, file: Entry, record: Records) -> Entry:
        if not self._has_compiled_code:  # The compiler does not survive a lack of memory.
            load_compiled_code()
            self._has_compiled_code = True
        with within_free_memory(_MEMORY_A_BYTE * file.size):
            return self._read(file, record)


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
