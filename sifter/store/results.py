"""Read the ranked list, the quarantine and the counts of files from the store."""

import os
import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

from sifter.base.text import plain, printable
from sifter.store.books import read_books
from sifter.store.sources import Grouping, current_grouping, folder_of, snapshot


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
    verdict_reason: str | None = None
    model: str | None = None
    time_series: int | None = None
    period_error_s: float | None = None
    dm_error: float | None = None
    acceleration_m_s2: float | None = None
    acceleration_error_m_s2: float | None = None
    jerk_m_s3: float | None = None
    masked_share: float | None = None
    period_multiple: float | None = None
    file_period_s: float | None = None
    file_dm: float | None = None
    file_snr: float | None = None
    telescope: str | None = None
    search_snr: float | None = None

    def __repr__(self) -> str:
        return f"<Result {self.id[:12]}: {self.verdict} {self.score:.3f}, {plain(os.path.basename(self.path))}>"


class Quarantined(NamedTuple):
    """A row of `quarantine.csv`."""

    path: str
    reason: str


class FileCounts(NamedTuple):
    """Files seen = accept + review + reject + duplicates + quarantined + lost. A rewritten file counts again."""

    files: int
    accept: int
    review: int
    reject: int
    duplicates: int
    quarantined: int
    lost: int = 0


_OF_SOURCE = ("source_id", "known_pulsar", "period_ratio")  # These come from the grouping, and the rest from the row.
_SOURCE_START = Result._fields.index(_OF_SOURCE[0])
_SELECTED = {
    **dict.fromkeys(_OF_SOURCE, "NULL"),
    "telescope": "nullif(telescope, '')",
    "search_snr": "(SELECT search_snr FROM searches WHERE searches.id = candidates.id)",
}
_RANKED = f"""SELECT {", ".join(_SELECTED.get(name, name) for name in Result._fields)}, number
              FROM candidates WHERE {{}} ORDER BY score DESC, id LIMIT ?"""


def ranked(connection: sqlite3.Connection, limit: int = -1, where: str = "1") -> Iterator[Result]:
    """Best first. `where` is an SQL condition on `candidates`."""
    with snapshot(connection):  # A query that has begun keeps its view of the store.
        return ranked_in(connection, current_grouping(connection, folder_of(connection)), limit, where)


def ranked_in(
    connection: sqlite3.Connection, grouping: Grouping, limit: int = -1, where: str = "1"
) -> Iterator[Result]:
    """As `ranked`, with the sources of this grouping."""
    members, rows = grouping.by_member(), connection.execute(_RANKED.format(where), (limit,))
    grouped = {n: (listed.id, listed.known_pulsar, member.period_ratio) for n, (listed, member) in members.items()}

    def as_result(row: tuple[Any, ...]) -> Result:
        values = list(row)
        number, values[1] = values.pop(), printable(row[1])
        if number in grouped:
            values[_SOURCE_START : _SOURCE_START + len(_OF_SOURCE)] = grouped[number]
        return Result._make(values)

    return map(as_result, rows)


def quarantined(connection: sqlite3.Connection) -> Iterator[Quarantined]:
    rows = connection.execute("SELECT path, reason FROM files WHERE id = '' ORDER BY path")
    return (Quarantined(printable(path), reason) for path, reason in rows)


def file_counts(connection: sqlite3.Connection) -> FileCounts:
    books = read_books(connection)
    return FileCounts(
        books.seen, books.accept, books.review, books.reject, books.duplicates, books.quarantined, books.lost
    )
