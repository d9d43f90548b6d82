"""Typed rows as Arrow batches, from which Parquet files and pandas tables are both made."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from types import NoneType
from typing import get_args, get_type_hints

import pyarrow as pa

_BATCH_ROWS = 1 << 16
_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64()}


def arrow_schema(kind: type) -> pa.Schema:
    """`kind` is the rows' named tuple."""
    return pa.schema(
        (name, _TYPES[next(option for option in get_args(hint) or [hint] if option is not NoneType)])
        for name, hint in get_type_hints(kind).items()
    )


def arrow_batches(schema: pa.Schema, rows: Iterable[Sequence[object]]) -> Iterator[pa.RecordBatch]:
    remaining = iter(rows)
    for batch in iter(lambda: list(islice(remaining, _BATCH_ROWS)), []):
        yield pa.record_batch(list(map(list, zip(*batch, strict=True))), schema=schema)
