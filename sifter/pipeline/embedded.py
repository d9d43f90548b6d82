"""The embedded run: every stage on this machine's cores, from an input to a result folder."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.base.folders import check_writable
from sifter.base.idle import IDLE, Idle
from sifter.base.workers import Workers
from sifter.monitoring.embedded import EmbeddedRounds, monitor_embedded_run
from sifter.pipeline import stages
from sifter.pipeline.results import ResultFolder, commit_unit
from sifter.pipeline.upkeep import Upkeep
from sifter.pipeline.windows import Rows, VotedUnit, Window, WindowAssembler, WindowVotes
from sifter.producers.choice import open_producer
from sifter.producers.intake import Checkpoint, Intake
from sifter.producers.protocol import InputCounts, Producer
from sifter.producers.reading import BatchReader
from sifter.producers.shadows import Shadows
from sifter.scoring.bundle import Bundle
from sifter.spec.run import RunSpec
from sifter.store import provisional
from sifter.store.checkpoint import StoreCheckpoint
from sifter.store.database import JOURNAL
from sifter.store.tallies import tally
from sifter.store.writer import StoreWriter
from sifter.stream.batches import Batch, Candidates, Unread
from sifter.stream.chunks import Chunk


def sift(
    spec: RunSpec,
    bundle: Bundle,
    producer: Producer | None = None,
    stop: threading.Event | None = None,
    on_progress: Callable[[InputCounts], None] = lambda _: None,
) -> InputCounts:
    """Sift what the result folder does not hold yet, and write its tables. `producer` replaces the spec's input.

    Setting `stop` ends a watch. It leaves a finite input to be resumed, and then this raises.
    """
    producer = producer or open_producer(spec, bundle)
    stop = stop or threading.Event()
    if spec.results.archive:
        check_writable(spec.results.archive, "an archive")
    folder = ResultFolder(spec, bundle.identity)
    reader = BatchReader(spec.input.beam_pattern, Shadows(bundle, spec.input.shadow_every))
    pool = Workers(spec.input.workers, _Tools(bundle, reader))
    with monitor_embedded_run(spec, bundle.identity, pool.count) as rounds, folder.open() as store:
        with _keeping_archive(spec, store, stop) as prune, _open_checkpoint(spec, store) as checkpoint, pool:
            intake = Intake(producer, checkpoint, bundle.unit_size, spec.watch, stop)
            run = _Run(spec, bundle, store, pool, rounds)

            found = intake.find()
            batches = run.read_score_and_fuse(found, producer, on_progress)
            chunks = intake.cut(batches)
            chunks = run.record(chunks)
            chunks = run.keep_up(chunks)
            for stream, unit in run.vote(chunks):
                run.merge_and_store(stream, unit)
                checkpoint.acknowledge_unit(stream, unit.number)
                prune()
        store.write_tables()
    if not intake.is_finished:
        raise SifterError("stopped before the end of the input: run the same command again to finish")
    if producer.counts.shortfall:
        raise SifterError(producer.counts.shortfall)
    return producer.counts


@contextmanager
def _keeping_archive(spec: RunSpec, store: StoreWriter, stop: threading.Event) -> Iterator[Callable[[], None]]:
    """Complete the archive, if there is one, and prune it at the end. Gives a function that prunes it when due."""
    if not spec.results.archive:
        yield lambda: None
        return
    from sifter.pipeline.backfill import backfill  # These load pyarrow.
    from sifter.pipeline.pruning import Pruner

    backfill(spec, store, stop)
    pruner = Pruner(spec, store)
    yield pruner.prune_if_due
    pruner.prune()


def _open_checkpoint(spec: RunSpec, store: StoreWriter) -> AbstractContextManager[Checkpoint]:
    """A plain run on files needs no journal: after a crash, the files without verdicts fall into the same units."""
    if spec.is_plain and not (spec.out / JOURNAL).exists():
        return nullcontext(StoreCheckpoint(store))
    return _open_journal(spec, store)


@contextmanager
def _open_journal(spec: RunSpec, store: StoreWriter) -> Iterator[Checkpoint]:
    """A chunk stays in the journal until its unit is stored, so the store and the archive agree after any crash."""
    from sifter.store.journal import open_journal, remove_journal  # This loads pyarrow.

    store.flush_every_commit()
    with open_journal(spec.out / JOURNAL, store.first_model, spec.out) as journal:
        yield journal
    if journal.is_finished:
        remove_journal(spec.out / JOURNAL)


class _Tools(NamedTuple):
    """What each worker holds."""

    bundle: Bundle
    reader: BatchReader


class _Examined(NamedTuple):
    """A worker's batch, with the seconds that each stage took."""

    batch: Batch
    read_s: float
    score_s: float
    fuse_s: float


def _examine(tools: _Tools, found: Unread | Batch) -> _Examined:
    """Three stages are one task, so that the records cross between processes only once."""
    started = time.monotonic()
    batch, read = tools.reader.read(found), time.monotonic()
    if not batch.candidates:
        return _Examined(batch, read - started, 0.0, 0.0)
    log_odds, scored = stages.score(tools.bundle, batch.candidates["records"]), time.monotonic()
    points, fused = stages.fuse(tools.bundle, batch.candidates["records"]), time.monotonic()
    candidates = batch.candidates.adding({"cnn_log_odds": log_odds, "points": points})
    return _Examined(batch._replace(candidates=candidates), read - started, scored - read, fused - scored)


