"""Feed an archive's streams again."""

import heapq
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sifter.errors import SifterError
from sifter.monitoring.events import event
from sifter.producers import rows
from sifter.producers.archive import list_parts, read_part
from sifter.producers.inputs import Replay
from sifter.stream import PIECE_FILES, Batch

_STEP_S = 0.25  # At a pace, files due within so long of each other go together.
_LULL_S = 0.5
_NEVER = np.iinfo(np.int64).max

log = logging.getLogger(__name__)


def count_rows(replay: Replay) -> int:
    """How many files the replay will give. Raises if there are none, or if a part is foreign or cut off."""
    if not os.path.isdir(replay.archive):
        raise SifterError(f"{replay.archive} is not an archive: there is no such folder, or it may not be entered")
    if not (streams := list_parts(replay.archive)):
        raise SifterError(f"{replay.archive} is not an archive: it holds no Parquet parts")
    count, ends = 0, []
    for path in (path for paths in streams.values() for path in paths):
        table = read_part(path, ["kind", "seen"])
        count += len(_select(table, replay)["seen"].drop_null())
        ends += [end for end in pc.min_max(table["seen"].cast(pa.timestamp("s"), safe=False)).as_py().values() if end]
    if not count:
        span = f" in that range: it runs from {min(ends).isoformat()} to {max(ends).isoformat()} UTC" if ends else ""
        raise SifterError(f"{replay.archive} holds no files{span}")
    return count


def replay_batches(replay: Replay, cursor: Callable[[str], str], stop: threading.Event) -> Iterator[Batch | None]:
    """The batches of all streams in order of time, each source's from after its `cursor`. None is a lull."""
    streams = []
    for stream, parts in list_parts(replay.archive).items():
        source = f"{stream} {replay.start} {replay.end}"
        streams.append(_read_stream(replay, source, parts, cursor(source)))
    origin = None
    for seen_ns, read in heapq.merge(*streams, key=lambda timed: timed[0]):
        if replay.speed and seen_ns:
            origin = origin or (time.monotonic(), seen_ns)
            while (wait_s := origin[0] + (seen_ns - origin[1]) / 1e9 / replay.speed - time.monotonic()) > 0:
                yield None
                if stop.wait(min(wait_s, _LULL_S)):
                    return
        yield read()


def _select(table: pa.Table, replay: Replay) -> pa.Table:
    """A time range leaves out duplicates, whose originals may lie outside it."""
    if not replay.start and not replay.end:
        return table
    seen = pc.field("seen").cast(pa.int64())
    inside = (seen >= _nanoseconds(replay.start, 0)) & (seen < _nanoseconds(replay.end, _NEVER))
    return table.filter((pc.field("kind") == rows.BREAK) | (inside & (pc.field("kind") != rows.DUPLICATE)))


def _nanoseconds(moment: datetime | None, default: int) -> int:
    return min(max(round(moment.timestamp() * 1e6) * 1000, 0), _NEVER) if moment else default


def _read_stream(
    replay: Replay, source: str, parts: list[Path], cursor: str
) -> Iterator[tuple[int, Callable[[], Batch]]]:
    """Each batch's time, and a function that reads it: streams whose time has not come hold no records in memory."""
    done_part, _, done_rows = cursor.partition("#")
    for earlier, later in pairwise(int(path.name.split("-")[1]) for path in parts):
        if later > earlier + 1:
            facts = event("archive_gap", first=earlier + 1, last=later - 1)
            log.warning("%s lacks units %d to %d of a stream", replay.archive, earlier + 1, later - 1, extra=facts)
    for path in (path for path in parts if path.name >= done_part):
        part = _Part(path, replay, source)
        start = int(done_rows) if path.name == done_part else 0
        while start < len(part.seen_ns):
            times = part.seen_ns[start : start + PIECE_FILES]
            if replay.speed:
                times = times[: np.searchsorted(times, times[0] + _STEP_S * 1e9 * replay.speed, "right") or 1]
            yield int(times[-1]), partial(part.read, start, start + len(times))
            start += len(times)


class _Part:
    def __init__(self, path: Path, replay: Replay, source: str) -> None:
        self._path, self._replay, self._source = path, replay, source
        seen = _select(read_part(path, ["kind", "seen"]), replay)["seen"]
        self.seen_ns = np.maximum.accumulate(seen.cast(pa.int64()).fill_null(0).to_numpy())

    @cached_property
    def _table(self) -> pa.Table:
        return _select(read_part(self._path), self._replay)

    def read(self, start: int, end: int) -> Batch:
        table = self._table[start:end]
        kinds = table["kind"].to_pylist()
        candidates, skipped = rows.to_entries(table)
        only_candidates = len(candidates) == len(table)
        return Batch(
            entries=candidates + [file for file in skipped if not file.id],
            columns=(
                rows.to_records(table if only_candidates else table.filter([k == rows.CANDIDATE for k in kinds])),
            ),
            source=self._source,
            duplicates=[file for file in skipped if file.id],
            ends_chain=kinds[-1] == rows.BREAK,  # Always its part's last row.
            cursor=f"{self._path.name}#{end}",
        )
