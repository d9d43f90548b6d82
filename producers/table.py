"""The rows of feature tables as candidates."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from sifter.bundle import Bundle
from sifter.errors import SifterError
from sifter.formats.features import FeatureTable, is_table, read_features
from sifter.formats.names import is_candidate, printable
from sifter.producers.folder import describe
from sifter.reduction.record import from_features
from sifter.stream import Batch, Entry

_BATCH_ROWS = 512


def names_tables(paths: Sequence[str], bundle: Bundle) -> bool:
    """Whether a run on `paths` is one on feature tables."""
    return not bundle.cnn or (bool(paths) and all(is_table(path) and not os.path.isdir(path) for path in paths))


def read_tables(paths: Sequence[str], bundle: Bundle) -> Iterator[Batch]:
    """Every table is read and checked at once, before the first batch is asked for."""
    tables = []
    for path in dict.fromkeys(map(os.path.abspath, paths)):
        if os.path.isdir(path) or is_candidate(os.path.basename(path)):
            raise SifterError(
                f"model {bundle.identity} was trained on a feature table, and {printable(path)} is not one"
            )
        file, table = describe(path), read_features(Path(path))
        bundle.check_table(printable(path), table.features)
        tables.append((file, _hash(file), table))
    return (batch for found in tables for batch in _batches(*found))


def _hash(file: Entry) -> bytes:
    """Of a file that has just been read, and that was as `file` says before that."""
    with suppress(OSError):
        content = xxhash.xxh3_128_digest(Path(file.path).read_bytes())
        if describe(file.path) == file:
            return content
    raise SifterError(f"{printable(file.path)} changed while it was being read: run again when it is complete")


def _batches(file: Entry, content: bytes, table: FeatureTable) -> Iterator[Batch]:
    def entry(row: int) -> Entry:
        identity = "" if row in table.faults else xxhash.xxh3_128_hexdigest(content + b"#%d" % (row + 1))
        return file._replace(path=f"{file.path}#{row + 1}", id=identity, reason=table.faults.get(row, ""))

    for start in range(0, len(table.features), _BATCH_ROWS):
        features = table.features[start : start + _BATCH_ROWS]
        entries = [entry(start + row) for row in range(len(features))]
        yield Batch(entries, (from_features(features[~np.isnan(features[:, 0])]),))
