"""Read single candidates, and samples of them, from the store."""

import json
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sifter.base.arrays import Bytes, Floats, Records
from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.reduction.record import RECORD
from sifter.scoring.verdicts import REJECT
from sifter.store.nights import Night
from sifter.store.schema import DETAILS

SHORTEST_PREFIX = 6
_LARGE_NIGHT = 20_000  # Candidates.
# A unit is stored in one run of numbers, so it ends where the first candidate of another begins.
_IN_ANOTHER = "(stream, unit, model) != (SELECT stream, unit, model FROM candidates WHERE number = ?1)"
_IN_UNIT = f"""
    number > coalesce((SELECT max(number) FROM candidates WHERE number < ?1 AND {_IN_ANOTHER}), 0)
    AND number < coalesce((SELECT min(number) FROM candidates WHERE number > ?1 AND {_IN_ANOTHER}), 1 << 62)
"""


class Stored(NamedTuple):
    """A row of `candidates`. Unknown values are None."""

    number: int
    id: str
    path: str  # The file system's own, which may not be printable.
    unit: int
    model: str
    telescope: str
    observation: str
    verdict: str
    verdict_reason: str
    score: float
    cnn_score: float | None
    cluster_score: float
    shared_footing: int  # Whether those two are on the footing of `score`, and not at the odds of training.
    outlier: int
    period_s: float | None
    period_topo_s: float | None
    period_bary_s: float | None
    period_derivative: float | None
    dm: float | None
    mjd: float | None
    duration_s: float | None
    ra_deg: float | None
    dec_deg: float | None
    centre_mhz: float | None
    bandwidth_mhz: float | None
    beam: int | None
    snr: float | None
    reduced_chi2: float | None
    duty_cycle: float | None
    period_error_s: float | None
    dm_error: float | None
    acceleration_m_s2: float | None
    acceleration_error_m_s2: float | None
    jerk_m_s3: float | None
    masked_share: float | None
    period_multiple: float | None
    file_period_s: float | None
    file_dm: float | None
    file_snr: float | None
    time_series: int | None


class Placed(NamedTuple):
    """Candidates in the fused space."""

    candidates: list[Stored]
    clusters: list[int]  # Each unit has its own numbering.
    points: Floats


def _select(connection: sqlite3.Connection, clauses: str, *values: Any) -> list[Stored]:
    rows = connection.execute(f"SELECT {', '.join(Stored._fields)} FROM candidates {clauses}", values)
    return [Stored._make((number, identity, os.fsdecode(path), *rest)) for number, identity, path, *rest in rows]


def find(connection: sqlite3.Connection, name: str) -> Stored | None:
    """By a candidate's id or its first digits, or a source's founder by that source's id."""
    match = re.fullmatch(rf"s?([0-9a-f]{{{SHORTEST_PREFIX},64}})", name.lower())
    if not match:
        return None
    found = with_prefix(connection, match[1], 2)
    if len(found) > 1:
        raise SifterError(f"several ids begin with {match[1]}: give more digits")
    return found[0] if found else None


def numbered(connection: sqlite3.Connection, numbers: Iterable[int]) -> dict[int, Stored]:
    found = _select(connection, "WHERE number IN (SELECT value FROM json_each(?))", json.dumps(list(numbers)))
    return {candidate.number: candidate for candidate in found}


def locate(connection: sqlite3.Connection, ids: Iterable[str]) -> dict[str, tuple[int, str]]:
    """The number and path of each of these candidates that the store holds."""
    query = "SELECT id, number, path FROM candidates WHERE id IN (SELECT value FROM json_each(?))"
    rows = connection.execute(query, (json.dumps(list(ids)),))
    return {identity: (number, os.fsdecode(path)) for identity, number, path in rows}


def observations(connection: sqlite3.Connection, numbers: Iterable[int]) -> Iterator[tuple[int, Any, Any, Any]]:
    """The number, MJD, telescope and beam of each."""
    query = "SELECT number, mjd, telescope, beam FROM candidates WHERE number IN (SELECT value FROM json_each(?))"
    return connection.execute(query, (json.dumps(list(numbers)),))


def newest_model(connection: sqlite3.Connection) -> str | None:
    """The model of the verdict that was stored last."""
    row = connection.execute("SELECT model FROM candidates ORDER BY number DESC LIMIT 1").fetchone()
    return str(row[0]) if row else None


def sample_rejects(connection: sqlite3.Connection, size: int, model: str | None = None) -> list[Stored]:
    """Ids are hashes, so the lowest are a random sample, and the one whose planes the store keeps."""
    return _select(
        connection, "WHERE verdict = ? AND model = coalesce(?, model) ORDER BY id LIMIT ?", REJECT, model, size
    )


def audit_rejects(connection: sqlite3.Connection, size: int, after: str, night: Night | None) -> list[Stored]:
    """The next rejects of the random sample that `sample_rejects` begins, after the id `after`."""
    condition = night.condition if night else "1"
    if connection.execute(f"SELECT 1 FROM candidates WHERE {condition} LIMIT 1 OFFSET {_LARGE_NIGHT}").fetchone():
        condition = f"+{condition}"  # SQLite then walks the ids until it has enough, and does not sort the whole night.
    return _select(connection, f"WHERE id > ? AND verdict = ? AND {condition} ORDER BY id LIMIT ?", after, REJECT, size)


