"""Run the stages on this machine's cores, from files to a result folder."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import NamedTuple

from sifter import stages
from sifter.arrays import Floats, Records
from sifter.bundle import Bundle
from sifter.formats.files import Reader
from sifter.producers.folder import count_files, describe, find_files, read_batch
from sifter.store.database import connect, sole_writer
from sifter.store.ledger import Judged, Ledger
from sifter.store.reports import write_reports
from sifter.stream import Batch, Entry, Unit, cut
from sifter.workers import Workers

STREAM = "local"
_BATCH_FILES = 64


@dataclass
class Tally:
    """One run's files, so far."""

    found: int
    known: int = 0  # Unchanged since an earlier run, and not read again.
    read: int = 0
    quarantined: int = 0  # Of those read.


class _Tools(NamedTuple):
    bundle: Bundle
    reader: Reader


def run(
    paths: Sequence[str],
    out: Path,
    bundle: Bundle,
    workers: int | None = None,
    on_progress: Callable[[Tally], None] = lambda _: None,
) -> Tally:
    """Sift what `out` does not hold yet, and write its tables.

    Units are stored whole and in order. So after a crash the files not yet stored fall into the same units and
    windows as before, and get the same verdicts.
    """
    tally = Tally(count_files(paths))
    pool = Workers(workers, _Tools(bundle, Reader()))
    with sole_writer(out), connect(out, create=True) as connection, pool:
        ledger = Ledger(connection, bundle.identity)

        def new_files() -> Iterator[Entry]:
            for file in map(describe, find_files(paths)):
                if ledger.has_file(file):
                    tally.known += 1
                else:
                    yield file

        def batches() -> Iterator[Batch]:
            for batch in pool.map(_examine, _chunks(new_files())):
                tally.read += len(batch.entries)
                tally.quarantined += len(batch.entries) - len(batch.columns[0])
                on_progress(tally)
                yield batch

        _judge_and_store(batches(), ledger, bundle, pool)
        on_progress(tally)
        write_reports(connection, out)
    return tally


def _chunks(files: Iterator[Entry]) -> Iterator[list[Entry]]:
    """The first are small, so that a short run reaches every worker too."""
    for size in count(8, 8):
        if not (chunk := list(islice(files, min(size, _BATCH_FILES)))):
            return
        yield chunk


def _examine(tools: _Tools, files: list[Entry]) -> Batch:
    entries, (records,) = read_batch(tools.reader, files)
    return Batch(entries, (records, stages.score(tools.bundle, records), stages.fuse(tools.bundle, records)))


def _vote(tools: _Tools, window: tuple[Floats, Floats]) -> tuple[Records, Records]:
    return stages.vote(tools.bundle, *window)


def _judge_and_store(batches: Iterator[Batch], ledger: Ledger, bundle: Bundle, pool: Workers[_Tools]) -> None:
    stored, stored_points = ledger.last_unit(STREAM)
    unstored: deque[Unit] = deque()
    unstored_ids: set[str] = set()

    def is_new(identity: str) -> bool:
        if identity in unstored_ids or ledger.has_candidate(identity):
            return False
        unstored_ids.add(identity)
        return True

    def windows() -> Iterator[tuple[Floats, Floats]]:
        earlier = stored_points
        for unit in cut(batches, bundle.unit_size, stored + 1, is_new):
            unstored.append(unit)
            later = unit.columns[2] if unit.candidates else earlier[:0]
            yield earlier, later
            earlier = later

    votes = pool.map(_vote, windows(), ahead=1 + pool.count // 4)
    _, first = next(votes)
    for second, next_first in chain(votes, [(first[:0], first[:0])]):  # The last unit is empty.
        unit, judged = unstored.popleft(), None
        if unit.candidates:
            records, cnn_log_odds, points = unit.columns
            outcomes = stages.merge(bundle, cnn_log_odds, first, second, records["snr"])
            judged = Judged(unit.candidates, records, points, second["cluster"], outcomes)
        with ledger.connection:
            ledger.add_unit(STREAM, unit.number, judged)
            ledger.add_files(unit.skipped)
        unstored_ids.difference_update(entry.id for entry in unit.candidates)
        first = next_first
