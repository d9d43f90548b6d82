"""What every kind of input offers to a run."""

import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from sifter.base.idle import Idle
from sifter.stream.batches import Batch, Entry, Unread


@dataclass
class InputCounts:
    """One run's files, so far."""

    found: int = 0  # The whole input has so many files. It is 0 if that cannot be known.
    known: int = 0  # These are unchanged since an earlier run, and were not read again.
    read: int = 0
    quarantined: int = 0  # These are among those that were read.
    # The files in the folders that are neither candidates nor their usual sidecars, by suffix. They are never read.
    passed_over: Counter[str] = field(default_factory=Counter)
    shortfall: str | None = None  # What the input is known to lack. The run reads the rest, and then fails with this.


class History(Protocol):
    """What has been taken in before, by this run or by earlier ones."""

    def has_file(self, file: Entry) -> bool:
        """Whether this file, with this size and time, needs no reading."""

    def cursor(self, origin: str) -> str:
        """The cursor of the last batch from that origin, or an empty string."""


class Producer(Protocol):
    """Making a producer checks its input, so that a bad one is refused before anything is written."""

    counts: InputCounts
    fault: str | None = None  # Why the input cannot be followed just now. A service's health fails meanwhile.

    def batches(self, history: History, stop: threading.Event) -> Iterator[Unread | Batch | Idle]:
        """What is new in the input. `stop` only cuts a wait short; it is the caller who stops asking."""

    def is_in_input(self, path: str) -> bool:
        """Whether a file that is at this path now will be offered, unless the history has it."""
        return False

    def left_over(self) -> list[Entry]:
        """At the end of a run, the lost files that have not been given yet."""
        return []

    def hold_back(self, batch: Batch) -> Batch:
        """The batch that was just read, without any file that this producer will offer again later."""
        return batch
