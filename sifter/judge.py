"""The stages on a pool of workers: from pieces of streams to stored units."""

import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sifter import stages
from sifter.arrays import Floats, Records
from sifter.bundle import Bundle
from sifter.formats.files import Reader
from sifter.monitoring.rounds import CLUSTER, MERGE, READ, SCORE, Observe, Round, reading
from sifter.producers.inputs import REPLAY_MARK
from sifter.producers.reading import load
from sifter.store.database import connect, sole_writer
from sifter.store.ledger import Judged, Ledger
from sifter.store.reports import write_reports
from sifter.stream import Batch, Columns, Entry, Piece, join
from sifter.workers import Workers

_Voted = tuple[Records, Records, float]  # Each unit's votes, and the seconds that they took.


class _Tools(NamedTuple):
    bundle: Bundle
    reader: Reader
    beams: re.Pattern[str]


class _Unit(NamedTuple):
    stream: str
    number: int
    candidates: list[Entry]
    columns: Columns  # Records, CNN log-odds and points.


@dataclass
class _Chain:
    last_points: Floats
    pieces: list[Piece] = field(default_factory=list)  # Of the unit that is filling.
    voted_once: tuple[_Unit, Records] | None = None


class Judge:
    """Takes scored and fused pieces, each stream's in order, and stores their units whole and in order."""

    def __init__(self, ledger: Ledger, bundle: Bundle, pool: Workers[_Tools], observe: Observe, watched: bool) -> None:
        self.ledger, self.bundle, self.pool = ledger, bundle, pool
        self._observe, self._watched = observe, watched
        self._spent_s = np.zeros(3)  # On reading, scoring and fusing, since the last piece.
        self._held = 0
        self._chains: dict[str, _Chain] = {}
        self._windows: deque[tuple[_Unit, Future[_Voted]]] = deque()  # Each by its later unit.

    def examine(self, batches: Iterable[Batch | None]) -> Iterator[Batch | None]:
        """Read, score and fuse them on the workers. Lulls are passed on."""
        self._report_lull()
        for examined in self.pool.follow(_examine, batches):
            if examined:
                self._spent_s += examined[1]
            else:
                self._report_lull()
            yield examined[0] if examined else None

    def add(self, piece: Piece) -> None:
        if not (chain := self._chains.get(piece.stream)):
            chain = self._chains[piece.stream] = _Chain(self.ledger.last_points(piece.stream))
        if piece.skipped:
            with self.ledger.connection:
                self.ledger.add_files(piece.skipped)
        if piece.candidates:
            chain.pieces.append(piece)
        if piece.closes:
            unit = _Unit(piece.stream, piece.unit, *join(chain.pieces))
            points = unit.columns[2] if unit.candidates else np.empty((0, 0), np.float32)
            self._windows.append((unit, self.pool.submit(_vote, (chain.last_points, points))))
            chain.last_points, chain.pieces = points, []
        (read_s, score_s, fuse_s), count = self._spent_s.tolist(), len(piece.candidates)
        self._spent_s[:] = 0
        self._observe(READ, reading(piece, self._watched, read_s, self.pool.count))
        self._observe(SCORE, Round(count, count, busy_s=score_s, workers=self.pool.count))
        self._report_clustering(count, 0, fuse_s)
        if piece.skipped:
            self._observe(MERGE, Round(skipped=piece.skipped))

    def store(self, everything: bool = False) -> list[_Unit]:
        """Store the units whose windows are judged, waiting if too many are in flight, and return them."""
        stored = []
        while self._windows and (
            everything or len(self._windows) > 1 + self.pool.count // 4 or self._windows[0][1].done()
        ):
            later, window = self._windows.popleft()
            (second, first, vote_s), chain = window.result(), self._chains[later.stream]
            started, count, kept = time.monotonic(), len(second) if chain.voted_once else 0, None
            with self.ledger.connection:
                if chain.voted_once:
                    kept = self._store_unit(*chain.voted_once, second)
                    stored.append(chain.voted_once[0])
                if not later.candidates:
                    self.ledger.add_unit(later.stream, later.number, None)
                    stored.append(later)
            chain.voted_once = (later, first) if later.candidates else None
            merged = Round(count, count, busy_s=time.monotonic() - started)
            self._report_clustering(0, count, vote_s)
            self._observe(MERGE, merged._replace(stored=kept, replayed=REPLAY_MARK in later.stream))
        return stored

    def _store_unit(self, unit: _Unit, first: Records, second: Records) -> Judged | None:
        records, cnn_log_odds, points = unit.columns
        outcomes = stages.merge(self.bundle, cnn_log_odds, first, second, records["snr"])
        judged = Judged(unit.candidates, records, points, second["cluster"], outcomes)
        return self.ledger.add_unit(unit.stream, unit.number, judged)

    def _report_clustering(self, taken: int, given: int, busy_s: float) -> None:
        self._held += taken - given
        windows = len(self._windows) + sum(bool(chain.pieces or chain.voted_once) for chain in self._chains.values())
        self._observe(CLUSTER, Round(taken, given, self._held, 0, busy_s, self.pool.count, windows=windows))

    def _report_lull(self) -> None:
        for stage in (READ, SCORE):
            self._observe(stage, Round(workers=self.pool.count))
        self._report_clustering(0, 0, 0.0)
        self._observe(MERGE, Round())


@contextmanager
def judging(
    out: Path, bundle: Bundle, workers: int | None, beams: re.Pattern[str], observe: Observe, watched: bool
) -> Iterator[Judge]:
    pool = Workers(workers, _Tools(bundle, Reader(), beams))
    with sole_writer(out), connect(out, create=True) as connection, pool:
        yield Judge(Ledger(connection, bundle.identity), bundle, pool, observe, watched)
        write_reports(connection, out)


def _examine(tools: _Tools, batch: Batch) -> tuple[Batch, tuple[float, ...]]:
    """With the seconds that reading, scoring and fusing took."""
    started = time.monotonic()
    batch = load(tools.reader, batch, tools.beams)
    read_s = time.monotonic() - started
    columns, score_s, fuse_s = score_and_fuse(tools.bundle, batch.columns[0])
    return batch._replace(columns=columns), (read_s, score_s, fuse_s)


def score_and_fuse(bundle: Bundle, records: Records) -> tuple[Columns, float, float]:
    started = time.monotonic()
    log_odds, scored = stages.score(bundle, records), time.monotonic()
    return (records, log_odds, stages.fuse(bundle, records)), scored - started, time.monotonic() - scored


def _vote(tools: _Tools, window: tuple[Floats, Floats]) -> _Voted:
    started = time.monotonic()
    return *stages.vote(tools.bundle, *window), time.monotonic() - started
