"""What a stage reports after each round of its work. Metrics, health and the log all come from these."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sifter.stream.batches import Candidates, Entry
from sifter.stream.chunks import Chunk

READ, SCORE, CLUSTER, MERGE, ARCHIVE = STAGES = ("read", "score", "cluster", "merge", "archive")


class Round(NamedTuple):
    """One pass of a stage's loop, in which it takes what has come, works on it and passes on what is done."""

    taken: int = 0  # The candidates that came in. For the reading stage these are files.
    given: int = 0  # The candidates that went out and were acknowledged.
    held: int = 0  # The candidates that now wait inside this stage.
    lag: int = 0  # The messages that wait for it in Kafka.
    busy_s: float = 0.0  # The time spent on work, and not on waiting for work.
    workers: int = 1  # The processes or rank groups that can work at once.
    delay_s: float = 0.0  # The time from the writing of the last watched file to its reading.
    windows: int = 0  # The windows that have begun and have not been voted on.
    group_busy_s: Sequence[float] = ()  # Each rank group's part of `busy_s`.
    awaits_answer: bool = False  # Whether a rank group has a job.
    skipped: Sequence[Entry] = ()  # The duplicate and quarantined files that were stored.
    stored: Candidates | None = None  # The candidates whose verdicts were stored.
    replayed: bool = False  # Whether those come from a replay, and so were first read long ago.
    fault: str | None = None  # What keeps the stage from its work, such as an input folder that is gone.
    tally: tuple[int, int, int] | None = (
        None  # The store's lost files, new sources and confirmed ones, if just counted.
    )
    updates_tables: bool = False  # Whether the stage now turns to the tables, so that its next round may be late.

    @property
    def moved(self) -> bool:
        return bool(self.taken or self.given or self.skipped or self.busy_s)


Observe = Callable[[str, Round], None]  # It takes the stage's name and its round.


def reading_round(chunk: Chunk, is_watched: bool, busy_s: float, workers: int = 1) -> Round:
    """The round in which a chunk was read."""
    delay_s = 0.0
    if is_watched and chunk.candidates:
        delay_s = max(time.time() - chunk.candidates.entries[-1].mtime_ns / 1e9, 0.0)
    return Round(chunk.files, len(chunk.candidates), busy_s=busy_s, workers=workers, delay_s=delay_s)
