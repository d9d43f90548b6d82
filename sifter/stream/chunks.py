"""Cut a stream of candidates into units, and the units into chunks that each fit in one Kafka message.

A window is two neighbouring units, so a unit needs its successor before it has a verdict. To flush a stream is to
close the unit in hand and follow it with an empty one, so that every candidate is judged without waiting for more.
"""

from collections.abc import Callable
from typing import NamedTuple

from sifter.stream.batches import Batch, Candidates, Entry

CHUNK_FILES = 64  # A chunk holds at most so many files.
REPLAY_MARK = "_"  # This is in the name of every replayed stream, and of no other.


class Chunk(NamedTuple):
    """A run of files within one unit."""

    stream: str
    unit: int
    candidates_before: int  # Earlier chunks of this unit held so many candidates,
    files_before: int  # and so many files in all.
    candidates: Candidates
    skipped: list[Entry]  # The duplicate and quarantined files that were read together with the candidates.
    closes: bool  # Whether this is the unit's last chunk.

    @property
    def files(self) -> int:
        return len(self.candidates) + len(self.skipped)

    @property
    def is_flush(self) -> bool:
        """Whether it closes a unit that has no candidates."""
        return self.closes and not self.candidates_before and not self.candidates


class Position(NamedTuple):
    """Where a stream's next chunk begins."""

    unit: int = 0
    candidates_before: int = 0
    files_before: int = 0
    needs_flush: bool = False  # Whether any file has come since the last flush.


class Cutter:
    """Cuts one stream by counting its candidates, so that the units do not depend on the sizes of the batches.

    `is_new` is asked once about each id, in order. A candidate that is not new is skipped as a duplicate.
    """

    def __init__(self, stream: str, unit_size: int, position: Position, is_new: Callable[[str], bool]) -> None:
        self.stream, self.position = stream, position
        self._unit_size, self._is_new = unit_size, is_new

    def add(self, batch: Batch) -> list[Chunk]:
        new_rows, skipped = [], list(batch.skipped)
        for row, entry in enumerate(batch.candidates.entries):
            if self._is_new(entry.id):
                new_rows.append(row)
            else:
                skipped.append(entry)

        chunks = []
        while new_rows or skipped:
            room_in_unit = self._unit_size - self.position.candidates_before
            rows = new_rows[: min(room_in_unit, CHUNK_FILES)]
            skipped_here = skipped[: CHUNK_FILES - len(rows)]
            del new_rows[: len(rows)], skipped[: len(skipped_here)]
            chunks.append(self._next_chunk(batch.candidates.take(rows), skipped_here, len(rows) == room_in_unit))
        return chunks + self.flush() if batch.flushes else chunks

    def flush(self) -> list[Chunk]:
        closing = self._next_chunk(Candidates(), [], True)
        return [closing] if closing.is_flush else [closing, self._next_chunk(Candidates(), [], True)]

    def _next_chunk(self, candidates: Candidates, skipped: list[Entry], closes: bool) -> Chunk:
        unit, candidates_before, files_before, _ = self.position
        chunk = Chunk(self.stream, unit, candidates_before, files_before, candidates, skipped, closes)
        if closes:
            self.position = Position(unit + 1, 0, 0, not chunk.is_flush)
        else:
            self.position = Position(unit, candidates_before + len(candidates), files_before + chunk.files, True)
        return chunk
