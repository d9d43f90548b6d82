"""What a run writes to the store, and what it asks of it in order to add only what is new."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np

from sifter.base.arrays import Floats, Records
from sifter.base.errors import Restart
from sifter.reduction.record import EVIDENCE, SCALARS, is_from_table
from sifter.scoring.verdicts import OUTCOME, REJECT, VERDICTS
from sifter.store import files, tables
from sifter.store.database import DATABASE, Connection, connect
from sifter.store.handover import hand_over
from sifter.store.missing import keep_missing_verdicts
from sifter.store.properties import FIRST_MODEL, MODEL, check_model, get_property, set_property
from sifter.store.schema import DETAILS, WRITTEN_AS
from sifter.store.searches import has_awaited_come
from sifter.store.shadows import add_shadows
from sifter.stream.batches import Candidates, Entry
from sifter.stream.chunks import REPLAY_MARK

_SAMPLED_REJECTS = "00"  # Rejects whose id begins so, one in 256, keep their planes.
_PLACE = ("number", "id", "path", "stream", "unit", "position", "model", "telescope", "observation")
_COLUMNS = (*_PLACE, *(OUTCOME.names or ()), *(WRITTEN_AS.get(name, name) for name in SCALARS), "one_subband")
_INSERT = f"INSERT INTO candidates (shared_footing, {', '.join(_COLUMNS)}) VALUES (1{', ?' * len(_COLUMNS)})"
_FOLLOWED_AT_ONCE = 1000  # At each update, so many candidates with copies are checked for a file that has gone.
_HAS_BAND = EVIDENCE.index("has_band")
_HALF_MAX = float(np.finfo(np.float16).max)


@contextmanager
def open_writer(folder: Path, model: str, takes_over: bool = False) -> Iterator["StoreWriter"]:
    """Make or upgrade the folder's store, and claim it for the model. The caller holds the folder's lock.

    Unless it `takes_over`, a model is refused if the store belongs to another that it does not succeed.
    """
    with connect(folder, write=True) as connection:
        owner = get_property(connection, MODEL)
        if not takes_over:
            check_model(owner, model)
        if not owner:
            set_property(connection, MODEL, model)
        elif owner != model:
            hand_over(connection, owner, model)
        keep_missing_verdicts(connection, folder)
        yield StoreWriter(folder, connection, model)


class StoreWriter:
    """Its changes take effect at the end of the caller's `transaction`."""

    def __init__(self, folder: Path, connection: Connection, model: str) -> None:
        self._folder, self.connection, self.model = folder, connection, model
        self._followed_to = ""
        self._file = _inode_and_size(folder / DATABASE)

    @property
    def first_model(self) -> str:
        """The model that the store began with, which stays the same when another takes over."""
        return get_property(self.connection, FIRST_MODEL) or self.model

    def transaction(self) -> AbstractContextManager[object]:
        return self.connection

    def flush_every_commit(self) -> None:
        """Make commits outlast a power cut, for a caller that lets go of its own copy of what is stored."""
        self.connection.execute("PRAGMA synchronous = FULL")

    def check_in_place(self) -> None:
        """Raise if the store was removed or replaced, since what SQLite wrote from then on would reach nobody."""
        (inode, size), now = self._file, _inode_and_size(self._folder / DATABASE)
        if now[0] != inode or now[1] < size:  # A store never shrinks.
            raise Restart(f"{self._folder / DATABASE} was removed or replaced during the run: start the run again")
        self._file = now

    def write_tables(self) -> None:
        """At a command's end."""
        self.check_in_place()
        with self.transaction():
            files.follow_files(self.connection)
        tables.write_tables(self.connection, self._folder)

    def update_tables(self) -> None:
        """During a run. Nothing is written if the tables are current."""
        with self.transaction():
            self._followed_to = files.follow_files(self.connection, self._followed_to, _FOLLOWED_AT_ONCE)
        if tables.stale_tables(self.connection, self._folder) or has_awaited_come(self.connection):
            tables.write_tables(self.connection, self._folder, at_end=False)

    def has_file(self, file: Entry) -> bool:
        """Whether this file, unchanged, has a verdict. A quarantined file has none, since its fault may have passed."""
        query = "SELECT 1 FROM files JOIN candidates USING (id) WHERE files.path = ? AND size = ? AND mtime_ns = ?"
        return self._finds(query, os.fsencode(file.path), file.size, file.mtime_ns)

    def has_candidate(self, identity: str) -> bool:
        return self._finds("SELECT 1 FROM candidates WHERE id = ?", identity)

    def _finds(self, query: str, *values: object) -> bool:
        """Look-ups share one transaction until the next commit, since taking its lock costs more than a look-up."""
        if not self.connection.in_transaction:
            self.connection.execute("BEGIN")
        return bool(self.connection.execute(query, values).fetchone())

    def last_number(self) -> int:
        return int(self.connection.execute("SELECT coalesce(max(number), 0) FROM candidates").fetchone()[0])

    def last_unit(self, stream: str) -> int:
        """The number of the stream's last stored unit, or -1."""
        (unit,) = self.connection.execute("SELECT unit FROM streams WHERE stream = ?", (stream,)).fetchone() or (-1,)
        return int(unit)

    def last_points(self, stream: str) -> Floats:
        """The (candidates, dimensions) points of the stream's last stored unit."""
        query = "SELECT size, points FROM streams WHERE stream = ?"
        size, points = self.connection.execute(query, (stream,)).fetchone() or (0, b"")
        return np.frombuffer(points, "<f4").reshape(size, -1 if size else 0)

    def add_archive(self, folder: Path) -> None:
        """Note an archive in which the planes of this store's rejects can be found."""
        self.connection.execute("INSERT OR IGNORE INTO archives VALUES (?)", (os.fsencode(folder.absolute()),))

    def release_listable_folders(self, paths: Iterable[str]) -> None:
        files.release_listable_folders(self.connection, paths)

    def add_files(self, skipped: Sequence[Entry]) -> None:
        """Add files that get no verdict of their own: the duplicate, the quarantined and the lost."""
        files.add_files(self.connection, skipped)

    def rows_to_keep(self, judged: Candidates) -> list[int]:
        """The rows of a unit that are new to the store, or that beat what it holds.

        Two streams may bring the same candidate. Whichever comes first, the one kept has the better verdict, or
        failing that the higher score, or the first path.
        """
        ids = json.dumps([entry.id for entry in judged.entries])
        query = "SELECT key, verdict, score, candidates.path FROM json_each(?) JOIN candidates ON candidates.id = value"
        beaten = set()
        for row, verdict, score, path in self.connection.execute(query, (ids,)):
            outcome = judged["outcomes"][row]
            ours = VERDICTS.index(outcome["verdict"]), -outcome["score"], os.fsencode(judged.entries[row].path)
            if ours >= (VERDICTS.index(verdict), -score, path):
                beaten.add(row)
        return [row for row in range(len(judged)) if row not in beaten]

    def add_unit(self, stream: str, unit: int, judged: Candidates, rows: list[int]) -> None:
        """Store all of a unit's files, and the candidates in `rows`, in place of the unit's provisional scores."""
        points = judged["points"].astype("<f4").tobytes() if judged else b""
        self.connection.execute(
            "INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?)", (stream, unit, len(judged), points)
        )
        self.connection.execute("DELETE FROM provisional WHERE stream = ? AND unit <= ?", (stream, unit))
        kept, kept_rows = judged.take(rows), set(rows)
        if rows:
            self.put_candidates(stream, unit, rows, kept)
        beaten = [entry for row, entry in enumerate(judged.entries) if row not in kept_rows]
        files.add_files(self.connection, beaten, kept.entries)
        if REPLAY_MARK not in stream:  # A replay's shadows were judged when it was recorded, perhaps by another model.
            add_shadows(self.connection, kept)

    def put_candidates(
        self, stream: str, unit: int, positions: list[int], judged: Candidates, keeps_planes: list[bool] | bool = False
    ) -> None:
        """Store candidates in place of any with their ids. Those marked in `keeps_planes` do so even as rejects."""
        entries, records, outcomes = judged.entries, judged["records"], judged["outcomes"]
        first = self.last_number() + 1
        numbers = range(first, first + len(judged))
        query = "DELETE FROM candidates WHERE id IN (SELECT value FROM json_each(?)) RETURNING number, id, path"
        replaced = self.connection.execute(query, (json.dumps([entry.id for entry in entries]),)).fetchall()
        for table in ("details", "planes"):
            self.connection.executemany(f"DELETE FROM {table} WHERE number = ?", (row[:1] for row in replaced))
        new_paths = {entry.id: entry.path for entry in entries} if replaced else {}
        for _, identity, path in replaced:
            if path != os.fsencode(new_paths[identity]):
                files.demote(self.connection, identity, path)

        places = (
            (number, e.id, os.fsencode(e.path), stream, unit, position, self.model, e.telescope, e.observation)
            for number, position, e in zip(numbers, positions, entries, strict=True)
        )
        one_subband = np.where(is_from_table(records), np.nan, records["evidence"][:, _HAS_BAND] == 0)
        rows = zip(places, outcomes.tolist(), records[list(SCALARS)].tolist(), one_subband.tolist(), strict=True)
        # SQLite stores NaN as NULL.
        self.connection.executemany(
            _INSERT, ((*place, *outcome, *scalars, one) for place, outcome, scalars, one in rows)
        )

        arrays = np.empty(len(judged), DETAILS)
        for name in DETAILS.fields or ():
            arrays[name] = np.clip(records[name], -_HALF_MAX, _HALF_MAX)
        clusters, points = judged["second_votes"]["cluster"].tolist(), judged["points"].astype("<f4")
        details = zip(numbers, clusters, _blobs(points), _blobs(arrays), strict=True)
        self.connection.executemany("INSERT INTO details VALUES (?, ?, ?, ?)", details)

        sampled = np.logical_or([entry.id.startswith(_SAMPLED_REJECTS) for entry in entries], keeps_planes)
        with_planes = np.flatnonzero((sampled | (outcomes["verdict"] != REJECT)) & ~is_from_table(records)).tolist()
        self.connection.executemany(
            "INSERT INTO planes VALUES (?, ?)", ((first + i, records["planes"][i].tobytes()) for i in with_planes)
        )


def _inode_and_size(path: Path) -> tuple[int | None, int]:
    try:
        status = path.stat()
    except OSError:
        return None, 0
    return status.st_ino, status.st_size


def _blobs(rows: Floats | Records) -> list[bytes]:
    data, step = rows.tobytes(), rows.nbytes // len(rows)
    return [data[start : start + step] for start in range(0, len(data), step)]
