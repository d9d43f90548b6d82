"""The stream as Arrow tables. Kafka messages and Parquet archives share these columns."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

import flatbuffers  # type: ignore[import-untyped]
import numpy as np
import pyarrow as pa

from sifter.base.arrays import Records
from sifter.base.errors import SifterError
from sifter.base.text import printable
from sifter.reduction.record import FEATURE_KIND, RECORD, REFINEMENT
from sifter.stream.batches import Candidates, Entry
from sifter.stream.chunks import CHUNK_FILES, Chunk

SCHEMA_VERSION = 2
MAX_BYTES = 16 << 20  # No message may be larger. A full chunk has 0.6 MB.
CANDIDATE, DUPLICATE, QUARANTINED, BREAK = "candidate", "duplicate", "quarantined", "break"
TIME = pa.timestamp("ns", "UTC")


def _arrow_type(field: np.dtype[Any]) -> pa.DataType:
    if not field.shape:
        return pa.from_numpy_dtype(field)
    return pa.binary() if field.base == np.uint8 else pa.list_(pa.from_numpy_dtype(field.base))


FILE_SCHEMA = pa.schema(
    {
        "stream": pa.string(),
        "unit": pa.int64(),
        "index": pa.int32(),  # This counts the unit's candidates.
        "kind": pa.string(),
        "seen": TIME,
        "path": pa.string(),
        "raw_path": pa.binary(),  # This is null unless the path is not UTF-8.
        "size": pa.int64(),
        "mtime": TIME,
        "id": pa.string(),
        "reason": pa.string(),
        "telescope": pa.string(),
        "observation": pa.string(),
        "shadow": pa.bool_(),  # This is null unless a pulsar was simulated in a copy of the fold.
    }
)
RECORD_SCHEMA = pa.schema({name: _arrow_type(RECORD[name]) for name in RECORD.names or ()})
SCHEMA = pa.unify_schemas([FILE_SCHEMA, RECORD_SCHEMA])

# Version 1 is still read. Its records were not refined, so they lack the REFINEMENT columns, and these are the file's.
# It has no shadows either.
_OLDEST_VERSION = 1
_UNREFINED = {"file_period_s": "period_s", "file_dm": "dm", "file_snr": "snr"}

_STAMP = b"sifter"
_CHUNK_STAMP = {"stream": str, "unit": int, "candidates_before": int, "files_before": int, "closes": bool}
_LARGEST = {"profile": 1e4, "dm_curve": np.inf, "features": np.inf, "evidence": 1e4}  # No real record comes near.
_HEADER_SLOT, _COMPRESSION_SLOT = 8, 10  # These are `Message.header` and `RecordBatch.compression` in Message.fbs.
_STREAM_NAME = re.compile(r"[0-9A-Za-z_]{1,64}")  # It goes into the names of an archive's files.


class Undecodable(SifterError):
    """A message or a part of an archive is not what this release writes."""


def is_stream_name(name: str) -> bool:
    return bool(_STREAM_NAME.fullmatch(name))


def stamped(table: pa.Table, **stamp: object) -> pa.Table:
    versions = {"version": SCHEMA_VERSION, "feature_kind": FEATURE_KIND}
    return table.replace_schema_metadata({_STAMP: json.dumps(versions | stamp)})


def read_stamp(found: pa.Schema, expected: pa.Schema, fields: Mapping[str, type]) -> dict[str, Any]:
    """The named fields of a table's stamp, which is the JSON in its metadata. Its version and columns are checked."""
    try:
        stamp = json.loads(found.metadata[_STAMP])
        version, feature_kind = stamp["version"], stamp.get("feature_kind")
    except (KeyError, TypeError, ValueError, RecursionError):
        raise Undecodable("not written by pulsar-sifter: it has no schema version") from None
    if version not in range(_OLDEST_VERSION, SCHEMA_VERSION + 1):
        raise Undecodable(f"unknown schema version {version!r:.20}: this release reads up to {SCHEMA_VERSION}")
    if feature_kind != FEATURE_KIND:
        raise Undecodable(f"it holds {feature_kind!r:.40} features, not {FEATURE_KIND!r}")
    if version == _OLDEST_VERSION:
        expected = pa.schema(field for field in expected if field.name not in (*REFINEMENT, "shadow"))
    if not found.equals(expected):
        raise Undecodable(f"its columns are not those of schema version {version}")
    for name, kind in fields.items():
        value = stamp.get(name)
        out_of_range = isinstance(value, int) and not 0 <= value < 1 << 62
        if type(value) is not kind or out_of_range or (name == "stream" and not is_stream_name(str(value))):
            raise Undecodable(f"its {name} is {value!r:.80}")
    return {name: stamp[name] for name in fields}


