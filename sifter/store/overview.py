"""A result folder's state at one moment, which may be in mid-run."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sifter.store import provisional, results
from sifter.store.database import connect
from sifter.store.handover import count_earlier_verdicts
from sifter.store.properties import MODEL, get_property

_DISAGREEMENTS = """
    SELECT count(*), count(*) FILTER (WHERE (cnn_score >= ?1) != (cluster_score >= ?1)) FROM candidates
    WHERE (model, shared_footing) = (SELECT model, shared_footing FROM candidates ORDER BY number DESC LIMIT 1)
"""


class Balance(NamedTuple):
    """Files seen, and the four things that can have become of them."""

    seen: int
    accept: int
    review: int
    reject: int
    duplicates: int
    quarantined: int
    in_flight: int

    @property
    def holds(self) -> bool:
        return self.seen == sum(self[1:])


class Beam(NamedTuple):
    beam: int | None
    candidates: int
    accepts: int


class Overview(NamedTuple):
    model: str | None
    earlier_verdicts: int  # So many verdicts are of another model than that one.
    balance: Balance
    last_read_s: float | None  # When the store's newest file was read, since 1970.
    compared: int  # So many verdicts have the model and the footing of the newest,
    disagreements: int  # and on so many of those the branches disagree.
    beams: list[Beam]
    reasons: dict[str, int]  # How many files are in quarantine for each reason.


def overview(folder: Path, branch_passes: float) -> Overview:
    with _view(folder) as (connection, journals):

        def value(query: str) -> int:
            return int(connection.execute(query).fetchone()[0] or 0)

        files, accept, review, reject, duplicates, quarantined = results.file_counts(connection)
        # A copy of a candidate that has no verdict yet is a duplicate too.
        duplicates += value("SELECT count(*) FROM main.files WHERE id != '' AND id NOT IN (SELECT id FROM candidates)")
        unstored = "SELECT count(*) FROM {}.files WHERE path NOT IN (SELECT path FROM main.files)"
        in_flight = max(provisional.count(connection), sum(value(unstored.format(name)) for name in journals))
        beams = "SELECT beam, count(*), sum(verdict = 'accept') FROM candidates GROUP BY beam ORDER BY beam NULLS LAST"
        compared, disagreements = connection.execute(_DISAGREEMENTS, (branch_passes,)).fetchone()
        return Overview(
            get_property(connection, MODEL),
            count_earlier_verdicts(connection),
            Balance(files + in_flight, accept, review, reject, duplicates, quarantined, in_flight),
            value("SELECT max(seen_ns) FROM main.files") / 1e9 or None,
            compared,
            disagreements,
            list(map(Beam._make, connection.execute(beams))),
            dict(connection.execute("SELECT reason, count(*) FROM main.files WHERE id = '' GROUP BY reason")),
        )


@contextmanager
def _view(folder: Path) -> Iterator[tuple[sqlite3.Connection, list[str]]]:
    """A snapshot of the store, and the names of a run's journals beside it, which know the files not yet scored."""

    def uri(path: Path) -> str:
        return f"{path.absolute().as_uri()}?mode=ro"

    with connect(folder) as connection:
        journals = []
        for number, path in enumerate(folder.glob("journal*.sqlite")):
            with suppress(sqlite3.OperationalError):  # It is being made, or its run has just ended.
                connection.execute(f"ATTACH ? AS journal{number}", (uri(path),))
                connection.execute(f"SELECT 1 FROM journal{number}.files LIMIT 0")
                journals.append(f"journal{number}")
        connection.execute("BEGIN")
        yield connection, journals
