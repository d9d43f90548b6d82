"""What a stage reports after each round of its work. Metrics, health and the log all come from these."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sifter.store.ledger import Judged
    from sifter.stream import Entry, Piece

READ, SCORE, CLUSTER, MERGE, ARCHIVE = STAGES = ("read", "score", "cluster", "merge", "archive")


class Round(NamedTuple):
    taken: int = 0  # Candidates in; for the reading stage, files.
    given: int = 0  # Candidates out, and acknowledged.
    held: int = 0  # Candidates that wait in this stage.
    lag: int = 0  # Messages that wait for it in Kafka.
    busy_s: float = 0.0  # Spent on work, not on waiting for it,
    workers: int = 1  # by so many that can work at once.
    delay_s: float = 0.0  # From the writing of the last watched file to its reading.
    windows: int = 0  # Begun, and not yet voted on.
    group_busy_s: Sequence[float] = ()  # Each rank group's part of `busy_s`.
    awaits_answer: bool = False  # Whether a rank group has a job.
    skipped: Sequence["Entry"] = ()  # Duplicate and quarantined files, just stored.
    stored: "Judged | None" = None
    replayed: bool = False  # Then the times at which the stored files were read are another night's.

    @property
    def moved(self) -> bool:
        return bool(self.taken or self.given or self.skipped or self.busy_s)


Observe = Callable[[str, Round], None]  # Takes the stage.


def unobserved(stage: str, done: Round) -> None:
    """For a run that nobody monitors."""


def reading(piece: "Piece", watched: bool, busy_s: float, workers: int = 1) -> Round:
    """The round in which a piece was read."""
    written_s = piece.candidates[-1].mtime_ns / 1e9 if watched and piece.candidates else float("inf")
    delay_s = max(time.time() - written_s, 0.0)
    return Round(piece.files, len(piece.candidates), busy_s=busy_s, workers=workers, delay_s=delay_s)
