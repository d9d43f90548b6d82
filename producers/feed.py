"""Cut an input into the pieces of streams that survive a crash."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from functools import partial

import xxhash

from sifter.producers.inputs import REPLAY_MARK, Files, Input, Tally, Watch
from sifter.producers.intake import Load, take_in
from sifter.producers.rows import decode_piece, encode_piece
from sifter.store.journal import Journal
from sifter.stream import Cutter, Piece, Position

_PIECES_A_COMMIT = 4  # Unless a lull comes first. Each commit waits for the disk.


class IdleClock:
    """Says when a watched folder's chain must end, so that no candidate waits long for its verdict."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._latest = watch, time.monotonic()
        self._unit_starts: deque[float] = deque(maxlen=2)  # Of the units that lack a verdict.

    def note(self, piece: Piece) -> None:
        if piece.candidates or not self._unit_starts:
            self._latest = time.monotonic()
        if piece.ends_chain:
            self._unit_starts.clear()
            return
        if not self._unit_starts:
            self._unit_starts.append(self._latest)
        if piece.closes:
            self._unit_starts.append(self._latest)

    def is_due(self) -> bool:
        now = time.monotonic()
        oldest = self._unit_starts[0] if self._unit_starts else self._latest
        return now - self._latest >= self._watch.idle_s or now - oldest >= self._watch.max_wait_s


def feed(
    source: Input, load: Load, journal: Journal, unit_size: int, tally: Tally, stop: threading.Event
) -> Iterator[tuple[Piece, bytes] | None]:
    """Pieces with their messages, first those not acknowledged before. None is a lull.

    When stopped, a watched folder ends its chain. A finite input does not, so that it can be resumed to the same
    verdicts.
    """
    watch = source.watch if isinstance(source, Files) else None
    clock = IdleClock(watch or Watch())
    recorded: deque[tuple[Piece, bytes]] = deque()  # And not yet committed.

    def stream_of(name: str) -> str:
        return f"{journal.token}{REPLAY_MARK}{xxhash.xxh32_hexdigest(name.encode())}" if name else journal.token

    def start(stream: str, position: Position) -> Cutter:
        return Cutter(stream, unit_size, position, partial(journal.is_new, stream))

    def record(cutter: Cutter, pieces: list[Piece], cursor: str) -> None:
        encoded = [(piece, encode_piece(piece)) for piece in pieces]
        journal.add(cutter.stream, cutter.position, cursor, encoded)
        for piece in pieces:
            clock.note(piece)
        recorded.extend(encoded)

    def end_chains(cutters: list[Cutter]) -> None:
        for cutter in cutters:
            record(cutter, cutter.end_chain(), journal.cursor(cutter.stream))

    def release() -> Iterator[tuple[Piece, bytes]]:
        journal.commit()
        while recorded:
            yield recorded.popleft()

    journal.start()
    yield from ((decode_piece(message), message) for message in journal.unacknowledged())
    cutters = {stream: start(stream, position) for stream, position in journal.positions().items()}
    for batch in take_in(source, load, journal.has_file, lambda name: journal.cursor(stream_of(name)), tally, stop):
        if batch is None:
            if watch and clock.is_due():
                end_chains([cutter for cutter in cutters.values() if cutter.position.is_open])
            yield from release()
            yield None
        elif batch.entries or batch.cursor:
            stream = stream_of(batch.source)
            cutter = cutters.setdefault(stream, start(stream, Position()))
            record(cutter, cutter.add(batch), batch.cursor)
            if len(recorded) >= _PIECES_A_COMMIT:
                yield from release()
    if has_ended := watch or not stop.is_set():
        # Closed streams too: if their last units have expired from Kafka, this is what shows the gap.
        end_chains(list(cutters.values()))
    yield from release()
    if has_ended:
        journal.finish()
    journal.commit()
