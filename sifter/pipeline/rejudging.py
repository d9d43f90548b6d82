"""Judge a result folder's candidates again, in the units in which they first came."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from sifter.base.arrays import Floats, Records, join_rows
from sifter.base.errors import BadCandidate, SifterError
from sifter.base.workers import Workers
from sifter.formats.files import Reader
from sifter.pipeline import stages
from sifter.pipeline.records import is_refined, read_again, stored_record
from sifter.pipeline.results import with_outcomes
from sifter.pipeline.windows import Rows, VotedUnit, WindowAssembler
from sifter.reduction.record import reduce
from sifter.scoring.bundle import Bundle
from sifter.store.candidates import archive_folders
from sifter.store.database import connect, sole_writer
from sifter.store.rejudging import Backlog, Pending, holds_table_rows
from sifter.store.writer import StoreWriter, open_writer
from sifter.stream.batches import Candidates, Entry
from sifter.stream.chunks import CHUNK_FILES
from sifter.wire.archive import candidate_ids, list_parts, read_records

Item = TypeVar("Item")


@dataclass
class Rejudged:
    """How many candidates were judged, in all and from each origin, and what came of it."""

    judged: int = 0
    from_files: int = 0
    from_archives: int = 0
    from_store: int = 0
    changed: int = 0  # So many of those have another verdict now.
    unavailable: int = 0  # These could not be had, and keep their old verdicts.


def rejudge(
    folder: Path,
    bundle: Bundle,
    workers: int | None = None,
    archives: Sequence[Path] = (),
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> Rejudged:
    """Hand the folder to this model and judge all that it holds. `archives` are added to those that the folder knows.

    Each unit is stored whole or not at all, so a call that is cut short is finished by the next.
    """
    _check(folder, bundle, archives)
    with (
        sole_writer(folder),
        open_writer(folder, bundle.identity, takes_over=True) as store,
        Workers(workers, _Tools(bundle, Reader())) as pool,
    ):
        with store.transaction():
            for archive in archives:
                store.add_archive(archive)
        backlog = Backlog(store)
        work, total = _Work(bundle, store, backlog, pool), len(backlog)
        for stream, units in backlog.spans():
            for unit in work.vote(stream, units):
                work.merge_and_store(stream, unit)
                on_progress(work.counts.judged, total)
        work.counts.unavailable = len(backlog)
        store.write_tables()
        backlog.finish()
    return work.counts


def _check(folder: Path, bundle: Bundle, archives: Sequence[Path]) -> None:
    with connect(folder) as connection:
        if holds_table_rows(connection):
            raise SifterError(
                f"{folder} holds the rows of a feature table, which have no folds to judge again: "
                "run `sifter change-model`, and then sift the table again"
            )
    if not bundle.cnn:
        raise SifterError(f"model {bundle.identity} was trained on a feature table, so it cannot judge folds")
    for archive in archives:
        if not list_parts(archive):
            raise SifterError(f"{archive} is not an archive: it holds no Parquet parts")


class _Tools(NamedTuple):
    """What each worker holds."""

    bundle: Bundle
    reader: Reader


class _Examined(NamedTuple):
    """The candidates of a unit that could be had."""

    pending: list[Pending]
    candidates: Candidates


def _read_files(tools: _Tools, some: Sequence[Pending]) -> dict[str, Records]:
    """The (1,) record, by id, of each candidate that still has a file."""
    records = {}
    for pending in some:
        fold = read_again(tools.reader, pending.stored.id, pending.paths)
        if fold:
            with suppress(BadCandidate):
                records[pending.stored.id] = reduce(fold)
    return records


def _score_and_fuse(tools: _Tools, records: Records) -> tuple[Floats, Floats]:
    return stages.score(tools.bundle, records), stages.fuse(tools.bundle, records)


def _tasks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + CHUNK_FILES] for start in range(0, len(items), CHUNK_FILES))


class _Work:
    """The steps of `rejudge`, which holds two units at a time."""

    def __init__(self, bundle: Bundle, store: StoreWriter, backlog: Backlog, pool: Workers[_Tools]) -> None:
        self._bundle, self._store, self._backlog, self._pool = bundle, store, backlog, pool
        self.counts = Rejudged()

    def vote(self, stream: str, units: range) -> Iterator[VotedUnit[_Examined]]:
        """An empty unit follows the last, as it did when the stream was flushed."""
        assembler = WindowAssembler[_Examined](units.start, self._backlog.new_points(stream, units.start - 1))
        for number in (*units, units.stop):
            examined = self._examine(self._backlog.unit(stream, number) if number in units else [])
            rows = Rows(len(examined.pending), examined, examined.candidates.columns.get("points"))
            assembler.add(number, 0, rows, closes=True)
            for window in iter(assembler.next_window, None):
                assembler.add_votes(stages.vote(self._bundle, window))
            yield from (unit for unit in assembler.voted_units() if unit.rows)

    def _examine(self, unit: list[Pending]) -> _Examined:
        found = self._find_records(unit)
        unit = [pending for pending in unit if pending.stored.id in found]
        if not unit:
            return _Examined([], Candidates())
        stored = [pending.stored for pending in unit]
        records = join_rows([found[candidate.id] for candidate in stored])
        records["beam"] = [candidate.beam for candidate in stored]  # It may have come from the run's --beam-pattern.
        pieces = np.split(records, range(CHUNK_FILES, len(records), CHUNK_FILES))
        log_odds, points = map(np.concatenate, zip(*self._pool.map(_score_and_fuse, pieces), strict=True))
        entries = [Entry(c.path, 0, 0, c.id, telescope=c.telescope, observation=c.observation) for c in stored]
        return _Examined(unit, Candidates(entries, {"records": records, "cnn_log_odds": log_odds, "points": points}))

    def _find_records(self, unit: list[Pending]) -> dict[str, Records]:
        """A file is best, since it can be refined afresh. The store comes last, since it keeps half precision."""
        found: dict[str, Records] = {}
        for records in self._pool.map(_read_files, _tasks(unit)):
            found |= records
        self.counts.from_files += len(found)
        fileless = [pending for pending in unit if pending.stored.id not in found]
        archived = self._read_archives([pending.stored.id for pending in fileless])
        for stored, _, _, has_planes in fileless:
            kept = stored_record(self._store.connection, stored) if has_planes else None
            record = archived.get(stored.id)
            # An earlier release's archive must not take the place of a fold that has been refined since.
            if kept and (record is None or is_refined(kept.records) > is_refined(record)):
                found[stored.id] = kept.records
                self.counts.from_store += 1
            elif record is not None:
                found[stored.id] = record
                self.counts.from_archives += 1
        return found

    def _read_archives(self, ids: list[str]) -> dict[str, Records]:
        if not ids or not self._parts:
            return {}
        found: dict[str, Records] = {}
        for part in self._backlog.parts_holding(ids):
            for identity, record in read_records(self._parts[part], ids).items():
                if identity not in found or is_refined(record):
                    found[identity] = record
        return found

    @cached_property
    def _parts(self) -> list[Path]:
        """The parts of all the folder's archives. Their ids are listed once, when a file is first missed."""
        folders = archive_folders(self._store.connection)
        parts = [path for folder in folders for paths in list_parts(folder).values() for path in paths]
        for number, path in enumerate(parts):
            self._backlog.note_archived(number, candidate_ids(path))
        return parts

    def merge_and_store(self, stream: str, unit: VotedUnit[_Examined]) -> None:
        pending, candidates = unit.rows[0].payload
        votes = candidates.adding({"first_votes": unit.first_votes, "second_votes": unit.second_votes})
        judged = with_outcomes(self._bundle, votes)
        # Planes that were kept stay, since they may be all that is left of a candidate that is now a reject.
        positions, had_planes = [it.position for it in pending], [it.has_planes for it in pending]
        with self._store.transaction():
            self._store.put_candidates(stream, unit.number, positions, judged, had_planes)
        self.counts.judged += len(judged)
        self.counts.changed += int((judged["outcomes"]["verdict"] != [it.stored.verdict for it in pending]).sum())
