"""Run the stages on this machine's cores, from files or an archive to a result folder."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from sifter.bundle import Bundle
from sifter.errors import SifterError
from sifter.formats.names import BEAM_PATTERN
from sifter.judge import Judge, judging, score_and_fuse
from sifter.monitoring.rounds import Observe, unobserved
from sifter.producers.inputs import Files, Input, Tally, archives_of, is_paced, is_watched
from sifter.producers.intake import beams_of, check_input, counted, take_in
from sifter.producers.table import names_tables, read_tables
from sifter.store import provisional
from sifter.store.journal import open_journal, remove_journal
from sifter.stream import Batch, Cutter, Position

STREAM = "local"
JOURNAL = "journal.sqlite"

OnProgress = Callable[[Tally], None]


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
    with judging(out, bundle, workers, beams_of(source), observe, is_watched(source)) as judge:
        if isinstance(source, Files):
            with judge.ledger.connection:
                judge.ledger.release_folders(source.paths)
        if isinstance(source, Files) and not source.watch and not archive and not (out / JOURNAL).exists():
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
    with judging(out, bundle, workers, BEAM_PATTERN, observe, watched=False) as judge:
        examined = counted(judge.examine(batches), tally)
        _sift_by_count(examined, judge, partial(on_progress, tally), threading.Event())
    return tally


def _sift_by_count(
    batches: Iterable[Batch | None], judge: Judge, on_progress: Callable[[], None], stop: threading.Event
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
    judge: Judge,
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
                    piece = piece._replace(columns=score_and_fuse(judge.bundle, piece.columns[0])[0])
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
