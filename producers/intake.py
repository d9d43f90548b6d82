"""Take a producer's batches into streams: drop the duplicates, cut the units, and keep the place to resume from."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Protocol

from sifter.base.idle import IDLE, Idle
from sifter.producers.protocol import History, Producer
from sifter.spec.run import Watch
from sifter.stream.batches import Batch, Candidates, Entry, Unread
from sifter.stream.chunks import Chunk, Cutter, Position

_CHUNKS_A_COMMIT = 4  # Each commit waits for the disk, so several chunks share one unless the input falls idle.


class Checkpoint(History, Protocol):
    """Where the intake keeps its place: a journal, or for a plain run the store itself."""

    def start(self) -> Iterable[Chunk]:
        """Begin a run. Gives the chunks of earlier runs that were committed and never acknowledged."""

    def debts(self, is_in_input: Callable[[str], bool]) -> Iterable[Batch]:
        """What is left from before the checkpoint had to begin anew, to be sent first.

        That is the candidates that it still held, and as lost files, those that the input will not bring again.
        """

    def stream_of(self, origin: str) -> str:
        """The name of the stream that takes the batches of that origin."""

    def positions(self) -> dict[str, Position]:
        """Where each stream stands."""

    def is_new(self, stream: str, identity: str) -> bool:
        """True once for each candidate's id in each stream."""

    def noting_move(self, file: Entry) -> Entry:
        """A skipped file, marked if it is an earlier one that was moved. A merger's host may not see the input."""

    def add(self, stream: str, position: Position, cursor: str | None, chunks: Sequence[Chunk]) -> None:
        """Note the chunks that brought a stream to `position`. A cursor of None leaves the stream's as it was."""

    def commit(self) -> None:
        """Make what was added outlast a crash. Only then may the chunks be passed on."""

    def acknowledge_unit(self, stream: str, unit: int) -> None:
        """Let go of a stream's chunks up to the end of that unit, which is now stored."""

    def finish(self) -> None:
        """Note that the run came to the end of its input."""


class FlushClock:
    """Says when a watched stream must be flushed, so that no candidate waits long for its verdict."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._last_arrival = watch, time.monotonic()
        self._unit_starts: deque[float] = deque(maxlen=2)  # Only the last two units can lack their verdicts.

    def note(self, chunk: Chunk) -> None:
        if chunk.candidates or not self._unit_starts:
            self._last_arrival = time.monotonic()
        if chunk.is_flush:
            self._unit_starts.clear()
            return
        if not self._unit_starts:
            self._unit_starts.append(self._last_arrival)
        if chunk.closes:
            self._unit_starts.append(self._last_arrival)

    def is_due(self) -> bool:
        now = time.monotonic()
        oldest = self._unit_starts[0] if self._unit_starts else self._last_arrival
        return now - self._last_arrival >= self._watch.idle_s or now - oldest >= self._watch.max_wait_s


class Intake:
    """The two ends of reading: `find` gives what is to be read, and `cut` takes it back once it has been."""

    def __init__(
        self, producer: Producer, checkpoint: Checkpoint, unit_size: int, watch: Watch, stop: threading.Event
    ) -> None:
        self._producer, self._checkpoint, self._unit_size = producer, checkpoint, unit_size
        self._is_watched, self._clock, self._stop = watch.enabled, FlushClock(watch), stop
        self._cutters: dict[str, Cutter] = {}
        self._uncommitted: deque[Chunk] = deque()
        self.is_finished = False

    def find(self) -> Iterator[Unread | Batch | Idle]:
        """What is new in the input, until it ends or the run is stopped."""
        return takewhile(lambda _: not self._stop.is_set(), self._producer.batches(self._checkpoint, self._stop))

    def cut(self, batches: Iterable[Batch | Idle]) -> Iterator[Chunk | Idle]:
        """The streams' chunks, beginning with those that an earlier run left unacknowledged.

        A watch that is stopped flushes its stream. A finite input that is stopped does not, so that it can be
        resumed to the same verdicts.
        """
        yield from self._checkpoint.start()
        for stream, position in self._checkpoint.positions().items():
            self._cutter(stream).position = position
            if position.candidates_before >= self._unit_size:  # An earlier model, with larger units, began this one.
                self._flush([self._cutter(stream)])
        for debt in self._checkpoint.debts(self._producer.is_in_input):
            self._add(debt)
            if len(self._uncommitted) >= _CHUNKS_A_COMMIT:
                yield from self._commit()
        for batch in batches:
            if batch is not IDLE:
                self._add(self._producer.hold_back(batch))
            elif self._is_watched and self._clock.is_due():
                self._flush([cutter for cutter in self._cutters.values() if cutter.position.needs_flush])
            if batch is IDLE or len(self._uncommitted) >= _CHUNKS_A_COMMIT:
                yield from self._commit()
            if batch is IDLE:
                yield IDLE

        self._add(Batch(Candidates(), self._producer.left_over()))
        self.is_finished = self._is_watched or not self._stop.is_set()
        if self.is_finished:
            # Streams that need no flush get one too. If their last units have expired from Kafka, it shows the gap.
            self._flush(list(self._cutters.values()))
        yield from self._commit()
        if self.is_finished:
            self._checkpoint.finish()
        self._checkpoint.commit()

    def _cutter(self, stream: str) -> Cutter:
        if stream not in self._cutters:
            is_new = partial(self._checkpoint.is_new, stream)
            self._cutters[stream] = Cutter(stream, self._unit_size, Position(), is_new)
        return self._cutters[stream]

    def _add(self, batch: Batch) -> None:
        self._producer.counts.read += len(batch.candidates) + len(batch.skipped)
        self._producer.counts.quarantined += sum(not file.id and not file.is_lost for file in batch.skipped)
        if batch.candidates or batch.skipped or batch.cursor:
            cutter = self._cutter(self._checkpoint.stream_of(batch.origin))
            self._record(cutter, cutter.add(batch), batch.cursor)

    def _flush(self, cutters: list[Cutter]) -> None:
        for cutter in cutters:
            self._record(cutter, cutter.flush(), None)

    def _record(self, cutter: Cutter, chunks: list[Chunk], cursor: str | None) -> None:
        chunks = [chunk._replace(skipped=list(map(self._checkpoint.noting_move, chunk.skipped))) for chunk in chunks]
        self._checkpoint.add(cutter.stream, cutter.position, cursor, chunks)
        for chunk in chunks:
            self._clock.note(chunk)
        self._uncommitted.extend(chunks)

    def _commit(self) -> Iterator[Chunk]:
        self._checkpoint.commit()
        while self._uncommitted:
            yield self._uncommitted.popleft()
