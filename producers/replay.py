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

from sifter.base.errors import SifterError
from sifter.base.idle import IDLE, Idle
from sifter.base.log import event
from sifter.producers.protocol import History, InputCounts, Producer
from sifter.spec.run import Replay
from sifter.stream.batches import Batch, Candidates
from sifter.stream.chunks import CHUNK_FILES
from sifter.wire import rows
from sifter.wire.archive import list_parts, read_part

_STEP_S = 0.25  # In a paced replay, files that are due within so long of each other go in one batch.
_IDLE_S = 0.5  # A paced replay that is waiting says so this often.
_NEVER = np.iinfo(np.int64).max

log = logging.getLogger(__name__)


class ReplayProducer(Producer):
    def __init__(self, archive: Path, replay: Replay) -> None:
        self._archive, self._replay = archive, replay
        self.counts = InputCounts(_count_files(archive, replay))

    def batches(self, history: History, stop: threading.Event) -> Iterator[Batch | Idle]:
        """The batches of all the archive's streams, in the order in which their files were first read."""
        streams = [self._read_stream(stream, parts, history) for stream, parts in list_parts(self._archive).items()]
        began_s = first_ns = None
        for seen_ns, read in heapq.merge(*streams, key=lambda timed: timed[0]):
            if self._replay.speed and seen_ns:
                began_s, first_ns = began_s or time.monotonic(), first_ns or seen_ns
                due_s = began_s + (seen_ns - first_ns) / 1e9 / self._replay.speed
                while time.monotonic() < due_s:
                    yield IDLE
                    if stop.wait(min(due_s - time.monotonic(), _IDLE_S)):
                        return
            yield read()

    def _read_stream(
        self, stream: str, parts: list[Path], history: History
    ) -> Iterator[tuple[int, Callable[[], Batch]]]:
        """Each batch's time, and a function that reads it, so that a stream holds no records until its time comes."""
        replay = self._replay
        origin = f"{stream} {replay.start} {replay.end}"
        done_part, _, done_rows = history.cursor(origin).partition("#")
        for earlier, later in pairwise(int(path.name.split("-")[1]) for path in parts):
            if later > earlier + 1:
                facts = event("archive_gap", first=earlier + 1, last=later - 1)
                log.warning("%s lacks units %d to %d of a stream", self._archive, earlier + 1, later - 1, extra=facts)
        for path in (path for path in parts if path.name >= done_part):
            part = _Part(path, replay, origin)
            start = int(done_rows) if path.name == done_part else 0
            while start < len(part.seen_ns):
                times = part.seen_ns[start : start + CHUNK_FILES]
                if replay.speed:
                    times = times[: np.searchsorted(times, times[0] + _STEP_S * 1e9 * replay.speed, "right") or 1]
                yield int(times[-1]), partial(part.read, start, start + len(times))
                start += len(times)


def _count_files(archive: Path, replay: Replay) -> int:
    """How many files the replay will give. Raises if there are none, or if a part is foreign or cut off."""
    if not os.path.isdir(archive):
        raise SifterError(f"{archive} is not an archive: there is no such folder, or it may not be entered")
    streams = list_parts(archive)
    if not streams:
        raise SifterError(f"{archive} is not an archive: it holds no Parquet parts")
    count, ends = 0, []
    for path in (path for paths in streams.values() for path in paths):
        table = read_part(path, ["kind", "seen"])
        count += len(_select(table, replay)["seen"].drop_null())
        ends += [end for end in pc.min_max(table["seen"].cast(pa.timestamp("s"), safe=False)).as_py().values() if end]
    if not count:
        span = f" in that range: it runs from {min(ends).isoformat()} to {max(ends).isoformat()} UTC" if ends else ""
        raise SifterError(f"{archive} holds no files{span}")
    return count


def _select(table: pa.Table, replay: Replay) -> pa.Table:
    """A time range leaves out duplicates, whose originals may lie outside it."""
    if not replay.start and not replay.end:
        return table
    seen = pc.field("seen").cast(pa.int64())
    inside = (seen >= _nanoseconds(replay.start, 0)) & (seen < _nanoseconds(replay.end, _NEVER))
    return table.filter((pc.field("kind") == rows.BREAK) | (inside & (pc.field("kind") != rows.DUPLICATE)))


def _nanoseconds(moment: datetime | None, default: int) -> int:
    return min(max(round(moment.timestamp() * 1e6) * 1000, 0), _NEVER) if moment else default


class _Part:
    def __init__(self, path: Path, replay: Replay, origin: str) -> None:
        self._path, self._replay, self._origin = path, replay, origin
        seen = _select(read_part(path, ["kind", "seen"]), replay)["seen"]
        self.seen_ns = np.maximum.accumulate(seen.cast(pa.int64()).fill_null(0).to_numpy())

    @cached_property
    def _table(self) -> pa.Table:
        return _select(read_part(self._path), self._replay)

    def read(self, start: int, end: int) -> Batch:
        table = self._table[start:end]
        kinds = table["kind"].to_pylist()
        entries, skipped = rows.to_entries(table)
        if len(entries) < len(table):
            table = table.filter([kind == rows.CANDIDATE for kind in kinds])
        return Batch(
            Candidates(entries, {"records": rows.to_records(table)}),
            skipped,
            origin=self._origin,
            flushes=kinds[-1] == rows.BREAK,  # A break is always the last row of its part.
            cursor=f"{self._path.name}#{end}",
        )
