"""The rows of feature tables as candidates."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import xxhash

from sifter.base.errors import SifterError
from sifter.base.text import printable
from sifter.formats.features import FeatureTable, is_table, read_features
from sifter.formats.readers import is_candidate
from sifter.producers.folder import check_paths, describe
from sifter.producers.protocol import History, InputCounts, Producer
from sifter.reduction.record import from_features
from sifter.scoring.bundle import Bundle
from sifter.stream.batches import Batch, Candidates, Entry

_BATCH_ROWS = 512


def names_tables(paths: Sequence[str]) -> bool:
    return bool(paths) and all(is_table(path) and not os.path.isdir(path) for path in paths)


class TableProducer(Producer):
    """Every table is read and checked when this is made."""

    def __init__(self, paths: Sequence[str], bundle: Bundle) -> None:
        check_paths(paths)
        self._tables = []
        for path in dict.fromkeys(map(os.path.abspath, paths)):
            if os.path.isdir(path) or is_candidate(os.path.basename(path)):
                raise SifterError(
                    f"model {bundle.identity} was trained on a feature table, and {printable(path)} is not one"
                )
            file, table = describe(path), read_features(Path(path))
            bundle.check_table(printable(path), table.features)
            self._tables.append((file, _hash(file), table))
        self.counts = InputCounts(sum(len(table.features) for _, _, table in self._tables))

    def batches(self, history: History, stop: threading.Event) -> Iterator[Batch]:
        for file, digest, table in self._tables:
            for start in range(0, len(table.features), _BATCH_ROWS):
                yield _batch(file, digest, table, range(start, min(start + _BATCH_ROWS, len(table.features))))


def _hash(file: Entry) -> bytes:
    """The hash of a file that has just been read. `file` describes it as it was before that."""
    with suppress(OSError):
        digest = xxhash.xxh3_128_digest(Path(file.path).read_bytes())
        if describe(file.path) == file:
            return digest
    raise SifterError(f"{printable(file.path)} changed while it was being read: run again when it is complete")


def _batch(file: Entry, digest: bytes, table: FeatureTable, rows: range) -> Batch:
    def entry(row: int) -> Entry:
        identity = "" if row in table.faults else xxhash.xxh3_128_hexdigest(digest + b"#%d" % (row + 1))
        return file._replace(path=f"{file.path}#{row + 1}", id=identity, reason=table.faults.get(row, ""))

    good = [row for row in rows if row not in table.faults]
    candidates = Candidates(list(map(entry, good)), {"records": from_features(table.features[good])})
    return Batch(candidates, [entry(row) for row in rows if row in table.faults])
