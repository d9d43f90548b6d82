"""Run the stages on this machine's cores, from files or an archive to a result folder."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sifter import stages
from sifter.arrays import Floats, Records
from sifter.bundle import Bundle
from sifter.errors import SifterError
from sifter.formats.files import Reader
from sifter.formats.names import BEAM_PATTERN
from sifter.monitoring.rounds import CLUSTER, MERGE, READ, SCORE, Observe, Round, reading, unobserved
from sifter.producers.folder import load
from sifter.producers.inputs import REPLAY_MARK, Files, Input, Tally, archives_of, is_paced, is_watched
from sifter.producers.intake import beams_of, check_input, counted, take_in
from sifter.producers.table import names_tables, read_tables
from sifter.store import provisional
from sifter.store.database import connect, sole_writer
from sifter.store.journal import open_journal, remove_journal
from sifter.store.ledger import Judged, Ledger
from sifter.store.reports import write_reports
from sifter.stream import Batch, Columns, Cutter, Entry, Piece, Position, join
from sifter.workers import Workers

STREAM = "local"
JOURNAL = "journal.sqlite"

OnProgress = Callable[[Tally], None]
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


class _Judge:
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


def run(
    paths: Sequence[str],
    out: Path,
    bundle: Bundle,
    workers: int | None = None,
    on_progress: OnProgress = lambda _: None,
) -> Tally:
    """Sift the files that `out` does not hold yet, and write its tables."""
    return run_input(Files(tuple(paths)), out, bundle, workers, on_progress)


def run_input(
    source: Input,
    out: Path,
    bundle: Bundle,
    workers: int | None = None,
    on_progress: OnProgress = lambda _: None,
    archive: Path | None = None,
    stop: threading.Event | None = None,
    observe: Observe = unobserved,
) -> Tally:
    """As `run`, for any input. Setting `stop` ends a watch; it leaves a finite input to be resumed, and raises."""
    tally, stop = check_input(source), stop or threading.Event()
    if isinstance(source, Files) and not (source.watch or archive) and names_tables(source.paths, bundle):
        return sift_batches(read_tables(source.paths, bundle), out, bundle, workers, on_progress, observe)
    with _judging(out, bundle, workers, beams_of(source), observe, is_watched(source)) as judge:
        if isinstance(source, Files) and not source.watch and not archive and not (out / JOURNAL).exists():
            with judge.ledger.connection:
                judge.ledger.release_folders(source.paths)
            batches = take_in(source, judge.examine, judge.ledger.has_file, str, tally, stop)
            finished = _sift_by_count(batches, judge, partial(on_progress, tally), stop)
        else:
            finished = _sift_with_journal(source, out, archive, judge, tally, on_progress, stop)
    if not finished:
        raise SifterError("stopped before the end of the input: run the same command again to finish")
    return tally


def sift_batches(
    batches: Iterable[Batch],
    out: Path,
    bundle: Bundle,
    workers: int | None = None,
    on_progress: OnProgress = lambda _: None,
    observe: Observe = unobserved,
) -> Tally:
    """As `run`, for any `Batch(entries, (records,))`."""
    tally = Tally()
    with _judging(out, bundle, workers, BEAM_PATTERN, observe, watched=False) as judge:
        examined = counted(judge.examine(batches), tally)
        _sift_by_count(examined, judge, partial(on_progress, tally), threading.Event())
    return tally


@contextmanager
def _judging(
    out: Path, bundle: Bundle, workers: int | None, beams: re.Pattern[str], observe: Observe, watched: bool
) -> Iterator[_Judge]:
    pool = Workers(workers, _Tools(bundle, Reader(), beams))
    with sole_writer(out), connect(out, create=True) as connection, pool:
        yield _Judge(Ledger(connection, bundle.identity), bundle, pool, observe, watched)
        write_reports(connection, out)


def _examine(tools: _Tools, batch: Batch) -> tuple[Batch, tuple[float, ...]]:
    """With the seconds that reading, scoring and fusing took."""
    started = time.monotonic()
    batch = load(tools.reader, batch, tools.beams)
    read_s = time.monotonic() - started
    columns, score_s, fuse_s = _score_and_fuse(tools.bundle, batch.columns[0])
    return batch._replace(columns=columns), (read_s, score_s, fuse_s)


def _score_and_fuse(bundle: Bundle, records: Records) -> tuple[Columns, float, float]:
    started = time.monotonic()
    log_odds, scored = stages.score(bundle, records), time.monotonic()
    return (records, log_odds, stages.fuse(bundle, records)), scored - started, time.monotonic() - scored


def _vote(tools: _Tools, window: tuple[Floats, Floats]) -> _Voted:
    started = time.monotonic()
    return *stages.vote(tools.bundle, *window), time.monotonic() - started


def _sift_by_count(
    batches: Iterable[Batch | None], judge: _Judge, on_progress: Callable[[], None], stop: threading.Event
) -> bool:
    """Needs no journal: after a crash the files not yet stored fall into the same units and windows as before."""
    unstored_ids: set[str] = set()

    def is_new(identity: str) -> bool:
        if identity in unstored_ids or judge.ledger.has_candidate(identity):
            return False
        unstored_ids.add(identity)
        return True

    cutter = Cutter(STREAM, judge.bundle.unit_size, Position(judge.ledger.last_unit(STREAM) + 1), is_new)
    for batch in filter(None, batches):
        on_progress()
        for piece in cutter.add(batch):
            judge.add(piece)
            unstored_ids.difference_update(entry.id for unit in judge.store() for entry in unit.candidates)
    finished = not stop.is_set()
    for piece in cutter.end_chain() if finished else ():
        judge.add(piece)
    judge.store(everything=True)
    on_progress()
    return finished


def _sift_with_journal(
    source: Input,
    out: Path,
    archive: Path | None,
    judge: _Judge,
    tally: Tally,
    on_progress: OnProgress,
    stop: threading.Event,
) -> bool:
    """A piece stays in the journal until its unit is stored, so the store and the archive agree after any crash."""
    from sifter.producers.archive import ArchiveWriter
    from sifter.producers.feed import feed

    ledger, writer = judge.ledger, ArchiveWriter(archive) if archive else None
    ledger.connection.execute("PRAGMA synchronous = FULL")  # The journal lets go of what is stored.
    with ledger.connection:
        for folder in archives_of(source, archive):
            ledger.add_archive(folder)
    with open_journal(out / JOURNAL, ledger.model, out) as journal:
        for item in feed(source, judge.examine, journal, judge.bundle.unit_size, tally, stop):
            if item and (piece := item[0]).unit > ledger.last_unit(piece.stream):
                if len(piece.columns) == 1:  # From the journal, which keeps only the records.
                    piece = piece._replace(columns=_score_and_fuse(judge.bundle, piece.columns[0])[0])
                if piece.candidates and is_paced(source):
                    with ledger.connection:
                        provisional.add(ledger.connection, piece, piece.columns[1])
                if writer:
                    writer.add(piece)
                judge.add(piece)
            for unit in judge.store(everything=item is None):
                journal.acknowledge_unit(unit.stream, unit.number)
            on_progress(tally)
        judge.store(everything=True)
    if journal.finished:
        remove_journal(out / JOURNAL)
    return journal.finished
