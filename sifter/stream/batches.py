"""Files and candidates, a few at a time, on their way from a producer to the store."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from sifter.base.arrays import join_rows, take_rows

# Each stage adds its columns to those of the stages before it.
Column = Literal[
    "records",  # Reading gives each candidate a RECORD.
    "cnn_log_odds",  # Scoring gives the CNN's log-odds that it is a pulsar.
    "points",  # Fusion gives its place in the fused space.
    "first_votes",  # Clustering gives it a VOTE in the window that it shares with the unit before its own,
    "second_votes",  # and another in the window that it shares with the unit after.
    "outcomes",  # Merging gives it an OUTCOME, which holds the verdict.
]

LOST = "lost: "  # This begins the reason of a file that was seen and that can no longer be judged.
_MOVED = "moved from "  # This begins the reason of a duplicate that is known to be an earlier file, moved.
COPIES_CHECKED = 8  # To tell whether a duplicate was moved, so many earlier files with its bytes are looked for.


class Entry(NamedTuple):
    """One file that was seen. Once it has been read, it has either an id or the reason for its quarantine."""

    path: str  # The path is absolute.
    size: int
    mtime_ns: int
    id: str = ""
    reason: str = ""
    telescope: str = ""
    observation: str = ""
    seen_ns: int = 0  # When it was read, since 1970.
    shadow: bool | None = None  # Whether a pulsar that was simulated in a copy of it was recovered, if one was.

    @property
    def is_lost(self) -> bool:
        return self.reason.startswith(LOST)

    def as_lost(self, why: str) -> "Entry":
        return Entry(self.path, self.size, self.mtime_ns, reason=LOST + why, seen_ns=time.time_ns())

    @property
    def is_moved(self) -> bool:
        return bool(self.id) and self.reason.startswith(_MOVED)

    @property
    def moved_from(self) -> bytes:
        return self.reason.removeprefix(_MOVED).encode("latin-1", "replace")

    def as_moved(self, earlier_path: bytes) -> "Entry":
        """Each byte of the path becomes one character, since a reason must be text and a path need not be."""
        return self._replace(reason=_MOVED + earlier_path.decode("latin-1"))


@dataclass(frozen=True, eq=False)
class Candidates:
    """Some candidates, and named columns that have a row for each of them."""

    entries: list[Entry] = field(default_factory=list)
    columns: Mapping[Column, NDArray[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, name: Column) -> NDArray[Any]:
        return self.columns[name]

    def adding(self, columns: Mapping[Column, NDArray[Any]]) -> "Candidates":
        return Candidates(self.entries, {**self.columns, **columns})

    def take(self, rows: Sequence[int]) -> "Candidates":
        """The candidates in these rows, which must be in ascending order."""
        if len(rows) == len(self):
            return self
        columns = {name: take_rows(column, list(rows)) for name, column in self.columns.items()}
        return Candidates([self.entries[row] for row in rows], columns)

    @staticmethod
    def join(several: Sequence["Candidates"]) -> "Candidates":
        """One after another. They must all have the same columns."""
        names = several[0].columns if several else ()
        columns = {name: join_rows([some[name] for some in several]) for name in names}
        return Candidates([entry for some in several for entry in some.entries], columns)


class Unread(NamedTuple):
    """Files that a producer has found, for a worker to read."""

    files: list[Entry]


class Batch(NamedTuple):
    """Files that have been read. The last three fields are for replays."""

    candidates: Candidates
    skipped: Sequence[Entry] = ()  # These are quarantined, or are already known to be duplicates.
    origin: str = ""  # Batches from different recorded streams go into different streams again.
    flushes: bool = False  # Whether the recorded stream was flushed after this batch.
    cursor: str = ""  # Where the replay of that stream would resume after this batch.
