"""The tables that a run leaves beside the store."""

import logging
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.base.log import event
from sifter.store import results
from sifter.store.labels import by_source, standing_labels
from sifter.store.ledger import forget_ledger
from sifter.store.properties import get_property, set_property
from sifter.store.ranked_table import (
    VERDICTS_CSV,
    lacks_verdicts,
    outdate_ranked_table,
    update_ranked_table,
)
from sifter.store.review_order import in_review_order
from sifter.store.searches import take_in_searches
from sifter.store.sheets import write_sheet
from sifter.store.sources import Grouping, stamp, update_sources

QUARANTINE_CSV = "quarantine.csv"
SOURCES_CSV = "sources.csv"

log = logging.getLogger(__name__)


class SourceRow(NamedTuple):
    """A row of `sources.csv`. From `id` to `time_series` it is the best member's. Unknown values are None."""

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
    first_seen_mjd: float | None
    last_seen_mjd: float | None
    detections: int  # Independent ones.
    nights: str | None
    beams: str | None
    confirmed: int
    binary: int
    evidence: str | None
    earlier_ids: str | None

    def __repr__(self) -> str:
        return f"<Source {self.source_id}: {self.status} {self.score:.3f}, {self.members:,} members>"


def update_tables(connection: sqlite3.Connection, folder: Path, at_end: bool = False) -> None:
    """Bring the sources and the tables up to date. Only the folder's sole writer calls this."""
    if take_in_searches(connection):
        outdate_ranked_table(connection, wholly=False)
    grouping = update_sources(connection, folder)
    write_sheet(folder / SOURCES_CSV, SourceRow._fields, source_rows(connection, folder, grouping))
    set_property(connection, SOURCES_CSV, grouping.stamp)
    write_sheet(folder / QUARANTINE_CSV, results.Quarantined._fields, results.quarantined(connection))
    update_ranked_table(connection, folder, grouping, at_end)


def write_reports(connection: sqlite3.Connection, folder: Path, afresh: bool = False) -> None:
    """`update_tables` at a command's end. With `afresh`, all is worked out from scratch, and only the ids stay."""
    if afresh:
        forget_ledger(connection)
        outdate_ranked_table(connection, wholly=True)
    update_tables(connection, folder, at_end=True)


def stale_tables(connection: sqlite3.Connection, folder: Path) -> list[str]:
    """The names of those that are behind the store."""
    sources_are_stale = get_property(connection, SOURCES_CSV) != stamp(connection, folder)
    return [SOURCES_CSV] * sources_are_stale + [VERDICTS_CSV] * lacks_verdicts(connection, folder)


def source_rows(connection: sqlite3.Connection, folder: Path, grouping: Grouping) -> Iterator[SourceRow]:
    """In the order for review."""
    try:
        labels = by_source(standing_labels(connection, folder, grouping))
        grouping = in_review_order(connection, folder, grouping)
    except SifterError as error:
        log.warning("the sources are listed without their labels: %s", error, extra=event("labels_unread"))
        labels = {}
    for listed in grouping.sources:
        name, best, source, earlier_ids = listed
        history = source.history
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
                *(history.first_mjd, history.last_mjd, len(history.detections)),
                *(" ".join(history.nights) or None, " ".join(map(str, history.beams)) or None),
                *(int(history.confirmed), int(source.binary), source.evidence or None, " ".join(earlier_ids) or None),
            )
        )
