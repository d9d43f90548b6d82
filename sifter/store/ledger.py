"""What a run writes to the store, and what it asks of it in order to add only what is new."""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sifter.arrays import Floats, Ints, Records
from sifter.errors import SifterError
from sifter.reduction.record import SCALARS
from sifter.store.schema import DETAILS
from sifter.stream import Entry
from sifter.verdicts import OUTCOME, REJECT

_SAMPLED_REJECTS = "00"  # Rejects whose id begins so, one in 256, keep their planes.
_OUTCOMES = list(OUTCOME.fields or ())
_COLUMNS = (
    "number",
    "id",
    "path",
    "stream",
    "unit",
    "position",
    "model",
    "telescope",
    "observation",
    *_OUTCOMES,
    *SCALARS,
)
_INSERT = f"INSERT INTO candidates ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_HALF_MAX = float(np.finfo(np.float16).max)


class Judged(NamedTuple):
    """A unit's candidates with all that is known of them, row for row."""

    entries: Sequence[Entry]
    records: Records
    points: Floats
    clusters: Ints
    outcomes: Records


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
                "choose another folder, or give --model the bundle that made them"
            )

    def has_file(self, file: Entry) -> bool:
        """Whether this file, unchanged, has been read. A quarantined file has not: its fault may have passed."""
        query = "SELECT 1 FROM files WHERE path = ? AND id != '' AND size = ? AND mtime_ns = ?"
        return bool(self.connection.execute(query, (os.fsencode(file.path), file.size, file.mtime_ns)).fetchone())

    def has_candidate(self, identity: str) -> bool:
        return bool(self.connection.execute("SELECT 1 FROM candidates WHERE id = ?", (identity,)).fetchone())

    def last_unit(self, stream: str) -> tuple[int, Floats]:
        """The number of the stream's last stored unit (-1 if none) and its points."""
        query = "SELECT unit, first_number, size FROM streams WHERE stream = ?"
        unit, first, size = self.connection.execute(query, (stream,)).fetchone() or (-1, 0, 0)
        rows = self.connection.execute(
            "SELECT point FROM details WHERE number >= ? ORDER BY number LIMIT ?", (first, size)
        )
        return unit, np.array([np.frombuffer(point, "<f4") for (point,) in rows], np.float32)

    def add_files(self, files: Iterable[Entry]) -> None:
        rows = [(os.fsencode(f.path), f.id, f.size, f.mtime_ns, f.reason or None) for f in files]
        self.connection.executemany("DELETE FROM files WHERE path = ? AND id = ''", [row[:1] for row in rows])
        self.connection.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", rows)

    def add_unit(self, stream: str, unit: int, judged: Judged | None) -> None:
        """Store a unit of candidates that are all new, and their files; None for an empty unit."""
        (first,) = self.connection.execute("SELECT coalesce(max(number), 0) + 1 FROM candidates").fetchone()
        size = len(judged.entries) if judged else 0
        self.connection.execute("INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?)", (stream, unit, first, size))
        if not judged:
            return
        entries, records, points, clusters, outcomes = judged
        self.add_files(entries)
        values = zip(entries, outcomes.tolist(), records[list(SCALARS)].tolist(), strict=True)
        self.connection.executemany(  # SQLite stores NaN as NULL.
            _INSERT,
            (
                (
                    first + i,
                    e.id,
                    os.fsencode(e.path),
                    stream,
                    unit,
                    i,
                    self.model,
                    e.telescope,
                    e.observation,
                    *o,
                    *s,
                )
                for i, (e, o, s) in enumerate(values)
            ),
        )
        arrays = np.empty(size, DETAILS)
        for name in DETAILS.fields or ():
            arrays[name] = np.clip(records[name], -_HALF_MAX, _HALF_MAX)
        self.connection.executemany(
            "INSERT INTO details VALUES (?, ?, ?, ?)",
            zip(
                range(first, first + size),
                clusters.tolist(),
                _blobs(points.astype("<f4")),
                _blobs(arrays),
                strict=True,
            ),
        )
        sampled = np.array([entry.id.startswith(_SAMPLED_REJECTS) for entry in entries])
        kept = np.flatnonzero(sampled | (outcomes["verdict"] != REJECT)).tolist()
        self.connection.executemany(
            "INSERT INTO planes VALUES (?, ?)", ((first + i, records["planes"][i].tobytes()) for i in kept)
        )


def _blobs(rows: Floats | Records) -> list[bytes]:
    data, step = rows.tobytes(), rows.nbytes // len(rows)
    return [data[start : start + step] for start in range(0, len(data), step)]