def serialise(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())


def deserialise(message: bytes) -> pa.Table:
    if len(message) > MAX_BYTES:
        raise Undecodable(f"{len(message):,} bytes is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        if not all(map(_is_plain, pa.ipc.MessageReader.open_stream(message))):
            raise Undecodable("not an Arrow stream of plain batches: compression and dictionaries can hide a bomb")
        table = pa.ipc.open_stream(message).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise Undecodable(f"not an Arrow stream: {error!s:.200}") from None
    return table


def _is_plain(part: pa.ipc.Message) -> bool:
    """Whether a part of an Arrow stream is uncompressed. pyarrow would unpack one to whatever size it claims."""
    if part.type != "record batch" or part.metadata_version != pa.ipc.MetadataVersion.V5:
        return bool(part.type == "schema")
    metadata = part.metadata.to_pybytes()
    table = flatbuffers.table.Table(metadata, int.from_bytes(metadata[:4], "little"))
    header = table.Offset(_HEADER_SLOT)
    if not header:
        return False
    table.Union(table, header)
    return not table.Offset(_COMPRESSION_SLOT)


def file_columns(chunk: Chunk) -> list[pa.Array]:
    """FILE_SCHEMA's columns: a row for each candidate, then for each skipped file, then one if it is a flush."""
    rows: list[tuple[object, ...]] = []
    for number, file in enumerate(chunk.candidates.entries + chunk.skipped):
        index = chunk.candidates_before + number if number < len(chunk.candidates) else None
        kind = CANDIDATE if index is not None else DUPLICATE if file.id else QUARANTINED
        path = printable(file.path)
        raw_path = None if path == file.path else os.fsencode(file.path)
        texts = file.id, file.reason, file.telescope, file.observation
        rows.append((index, kind, file.seen_ns, path, raw_path, file.size, file.mtime_ns, *texts, file.shadow))
    if chunk.is_flush:
        rows.append((None, BREAK, *[None] * (len(FILE_SCHEMA) - 4)))
    columns = list(zip(*((chunk.stream, chunk.unit, *row) for row in rows), strict=True)) or [()] * len(FILE_SCHEMA)
    return [pa.array(column, field.type) for column, field in zip(columns, FILE_SCHEMA, strict=True)]


def to_column(values: np.ndarray[Any, Any], kind: pa.DataType, rows: int) -> pa.Array:
    """One field of some records, with nulls after it to make up the rows."""
    flat = np.ascontiguousarray(values).reshape(-1)
    if values.ndim == 1:
        column = pa.array(flat, kind)
    else:
        offsets = np.linspace(0, len(flat), len(values) + 1).round().astype(np.int32)
        if kind == pa.binary():
            column = pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(offsets), pa.py_buffer(flat)])
        else:
            column = pa.ListArray.from_arrays(offsets, flat)
    return column if rows == len(values) else pa.concat_arrays([column, pa.nulls(rows - len(values), kind)])


