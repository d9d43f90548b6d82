"""What a run writes to the store, and what it asks of it in order to add only what is new."""

import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sifter.arrays import Floats, Ints, Records
from sifter.errors import SifterError
from sifter.reduction.record import SCALARS, is_from_table
from sifter.store.schema import DETAILS
from sifter.stream import Entry
from sifter.verdicts import OUTCOME, REJECT, VERDICTS

_SAMPLED_REJECTS = "00"  # Rejects whose id begins so, one in 256, keep their planes.
_OUTCOMES = list(OUTCOME.fields or ())
_PLACE = ("number", "id", "path", "stream", "unit", "position", "model", "telescope", "observation")
_COLUMNS = (*_PLACE, *_OUTCOMES, *SCALARS)
_INSERT = f"INSERT INTO candidates ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_HALF_MAX = float(np.finfo(np.float16).max)


class Judged(NamedTuple):
    """A unit's candidates with all that is known of them, row for row."""

    entries: Sequence[Entry]
    records: Records
    points: Floats
    clusters: Ints
    outcomes: Records

    def take(self, rows: list[int]) -> "Judged":
        entries, records, points, clusters, outcomes = self
        return Judged([entries[row] for row in rows], records[rows], points[rows], clusters[rows], outcomes[rows])


class Ledger:
    """Writes to one store for one model. The caller commits: `with ledger.connection: ...`."""

    def __init__(self, connection: sqlite3.Connection, model: str) -> None:
        self.connection, self.model = connection, model
        with connection:
            connection.execute("INSERT OR IGNORE INTO settings VALUES ('model', ?)", (model,))
        (owner,) = connection.execute("SELECT value FROM settings WHERE name = 'model'").fetchone()
        if owner != model:
            raise SifterError(
                f"these results were made with model {owner}, not {model}, and scores of two models do not compare: "
                "choose another folder, give --model the bundle that made them, or run `sifter change-model`"
            )

    def has_file(self, file: Entry) -> bool:
        """Whether this file, unchanged, has a verdict. A quarantined file has none: its fault may have passed."""
        query = "SELECT 1 FROM files JOIN candidates USING (id) WHERE files.path = ? AND size = ? AND mtime_ns = ?"
        return self._finds(query, os.fsencode(file.path), file.size, file.mtime_ns)

    def has_candidate(self, identity: str) -> bool:
        return self._finds("SELECT 1 FROM candidates WHERE id = ?", identity)

    def _finds(self, query: str, *values: object) -> bool:
        """For the sole writer. Until its next commit these share a transaction, whose lock costs more than they do."""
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
        """(candidates, dimensions) of that unit."""
        query = "SELECT size, points FROM streams WHERE stream = ?"
        size, points = self.connection.execute(query, (stream,)).fetchone() or (0, b"")
        return np.frombuffer(points, "<f4").reshape(size, -1 if size else 0)

    def add_archive(self, folder: Path) -> None:
        self.connection.execute("INSERT OR IGNORE INTO archives VALUES (?)", (os.fsencode(folder.absolute()),))

    def release_folders(self, paths: Iterable[str]) -> None:
        """Take out of quarantine the folders under `paths` that can now be listed."""
        tops = tuple(os.fsencode(os.path.join(os.path.abspath(path), "")) for path in paths)
        held = self.connection.execute("SELECT path FROM files WHERE id = ''").fetchall()
        ours = (path for (path,) in held if (path + b"/").startswith(tops))
        folders = [(path,) for path in ours if os.path.isdir(path) and os.access(path, os.R_OK, effective_ids=True)]
        self.connection.executemany("DELETE FROM files WHERE path = ? AND id = ''", folders)

    def add_files(self, files: Iterable[Entry]) -> None:
        """A file leaves quarantine when a later reading of it is added."""
        rows = [(os.fsencode(f.path), f.id, f.size, f.mtime_ns, f.reason or None, f.seen_ns) for f in files]
        self.connection.executemany(
            "DELETE FROM files WHERE path = ? AND id = '' AND seen_ns <= ?", [(row[0], row[-1]) for row in rows]
        )
        self.connection.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", rows)

    def winners(self, judged: Judged) -> list[int]:
        """The rows that `add_unit` will store.

        Two streams may bring the same candidate. Whichever comes first, the one kept has the better verdict, or
        failing that the higher score, or the first path.
        """
        rows = json.dumps([entry.id for entry in judged.entries])
        query = "SELECT key, verdict, score, candidates.path FROM json_each(?) JOIN candidates ON candidates.id = value"
        losers = set()
        for row, verdict, score, path in self.connection.execute(query, (rows,)):
            outcome = judged.outcomes[row]
            ours = VERDICTS.index(outcome["verdict"]), -outcome["score"], os.fsencode(judged.entries[row].path)
            if ours >= (VERDICTS.index(verdict), -score, path):
                losers.add(row)
        return [row for row in range(len(judged.entries)) if row not in losers]

    def add_unit(self, stream: str, unit: int, judged: Judged | None) -> Judged | None:
        """Store a unit's candidates and their files in place of its provisional scores; None for an empty unit.

        Returns the candidates that were kept, if any.
        """
        size, points = (len(judged.entries), judged.points.astype("<f4").tobytes()) if judged else (0, b"")
        self.connection.execute("INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?)", (stream, unit, size, points))
        self.connection.execute("DELETE FROM provisional WHERE stream = ? AND unit <= ?", (stream, unit))
        if judged:
            self.add_files(judged.entries)
            if rows := self.winners(judged):
                kept = judged if len(rows) == size else judged.take(rows)
                self._add_candidates(stream, unit, rows, kept)
                return kept
        return None

    def _add_candidates(self, stream: str, unit: int, positions: list[int], judged: Judged) -> None:
        entries, records, points, clusters, outcomes = judged
        size = len(entries)
        first = self.last_number() + 1
        query = "DELETE FROM candidates WHERE id IN (SELECT value FROM json_each(?)) RETURNING number"
        beaten = self.connection.execute(query, (json.dumps([entry.id for entry in entries]),)).fetchall()
        for table in ("details", "planes"):
            self.connection.executemany(f"DELETE FROM {table} WHERE number = ?", beaten)
        numbers = range(first, first + size)
        places = (
            (number, e.id, os.fsencode(e.path), stream, unit, position, self.model, e.telescope, e.observation)
            for number, position, e in zip(numbers, positions, entries, strict=True)
        )
        rows = zip(places, outcomes.tolist(), records[list(SCALARS)].tolist(), strict=True)
        # SQLite stores NaN as NULL.
        self.connection.executemany(_INSERT, (place + outcome + scalars for place, outcome, scalars in rows))
        arrays = np.empty(size, DETAILS)
        for name in DETAILS.fields or ():
            arrays[name] = np.clip(records[name], -_HALF_MAX, _HALF_MAX)
        details = zip(numbers, clusters.tolist(), _blobs(points.astype("<f4")), _blobs(arrays), strict=True)
        self.connection.executemany("INSERT INTO details VALUES (?, ?, ?, ?)", details)
        sampled = np.array([entry.id.startswith(_SAMPLED_REJECTS) for entry in entries])
        kept = np.flatnonzero((sampled | (outcomes["verdict"] != REJECT)) & ~is_from_table(records)).tolist()
        self.connection.executemany(
            "INSERT INTO planes VALUES (?, ?)", ((first + i, records["planes"][i].tobytes()) for i in kept)
        )


def archive_folders(connection: sqlite3.Connection) -> list[Path]:
    return [Path(os.fsdecode(folder)) for (folder,) in connection.execute("SELECT folder FROM archives")]


def _blobs(rows: Floats | Records) -> list[bytes]:
    data, step = rows.tobytes(), rows.nbytes // len(rows)
    return [data[start : start + step] for start in range(0, len(data), step)]
