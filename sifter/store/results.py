"""Read the ranked list, the quarantine and the counts of files from the store."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from sifter.base.text import printable
from sifter.scoring.verdicts import VERDICTS
from sifter.store.sources import current_grouping, folder_of, snapshot


class Result(NamedTuple):
    """A row of `verdicts.csv`. Unknown values are None."""

    id: str
    path: str
    verdict: str
    score: float
    cnn_score: float | None
    cluster_score: float
    outlier: int
    period_s: float | None
    dm: float | None
    snr: float | None
    reduced_chi2: float | None
    mjd: float | None
    ra_deg: float | None
    dec_deg: float | None
    beam: int | None
    source_id: str | None = None
    known_pulsar: str | None = None
    period_ratio: str | None = None


class Quarantined(NamedTuple):
    """A row of `quarantine.csv`."""

    path: str
    reason: str


class FileCounts(NamedTuple):
    """Files seen = accept + review + reject + duplicates + quarantined. A rewritten file counts again."""

    files: int
    accept: int
    review: int
    reject: int
    duplicates: int
    quarantined: int


def ranked(connection: sqlite3.Connection, limit: int = -1) -> Iterator[Result]:
    """Best first."""
    with snapshot(connection):  # A query that has begun keeps its view of the store.
        members = current_grouping(connection, folder_of(connection)).by_member()
        rows = connection.execute(
            """SELECT number, id, path, verdict, score, cnn_score, cluster_score, outlier, period_s, dm, snr,
                      reduced_chi2, mjd, ra_deg, dec_deg, beam
               FROM candidates ORDER BY score DESC, id LIMIT ?""",
            (limit,),
        )
    grouped = {n: (listed.id, listed.known_pulsar, member.period_ratio) for n, (listed, member) in members.items()}
    alone = None, None, None
    return (Result._make((row[1], printable(row[2]), *row[3:], *grouped.get(row[0], alone))) for row in rows)


def quarantined(connection: sqlite3.Connection) -> Iterator[Quarantined]:
    rows = connection.execute("SELECT path, reason FROM files WHERE id = '' ORDER BY path")
    return (Quarantined(printable(path), reason) for path, reason in rows)


def file_counts(connection: sqlite3.Connection) -> FileCounts:
    verdicts = dict(connection.execute("SELECT verdict, count(*) FROM candidates GROUP BY verdict"))
    files, duplicates, bad = connection.execute(
        """SELECT count(*), count(*) FILTER (WHERE files.path != candidates.path), count(reason)
           FROM files LEFT JOIN candidates USING (id)"""
    ).fetchone()
    accept, review, reject = (verdicts.get(verdict, 0) for verdict in VERDICTS)
    return FileCounts(files, accept, review, reject, duplicates, bad)
