"""Report the embedded run's work as the rounds that the separate services would report."""

from collections.abc import Iterator
from contextlib import contextmanager

from sifter.monitoring.rounds import CLUSTER, MERGE, READ, SCORE, Observe, Round, reading_round
from sifter.monitoring.targets import target_file
from sifter.spec.run import RunSpec
from sifter.stream.batches import Candidates
from sifter.stream.chunks import REPLAY_MARK, Chunk


class EmbeddedRounds:
    def __init__(self, observe: Observe, workers: int, is_watched: bool) -> None:
        self._observe, self._workers, self._is_watched = observe, workers, is_watched
        self._read_s = self._score_s = self._fuse_s = 0.0  # This work is reported with the next chunk.
        self._held = 0
        self.open_windows = 0
        self.input_fault: str | None = None

    def idle(self) -> None:
        self._observe(READ, Round(workers=self._workers, fault=self.input_fault))
        self._observe(SCORE, Round(workers=self._workers))
        self._clustered()
        self._observe(MERGE, Round())

    def examined(self, read_s: float, score_s: float, fuse_s: float) -> None:
        self._read_s += read_s
        self._score_s += score_s
        self._fuse_s += fuse_s

    def recorded(self, chunk: Chunk) -> None:
        count = len(chunk.candidates)
        read = reading_round(chunk, self._is_watched, self._read_s, self._workers)
        self._observe(READ, read._replace(fault=self.input_fault))
        self._observe(SCORE, Round(count, count, busy_s=self._score_s, workers=self._workers))
        self._clustered(taken=count, busy_s=self._fuse_s)
        if chunk.skipped:
            self._observe(MERGE, Round(skipped=chunk.skipped))
        self._read_s = self._score_s = self._fuse_s = 0.0

    def voted(self, busy_s: float) -> None:
        self._clustered(busy_s=busy_s)

    def stored(self, stream: str, count: int, kept: Candidates, busy_s: float) -> None:
        self._clustered(given=count)
        self._observe(MERGE, Round(count, count, busy_s=busy_s, stored=kept, replayed=REPLAY_MARK in stream))

    def updating_tables(self) -> None:
        self._observe(MERGE, Round(updates_tables=True))

    def tallied(self, tally: tuple[int, int, int]) -> None:
        self._observe(MERGE, Round(tally=tally))

    def _clustered(self, taken: int = 0, given: int = 0, busy_s: float = 0.0) -> None:
        self._held += taken - given
        self._observe(CLUSTER, Round(taken, given, self._held, 0, busy_s, self._workers, windows=self.open_windows))


@contextmanager
def monitor_embedded_run(spec: RunSpec, model: str, workers: int) -> Iterator[EmbeddedRounds]:
    """A watch is always monitored, and a finite run only on request."""
    own_file = target_file(spec.out, "embedded")
    if spec.watch.enabled or spec.metrics.is_requested:
        from sifter.monitoring.monitor import monitor

        metrics = spec.changed({"metrics.file": spec.metrics.file or own_file}).metrics
        with monitor(metrics, "embedded", model) as observe:
            yield EmbeddedRounds(observe, workers, spec.watch.enabled)
    else:
        yield EmbeddedRounds(lambda stage, done: None, workers, False)
    own_file.unlink(missing_ok=True)  # A watch that was killed leaves this file.
