"""Feed an archive's streams again."""

import heapq
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property, partial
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
from sifter.wire.archive_gaps import NEVER, Span, find_gaps
from sifter.wire.archive_index import PRUNED, Place, place_of, read_list

_STEP_S = 0.25  # In a paced replay, files that are due within so long of each other go in one batch.
_IDLE_S = 0.5  # A paced replay that is waiting says so this often.
_GAPS_NAMED = 5

log = logging.getLogger(__name__)


class ReplayProducer(Producer):
    def __init__(self, archive: Path, replay: Replay) -> None:
        self._archive, self._replay = archive, replay
        found, spans = _survey(archive, replay)
        self.counts = InputCounts(found, shortfall=_describe_gaps(archive, spans, replay))

    def batches(self, history: History, stop: threading.Event) -> Iterator[Batch | Idle]:
        """The batches of all the archive's streams, in the order in which their files were first read."""
        self._tell_of_pruning()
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

    def _tell_of_pruning(self) -> None:
        start_ns, _ = _range_ns(self._replay)
        pruned = [until_ns for until_ns in read_list(self._archive / PRUNED).values() if until_ns >= start_ns]
        if any(pruned):
            message = "%s has been pruned up to %s UTC: before that it holds only what sources and labels needed"
            log.warning(message, self._archive, _as_text(max(pruned)), extra=event("archive_pruned", parts=len(pruned)))

    def _read_stream(
        self, stream: str, parts: list[Path], history: History
    ) -> Iterator[tuple[int, Callable[[], Batch]]]:
        """Each batch's time, and a function that reads it, so that a stream holds no records until its time comes."""
        replay = self._replay
        origin = f"{stream} {replay.start} {replay.end}"
        done_part, _, done_rows = history.cursor(origin).partition("#")
        for path in (path for path in parts if path.name >= done_part):
            part = _Part(path, replay, origin)
            start = int(done_rows) if path.name == done_part else 0
            while start < len(part.seen_ns):
                times = part.seen_ns[start : start + CHUNK_FILES]
                if replay.speed:
                    times = times[: np.searchsorted(times, times[0] + _STEP_S * 1e9 * replay.speed, "right") or 1]
                yield int(times[-1]), partial(part.read, start, start + len(times))
                start += len(times)


def _survey(archive: Path, replay: Replay) -> tuple[int, dict[Place, Span]]:
    """How many files the replay will give, and each part's span. Raises if there are none, or if a part is bad."""
    if not os.path.isdir(archive):
        raise SifterError(f"{archive} is not an archive: there is no such folder, or it may not be entered")
    streams = list_parts(archive)
    if not streams:
        raise SifterError(f"{archive} is not an archive: it holds no Parquet parts")
    count, spans = 0, {}
    for path in (path for paths in streams.values() for path in paths):
        table, place = read_part(path, ["kind", "seen"]), place_of(path.name)
        if not place:
            raise SifterError(f"{path} is not named as an archive's part is, STREAM-UNIT-PART.parquet")
        count += len(_select(table, replay)["seen"].drop_null())
        times = pc.min_max(table["seen"].cast(pa.int64())).as_py()
        spans[place] = Span(times["min"], times["max"], table["kind"][len(table) - 1 :].to_pylist() == [rows.BREAK])
    if not count:
        ends = [end for span in spans.values() for end in span[:2] if end]
        extent = f" in that range: it runs from {_as_text(min(ends))} to {_as_text(max(ends))} UTC" if ends else ""
        raise SifterError(f"{archive} holds no files{extent}")
    return count, spans


def _describe_gaps(archive: Path, spans: dict[Place, Span], replay: Replay) -> str | None:
    """What is missing from the archive, within the range that is replayed."""
    start_ns, end_ns = _range_ns(replay)
    gaps = [str(gap) for gap in find_gaps(archive, spans) if gap.end_ns > start_ns and gap.start_ns < end_ns]
    if not gaps:
        return None
    more = f", and {len(gaps) - _GAPS_NAMED:,} more runs of units" if len(gaps) > _GAPS_NAMED else ""
    return (
        f"{archive} lacks {', '.join(gaps[:_GAPS_NAMED])}{more}. The rest has been replayed: put those parts back and "
        "replay it into a new folder, or leave them out with --start and --end"
    )


def _as_text(time_ns: int) -> str:
    return str(np.datetime64(time_ns, "ns").astype("datetime64[s]"))


def _select(table: pa.Table, replay: Replay) -> pa.Table:
    """A time range leaves out duplicates, whose originals may lie outside it."""
    if not replay.start and not replay.end:
        return table
    seen = pc.field("seen").cast(pa.int64())
    start_ns, end_ns = _range_ns(replay)
    inside = (seen >= start_ns) & (seen < end_ns)
    return table.filter((pc.field("kind") == rows.BREAK) | (inside & (pc.field("kind") != rows.DUPLICATE)))


def _range_ns(replay: Replay) -> tuple[int, int]:
    return _nanoseconds(replay.start, 0), _nanoseconds(replay.end, NEVER)


def _nanoseconds(moment: datetime | None, default: int) -> int:
    return min(max(round(moment.timestamp() * 1e6) * 1000, 0), NEVER) if moment else default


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
