"""The CNN's scores of candidates that wait for their votes."""

import json
import os
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats
from sifter.base.text import printable
from sifter.scoring.verdicts import MergeSettings
from sifter.stream.chunks import Chunk


class Provisional(NamedTuple):
    id: str
    path: str
    cnn_score: float | None  # It is unknown if only an earlier model has scored the candidate.


def add(connection: sqlite3.Connection, chunk: Chunk, merging: MergeSettings) -> None:
    if not chunk.candidates:
        return
    cnn_log_odds = chunk.candidates["cnn_log_odds"]
    with np.errstate(invalid="ignore"):  # NaN stands for a score that is still to be made.
        cnn_scores = merging.branch_probability(cnn_log_odds.astype(np.float64))
    scored = zip(chunk.candidates.entries, cnn_log_odds.tolist(), cnn_scores.tolist(), strict=True)
    connection.executemany(
        "INSERT OR REPLACE INTO provisional VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            (chunk.stream, chunk.unit, position, entry.id, os.fsencode(entry.path), *scores)
            for position, (entry, *scores) in enumerate(scored, chunk.candidates_before)
        ),
    )


def refresh_scores(connection: sqlite3.Connection, merging: MergeSettings) -> None:
    """Work each score out again from its log-odds, since the first release left them at the odds of training."""
    rows = connection.execute("SELECT DISTINCT cnn_log_odds FROM provisional WHERE cnn_log_odds IS NOT NULL")
    raw = np.array([value for (value,) in rows], np.float64)
    scores = dict(zip(raw.tolist(), merging.branch_probability(raw).tolist(), strict=True))
    connection.create_function("score_of", 1, scores.get)
    connection.execute("UPDATE provisional SET cnn_score = score_of(cnn_log_odds)")


def log_odds(connection: sqlite3.Connection, stream: str, unit: int, ids: list[str]) -> Floats:
    """The CNN's log-odds for each of these candidates of a unit, with NaN for one that has no score."""
    query = "SELECT id, cnn_log_odds FROM provisional WHERE stream = ? AND unit = ?"
    scores = dict(connection.execute(query, (stream, unit)))
    return np.array([scores.get(identity) for identity in ids], np.float32)


def remove(connection: sqlite3.Connection, stream: str, unit: int, ids: list[str]) -> None:
    """These candidates of a unit are no longer awaited."""
    query = "DELETE FROM provisional WHERE stream = ? AND unit = ? AND id IN (SELECT value FROM json_each(?))"
    connection.execute(query, (stream, unit, json.dumps(ids)))


def take_all(connection: sqlite3.Connection) -> list[str]:
    """Await nothing more. Returns the paths of the awaited candidates that have no verdict from another stream."""
    paths = connection.execute("SELECT path FROM provisional WHERE id NOT IN (SELECT id FROM candidates)").fetchall()
    connection.execute("DELETE FROM provisional")
    return [os.fsdecode(path) for (path,) in paths]


def count(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT count(*) FROM provisional").fetchone()[0])


def ranked(connection: sqlite3.Connection) -> Iterator[Provisional]:
    """Best first."""
    rows = connection.execute("SELECT id, path, cnn_score FROM provisional ORDER BY cnn_log_odds DESC, id")
    return (Provisional(identity, printable(path), score) for identity, path, score in rows)