def sample_outliers(connection: sqlite3.Connection, size: int, model: str | None) -> list[Stored]:
    """That model's brightest outliers."""
    return _select(connection, "WHERE outlier AND model = ? ORDER BY snr DESC, id LIMIT ?", model, size)


def unit_of(connection: sqlite3.Connection, number: int) -> list[Stored]:
    """The candidates that were clustered together with this one."""
    return _select(connection, f"WHERE {_IN_UNIT}", number)


def count_cluster_mates(connection: sqlite3.Connection, number: int) -> tuple[int, int]:
    """How many others of its unit are in this one's cluster, and how many of those were not rejected."""
    query = f"""SELECT count(*), count(*) FILTER (WHERE verdict != ?2) FROM candidates JOIN details USING (number)
                WHERE {_IN_UNIT} AND number != ?1 AND cluster = (SELECT cluster FROM details WHERE number = ?1)"""
    mates, passed = connection.execute(query, (number, REJECT)).fetchone()
    return mates, passed


def place(connection: sqlite3.Connection, candidates: Iterable[Stored]) -> Placed:
    by_number = {candidate.number: candidate for candidate in candidates}
    query = "SELECT number, cluster, point FROM details WHERE number IN (SELECT value FROM json_each(?))"
    rows = connection.execute(query, (json.dumps(list(by_number)),)).fetchall()
    points = np.array([np.frombuffer(point, "<f4") for _, _, point in rows], np.float64)
    return Placed([by_number[row[0]] for row in rows], [row[1] for row in rows], points)


def arrays(connection: sqlite3.Connection, number: int) -> tuple[Records | None, Bytes | None]:
    """A candidate's (1,) DETAILS and its planes, as far as they were kept."""
    query = "SELECT arrays, planes FROM details LEFT JOIN planes USING (number) WHERE number = ?"
    details, planes = connection.execute(query, (number,)).fetchone() or (None, None)
    return (
        np.frombuffer(details, DETAILS) if details else None,
        np.frombuffer(planes, np.uint8).reshape(RECORD["planes"].shape) if planes else None,
    )


def archive_folders(connection: sqlite3.Connection) -> list[Path]:
    """The archives that may hold the records of this store's candidates."""
    return [Path(os.fsdecode(folder)) for (folder,) in connection.execute("SELECT folder FROM archives")]


def find_path(connection: sqlite3.Connection, path: str) -> Stored | None:
    """By the path that it had when it was read; the newest, if the file was rewritten."""
    found = _select(connection, "WHERE path = ? ORDER BY number DESC LIMIT 1", os.fsencode(os.path.abspath(path)))
    return found[0] if found else None


def find_name(connection: sqlite3.Connection, name: str) -> Stored | None:
    """By the end of its path, such as the file's bare name."""
    ending = os.fsencode(os.sep + name)
    found = _select(connection, "WHERE substr(path, -length(?1)) = ?1 LIMIT 2", ending)
    if len(found) > 1:
        raise SifterError(f"several candidates are named {plain(name)}: give the path, or the id")
    return found[0] if found else None


def find_file(connection: sqlite3.Connection, path: str) -> Stored | None:
    """By any path at which a run has seen it, a copy's too."""
    found = _select(connection, "WHERE id IN (SELECT id FROM files WHERE path = ?) LIMIT 1", os.fsencode(path))
    return found[0] if found else None


def with_ids(connection: sqlite3.Connection, ids: Iterable[str]) -> list[Stored]:
    return _select(connection, "WHERE id IN (SELECT value FROM json_each(?))", json.dumps(list(ids)))


def with_prefix(connection: sqlite3.Connection, digits: str, most: int) -> list[Stored]:
    return _select(connection, "WHERE id >= ?1 AND id < ?1 || 'g' LIMIT ?2", digits, most)


def with_period(connection: sqlite3.Connection, low_s: float, high_s: float, most: int) -> list[Stored]:
    """Those nearest the middle of the range, if it holds too many."""
    nearest = "SELECT number FROM candidates WHERE period_s BETWEEN ?1 AND ?2 ORDER BY abs(2 * period_s - ?1 - ?2)"
    return _select(connection, f"WHERE number IN ({nearest} LIMIT ?3)", low_s, high_s, most)


def count_quarantined(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT count(*) FROM files WHERE id = ''").fetchone()[0])


def quarantined_like(connection: sqlite3.Connection, text: str, most: int) -> list[tuple[str, str]]:
    """The path and the reason of files in quarantine whose path holds the text."""
    query = "SELECT path, reason FROM files WHERE id = '' AND instr(lower(CAST(path AS TEXT)), lower(?)) LIMIT ?"
    return [(os.fsdecode(path), reason) for path, reason in connection.execute(query, (text, most))]