def _vote(tools: _Tools, window: Window) -> tuple[WindowVotes, float]:
    started = time.monotonic()
    return stages.vote(tools.bundle, window), time.monotonic() - started


class _Run:
    """The steps of `sift`. Each takes its input lazily from the one before, so little is held at any time."""

    def __init__(
        self, spec: RunSpec, bundle: Bundle, store: StoreWriter, pool: Workers[_Tools], rounds: EmbeddedRounds
    ) -> None:
        self._spec, self._bundle, self._store, self._pool, self._rounds = spec, bundle, store, pool, rounds
        self._upkeep = Upkeep(store)
        self._assemblers: dict[str, WindowAssembler[Candidates]] = {}
        self._voting: deque[tuple[str, Future[tuple[WindowVotes, float]]]] = deque()  # Each has its stream's name.

    def read_score_and_fuse(
        self, found: Iterable[Unread | Batch | Idle], producer: Producer, on_progress: Callable[[InputCounts], None]
    ) -> Iterator[Batch | Idle]:
        self._rounds.idle()
        for examined in self._pool.map_live(_examine, found):
            self._rounds.input_fault = producer.fault or self._upkeep.fault
            if examined is IDLE:
                self._rounds.idle()
                yield IDLE
            else:
                self._rounds.examined(examined.read_s, examined.score_s, examined.fuse_s)
                yield examined.batch
            on_progress(producer.counts)

    def record(self, chunks: Iterable[Chunk | Idle]) -> Iterator[Chunk | Idle]:
        """Write what need not wait for the votes: the skipped files, the provisional scores and the archive."""
        spec, store, archive = self._spec, self._store, None
        if spec.results.archive:
            from sifter.wire.archive import ArchiveWriter

            archive = ArchiveWriter(spec.results.archive)
        votes_may_be_slow = spec.watch.enabled or spec.replay.speed > 0
        for chunk in chunks:
            if chunk is not IDLE:
                if chunk.unit <= store.last_unit(chunk.stream):
                    continue  # A crash came between the storing of this unit and the journal's note of that.
                chunk = self._scored_and_fused(chunk)
                if chunk.skipped or votes_may_be_slow:
                    with store.transaction():
                        store.add_files(chunk.skipped)
                        if votes_may_be_slow:
                            provisional.add(store.connection, chunk, self._bundle.merging)
                if archive:
                    archive.add(chunk)
                self._rounds.recorded(chunk)
            yield chunk

    def _scored_and_fused(self, chunk: Chunk) -> Chunk:
        """The journal keeps only records, so a chunk that is resumed from it lacks its other columns."""
        if not chunk.candidates or "points" in chunk.candidates.columns:
            return chunk
        examined = self._pool.submit(_examine, Batch(chunk.candidates)).result()
        return chunk._replace(candidates=examined.batch.candidates)

    def keep_up(self, chunks: Iterable[Chunk | Idle]) -> Iterator[Chunk | Idle]:
        """Keep the tables current between chunks, and while the input is idle."""
        self._rounds.tallied(tally(self._store.connection))
        for chunk in chunks:
            if self._upkeep.is_due():
                self._rounds.updating_tables()
                self._upkeep.update()
                self._rounds.tallied(tally(self._store.connection))
            yield chunk

    def vote(self, chunks: Iterable[Chunk | Idle]) -> Iterator[tuple[str, VotedUnit[Candidates]]]:
        """Cluster the windows on the workers. Gives each unit, with its stream's name, once it has both its votes."""
        most_in_flight = 1 + self._pool.count // 4
        for chunk in chunks:
            if chunk is not IDLE:
                self._assemble(chunk)
            yield from self._collect_votes(0 if chunk is IDLE else most_in_flight)
        yield from self._collect_votes(0)

    def _assemble(self, chunk: Chunk) -> None:
        if chunk.stream not in self._assemblers:
            self._assemblers[chunk.stream] = WindowAssembler(chunk.unit, self._store.last_points(chunk.stream))
        assembler, candidates = self._assemblers[chunk.stream], chunk.candidates
        rows = Rows(len(candidates), candidates, candidates.columns.get("points"))
        assembler.add(chunk.unit, chunk.candidates_before, rows, chunk.closes)
        for window in iter(assembler.next_window, None):
            self._voting.append((chunk.stream, self._pool.submit(_vote, window)))
        self._count_windows()

    def _collect_votes(self, most_in_flight: int) -> Iterator[tuple[str, VotedUnit[Candidates]]]:
        """Take the votes that are ready, and wait for more while too many windows are in flight."""
        while self._voting and (len(self._voting) > most_in_flight or self._voting[0][1].done()):
            stream, voting = self._voting.popleft()
            votes, vote_s = voting.result()
            self._assemblers[stream].add_votes(votes)
            self._count_windows()
            self._rounds.voted(vote_s)
            yield from ((stream, unit) for unit in self._assemblers[stream].voted_units())

    def _count_windows(self) -> None:
        self._rounds.open_windows = sum(assembler.open_windows for assembler in self._assemblers.values())

    def merge_and_store(self, stream: str, unit: VotedUnit[Candidates]) -> None:
        started = time.monotonic()
        candidates = Candidates.join([rows.payload for rows in unit.rows])
        candidates = candidates.adding({"first_votes": unit.first_votes, "second_votes": unit.second_votes})
        with self._store.transaction():
            kept = commit_unit(self._store, self._bundle, stream, unit.number, candidates)
        self._rounds.stored(stream, len(candidates), kept, time.monotonic() - started)
