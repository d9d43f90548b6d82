"""A manifest is the list of one chunk's files. Kafka keeps it long after the chunk has expired.

The merger checks the manifests against its store, which is how a lost file comes to be counted and named.
"""

import json
import os
from typing import Any, NamedTuple

from sifter.stream.batches import Entry
from sifter.wire.rows import SCHEMA_VERSION, Undecodable, is_stream_name

_FILE_TYPES = [str, int, int, str, str, str, str, int]  # A file is listed as the first eight fields of its `Entry`.
_LISTS = ("candidates", "skipped")
_LARGEST = (1 << 63) - 1  # This is the largest integer that the store can hold.


class Manifest(NamedTuple):
    stream: str
    unit: int
    partition: int  # The partition and the offset are the chunk's, in the candidates topic.
    offset: int
    candidates: list[Entry]
    skipped: list[Entry]


def encode_manifest(manifest: Manifest) -> bytes:
    files = {name: [file[: len(_FILE_TYPES)] for file in getattr(manifest, name)] for name in _LISTS}
    return json.dumps({"version": SCHEMA_VERSION} | manifest._asdict() | files).encode()


def decode_manifest(message: bytes) -> Manifest:
    """Raises `Undecodable`."""
    try:
        content = json.loads(message)
        if content["version"] != SCHEMA_VERSION:
            raise Undecodable(f"unknown schema version {content['version']!r:.20}")
        numbers = [content[name] for name in ("unit", "partition", "offset")]
        if not is_stream_name(content["stream"]) or not all(type(n) is int and 0 <= n < _LARGEST for n in numbers):
            raise Undecodable("a manifest does not say where its chunk is")
        files = [list(map(_to_entry, content[name])) for name in _LISTS]
    except (KeyError, TypeError, ValueError, RecursionError):
        raise Undecodable("not a manifest") from None
    return Manifest._make([content["stream"], *numbers, *files])


def _to_entry(row: list[Any]) -> Entry:
    """Raises `ValueError` or `TypeError` for anything that the store could not hold."""
    entry = Entry(*row)
    if list(map(type, row)) != _FILE_TYPES or max(map(abs, (entry.size, entry.mtime_ns, entry.seen_ns))) > _LARGEST:
        raise TypeError
    if b"\0" in os.fsencode(entry.path) or not (entry.id + entry.reason).encode():
        raise ValueError
    return entry
