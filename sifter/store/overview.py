"""A result folder's state at one moment, which may be in mid-run. Its cost does not grow with the store."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.scoring.verdicts import ACCEPT, VERDICTS
from sifter.store import provisional
from sifter.store.books import Books, count_by_reason, count_lost, read_books
from sifter.store.books_schema import count_verdicts
from sifter.store.database import Connection, connect, open_file
from sifter.store.handover import count_earlier_verdicts
from sifter.store.nights import Night, find_night
from sifter.store.problems import describe_losses, find_damage
from sifter.store.properties import MODEL, get_property
from sifter.store.shadows import RECENT, Sensitivity, sensitivity
from sifter.store.tables import TABLES, stale_tables
from sifter.stream.batches import LOST


class Beam(NamedTuple):
    beam: int | None
    candidates: int
    accepts: int


class Verdicts(NamedTuple):
    """Those of a whole store, or of one night."""

    accept: int
    review: int
    reject: int
    compared: int  # So many have the model and the footing of the newest,
    disagreements: int  # and on so many of those the branches disagree.
    beams: list[Beam]


class Table(NamedTuple):
    name: str
    age_s: float | None  # The time since it was written. It is None if there is no such file.
    is_stale: bool  # Whether the store has changed since, in a way that shows in it.


class Overview(NamedTuple):
    model: str | None
    earlier_verdicts: int  # So many verdicts are of another model than that one.
    books: Books
    last_read_s: float | None  # When the store's newest file was read, since 1970.
    reasons: dict[str, int]  # How many files are in quarantine for each reason.
    tables: list[Table]
    problems: list[str]
    night: str | None  # If there is one, the next two are of that night alone.
    verdicts: Verdicts
    sensitivity: list[Sensitivity]


def overview(folder: Path, night: str | None = None) -> Overview:
    """`night` is a date or `last`, as a user gives it."""
    with connect(folder) as connection:
        problems = find_damage(connection, folder)
        chosen = None if night is None else find_night(connection, night)
        connection.execute("BEGIN")
        last_units = dict(connection.execute("SELECT stream, unit FROM streams"))
        journalled = sum(_count_unstored(path, last_units) for path in folder.glob("journal*.sqlite"))
        books, lost = read_books(connection, max(provisional.count(connection), journalled)), count_lost(connection)
        if not books.balances:
            problems.append("the books do not balance")
        if lost:
            problems.append(describe_losses(folder, lost))
        return Overview(
            get_property(connection, MODEL),
            count_earlier_verdicts(connection),
            books,
            _last_read_s(connection),
            {reason: count for reason, count in count_by_reason(connection).items() if not reason.startswith(LOST)},
            _tables(connection, folder),
            problems,
            chosen.date if chosen else None,
            _verdicts(connection, chosen),
            sensitivity(connection, chosen.condition if chosen else RECENT),
        )


def _verdicts(connection: Connection, night: Night | None) -> Verdicts:
    condition = night.condition if night else "1"
    counts = f"({count_verdicts(condition)})" if night else "verdict_counts"
    last = f"SELECT max({'+' if night else ''}number) FROM candidates WHERE {condition}"  # The + keeps it to the index.
    newest = connection.execute(f"SELECT model, shared_footing FROM candidates WHERE number = ({last})").fetchone()
    rows = connection.execute(
        f"""SELECT model, shared_footing, nullif(beam, '') AS known, verdict, candidates, disputed
            FROM {counts} WHERE candidates > 0 ORDER BY known NULLS LAST"""
    )
    by_beam: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
    compared = disagreements = 0
    for model, footing, beam, verdict, candidates, disputed in rows:
        by_beam[beam][verdict] += candidates
        if (model, footing) == newest:
            compared, disagreements = compared + candidates, disagreements + disputed
    accept, review, reject = (sum(counted[verdict] for counted in by_beam.values()) for verdict in VERDICTS)
    beams = [Beam(beam, counted.total(), counted[ACCEPT]) for beam, counted in by_beam.items()]
    return Verdicts(accept, review, reject, compared, disagreements, beams)


def _tables(connection: Connection, folder: Path) -> list[Table]:
    stale, tables = stale_tables(connection, folder), []
    for name in TABLES:
        try:
            tables.append(Table(name, max(time.time() - (folder / name).stat().st_mtime, 0), name in stale))
        except OSError:
            tables.append(Table(name, None, True))
    return tables


def _last_read_s(connection: Connection) -> float | None:
    query = "SELECT max(last_seen_ns) FROM file_counts WHERE reason NOT GLOB ?"
    (last_ns,) = connection.execute(query, (f"{LOST}*",)).fetchone()
    return last_ns / 1e9 if last_ns else None


def _count_unstored(journal: Path, last_units: dict[str, int]) -> int:
    """The candidates that a run's journal has sent on, beyond the last unit that the store has of each stream."""
    query = "SELECT total(candidates) FROM units WHERE stream = ? AND unit > ?"
    # The journal may be in the making, or of a run that has just ended, or of a version that kept no such count.
    with suppress(SifterError), open_file(journal) as connection:
        streams = [stream for (stream,) in connection.execute("SELECT stream FROM streams")]
        return sum(int(connection.execute(query, (s, last_units.get(s, -1))).fetchone()[0]) for s in streams)
    return 0
