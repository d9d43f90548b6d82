"""The checkpoint of a plain run on files, which keeps its place by what the store holds and writes nothing."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from sifter.store.writer import StoreWriter
from sifter.stream.batches import Batch, Entry
from sifter.stream.chunks import Chunk, Position

PLAIN_STREAM = "local"


class StoreCheckpoint:
    """`sifter.producers.intake.Checkpoint` describes the methods."""

    def __init__(self, store: StoreWriter) -> None:
        self._store = store
        self._had_verdicts = store.last_number() > 0
        self._unstored_ids: set[str] = set()
        self._ids_by_unit: dict[int, list[str]] = defaultdict(list)

    def has_file(self, file: Entry) -> bool:
        return self._had_verdicts and self._store.has_file(file)

    def is_new(self, stream: str, identity: str) -> bool:
        if identity in self._unstored_ids or self._store.has_candidate(identity):
            return False
        self._unstored_ids.add(identity)
        return True

    def add(self, stream: str, position: Position, cursor: str | None, chunks: Sequence[Chunk]) -> None:
        for chunk in chunks:
            self._ids_by_unit[chunk.unit] += [entry.id for entry in chunk.candidates.entries]

    def noting_move(self, file: Entry) -> Entry:
        """The store is on this host, and sees a move for itself."""
        return file

    def acknowledge_unit(self, stream: str, unit: int) -> None:
        self._unstored_ids.difference_update(self._ids_by_unit.pop(unit))

    def positions(self) -> dict[str, Position]:
        return {PLAIN_STREAM: Position(self._store.last_unit(PLAIN_STREAM) + 1)}

    def stream_of(self, origin: str) -> str:
        return PLAIN_STREAM

    def cursor(self, origin: str) -> str:
        return ""

    def start(self) -> list[Chunk]:
        return []

    def debts(self, is_in_input: Callable[[str], bool]) -> list[Batch]:
        return []

    def commit(self) -> None:
        """There is nothing to keep: files that have no verdict after a crash are simply read again."""

    def finish(self) -> None:
        """The flush at the end of the input is the store's record of that."""