def from_column(column: pa.ChunkedArray, field: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """(rows, *field.shape)"""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if values.null_count:
        raise Undecodable("a candidate lacks one of its values")
    if not field.shape or not len(values):
        return np.asarray(values.to_numpy(zero_copy_only=False), field.base).reshape(len(values), *field.shape)
    offsets = np.frombuffer(values.buffers()[1], np.int32, len(values) + 1, 4 * values.offset)
    if (offsets[1:] - offsets[:-1] != field.itemsize // field.base.itemsize).any():
        raise Undecodable(f"an array does not have the shape {field.shape}")
    flat = np.frombuffer(values.buffers()[2], np.uint8) if values.type == pa.binary() else np.asarray(values.values)
    return flat[offsets[0] : offsets[-1]].reshape(-1, *field.shape)


def to_table(chunk: Chunk) -> pa.Table:
    files = file_columns(chunk)
    records = chunk.candidates["records"] if chunk.candidates else np.empty(0, RECORD)
    values = [to_column(records[field.name], field.type, len(files[0])) for field in RECORD_SCHEMA]
    return pa.Table.from_arrays(files + values, schema=SCHEMA)


def to_records(candidates: pa.Table) -> Records:
    records = np.empty(len(candidates), RECORD)
    present = set(candidates.schema.names)
    for name in RECORD_SCHEMA.names:
        column = name if name in present else _UNREFINED.get(name)
        records[name] = from_column(candidates[column], RECORD[name]) if column else np.nan
    for name, largest in _LARGEST.items():
        if not (abs(records[name]) < largest).all():
            raise Undecodable(f"a candidate's {name} is NaN or out of range")
    if not ((records["period_s"] > 0) & (records["period_s"] < np.inf)).all():
        raise Undecodable("a candidate has no period")
    return records


def _to_list(column: pa.ChunkedArray) -> list[Any]:
    """A column's values, with times as nanoseconds."""
    chunks = [chunk.view(pa.int64()) for chunk in column.chunks] if column.type == TIME else column.chunks
    return [value for chunk in chunks for value in chunk.to_pylist()]


def to_entries(table: pa.Table) -> tuple[list[Entry], list[Entry]]:
    """The candidates, and the skipped files."""
    candidates: list[Entry] = []
    skipped: list[Entry] = []
    names = ("kind", "raw_path", "path", "size", "mtime", "id", "reason", "telescope", "observation", "seen")
    columns = [_to_list(table[name]) for name in names]
    shadows = _to_list(table["shadow"]) if "shadow" in table.schema.names else [None] * len(table)
    for shadow, kind, raw_path, *values in zip(shadows, *columns, strict=True):
        if kind == BREAK:
            continue
        entry = Entry._make([*values, shadow])
        kinds = (CANDIDATE, DUPLICATE) if entry.id else (QUARANTINED,) if entry.reason else ()
        if None in values or kind not in kinds:
            raise Undecodable(f"a row of kind {kind!r:.20} is not complete")
        if "\0" in entry.path or b"\0" in (raw_path or b""):
            raise Undecodable("a path holds a zero byte")
        (candidates if kind == CANDIDATE else skipped).append(
            entry._replace(path=os.fsdecode(raw_path)) if raw_path else entry
        )
    return candidates, skipped


def chunk_stamp(chunk: Chunk) -> dict[str, object]:
    return {name: getattr(chunk, name) for name in _CHUNK_STAMP}


def bare_chunk(table: pa.Table, schema: pa.Schema) -> Chunk:
    """The chunk that a stamped table holds. Its candidates have no columns yet."""
    stamp = read_stamp(table.schema, schema, _CHUNK_STAMP)
    if len(table) > CHUNK_FILES + 1:
        raise Undecodable(f"{len(table):,} rows is over the limit of {CHUNK_FILES} files")
    candidates, skipped = to_entries(table)
    count, first = len(candidates), stamp["candidates_before"]
    if table["kind"].to_pylist()[:count] != [CANDIDATE] * count:
        raise Undecodable("its candidates are not its first rows")
    if table["index"].to_pylist()[:count] != list(range(first, first + count)):
        raise Undecodable(f"its candidates are not numbered in order from {first}")
    if len({entry.id for entry in candidates}) < count:
        raise Undecodable("it holds a candidate twice")
    return Chunk(candidates=Candidates(candidates), skipped=skipped, **stamp)


def encode_chunk(chunk: Chunk) -> bytes:
    return serialise(stamped(to_table(chunk), **chunk_stamp(chunk)))


def decode_chunk(message: bytes) -> Chunk:
    """Raises `Undecodable`."""
    table = deserialise(message)
    chunk = bare_chunk(table, SCHEMA)
    records = to_records(table if len(table) == len(chunk.candidates) else table[: len(chunk.candidates)])
    return chunk._replace(candidates=chunk.candidates.adding({"records": records}))
