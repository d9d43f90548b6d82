"""The tables that a run leaves beside the store."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sifter.base.atomic import write_csv
from sifter.store import results
from sifter.store.labels import by_source, standing_labels
from sifter.store.properties import get_property, set_property
from sifter.store.searches import take_in_searches
from sifter.store.sources import Grouping, current_grouping

VERDICTS_CSV = "verdicts.csv"
QUARANTINE_CSV = "quarantine.csv"
SOURCES_CSV = "sources.csv"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class SourceRow(NamedTuple):
    """A row of `sources.csv`. From `id` on it is the best member's. Unknown values are None."""

    source_id: str
    status: str
    score: float
    members: int
    fundamental_period_s: float | None
    known_pulsar: str | None
    possible_pulsar: str | None
    period_ratio: str | None  # This and the next four describe the match with either.
    period_offset: float | None
    dm_offset: float | None
    separation_deg: float | None
    chance: float | None
    interference: str | None
    labels: str | None
    id: str
    path: str
    verdict: str
    period_s: float | None
    dm: float | None
    snr: float | None
    mjd: float | None
    beam: int | None
    ra_deg: float | None
    dec_deg: float | None
    time_series: int | None

    def __repr__(self) -> str:
        return f"<Source {self.source_id}: {self.status} {self.score:.3f}, {self.members:,} members>"


def write_reports(connection: sqlite3.Connection, folder: Path) -> None:
    """Only the folder's sole writer calls this. `verdicts.csv` is long, so it is left alone if it is up to date."""
    if take_in_searches(connection):
        set_property(connection, VERDICTS_CSV, "")
    grouping = current_grouping(connection, folder)
    write_sheet(folder / SOURCES_CSV, SourceRow._fields, source_rows(connection, folder, grouping))
    write_sheet(folder / QUARANTINE_CSV, results.Quarantined._fields, results.quarantined(connection))
    path = folder / VERDICTS_CSV
    if not path.exists() or get_property(connection, VERDICTS_CSV) != _mark(path, grouping):
        write_verdicts(path, results.ranked(connection))
        set_property(connection, VERDICTS_CSV, _mark(path, grouping))


def _mark(path: Path, grouping: Grouping) -> str:
    """Changes when the store does, or when someone edits the table."""
    status = path.stat()
    return f"{grouping.stamp} {status.st_size} {status.st_mtime_ns}"


def source_rows(connection: sqlite3.Connection, folder: Path, grouping: Grouping) -> Iterator[SourceRow]:
    """Best first."""
    labels = by_source(standing_labels(connection, folder, grouping))
    for listed in grouping.sources:
        name, best, source = listed
        match = source.matches[0] if source.matches else None
        yield SourceRow._make(
            (
                *(name, source.status, source.score, len(source.members), source.fundamental_s, listed.known_pulsar),
                match.name if match and not match.firm else None,
                *(match[1:6] if match else [None] * 5),
                source.reason or None,
                " ".join(sorted(set(labels.get(name, {}).values()))) or None,
                *best[:8],
                source.ra_deg,
                source.dec_deg,
                best.time_series,
            )
        )


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A CSV file in which no text can pass for a spreadsheet's formula."""
    write_csv(path, columns, map(_as_text, rows))


def write_verdicts(path: Path, rows: Iterable[results.Result]) -> None:
    """As `write_sheet`, but quicker, since the user's text in most rows is an absolute path and a plain name."""

    def is_safe(row: results.Result) -> bool:
        return row.known_pulsar is None and row.path[:1] == "/" and (not row.telescope or row.telescope[0].isalpha())

    write_csv(path, results.Result._fields, (row if is_safe(row) else _as_text(row) for row in rows))


def _as_text(row: Sequence[object]) -> list[object]:
    return [
        f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell for cell in row
    ]
