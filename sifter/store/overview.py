"""A result folder's state at one moment, which may be in mid-run. Its cost does not grow with the store."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.store import provisional
from sifter.store.books import Books, count_by_reason, count_lost, read_books
from sifter.store.database import Connection, connect, open_file
from sifter.store.handover import count_earlier_verdicts
from sifter.store.problems import describe_losses, find_damage
from sifter.store.properties import MODEL, get_property
from sifter.store.shadows import Sensitivity, sensitivity
from sifter.stream.batches import LOST

_DISAGREEMENTS = """
    SELECT total(candidates), total(disputed) FROM verdict_counts
    WHERE (model, shared_footing) = (SELECT model, shared_footing FROM candidates ORDER BY number DESC LIMIT 1)
"""
_BEAMS = """
    SELECT nullif(beam, '') AS known, sum(candidates), sum(candidates * (verdict = 'accept')) FROM verdict_counts
    WHERE candidates > 0 GROUP BY known ORDER BY known NULLS LAST
"""


class Beam(NamedTuple):
    beam: int | None
    candidates: int
    accepts: int


class Overview(NamedTuple):
    model: str | None
    earlier_verdicts: int  # So many verdicts are of another model than that one.
    books: Books
    last_read_s: float | None  # When the store's newest file was read, since 1970.
    compared: int  # So many verdicts have the model and the footing of the newest,
    disagreements: int  # and on so many of those the branches disagree.
    beams: list[Beam]
    sensitivity: list[Sensitivity]
    reasons: dict[str, int]  # How many files are in quarantine for each reason.
    problems: list[str]


def overview(folder: Path) -> Overview:
    with connect(folder) as connection:
        problems = find_damage(connection, folder)
        connection.execute("BEGIN")
        last_units = dict(connection.execute("SELECT stream, unit FROM streams"))
        journalled = sum(_count_unstored(path, last_units) for path in folder.glob("journal*.sqlite"))
        books, lost = read_books(connection, max(provisional.count(connection), journalled)), count_lost(connection)
        if not books.balances:
            problems.append("the books do not balance")
        if lost:
            problems.append(describe_losses(folder, lost))
        compared, disagreements = map(int, connection.execute(_DISAGREEMENTS).fetchone())
        return Overview(
            get_property(connection, MODEL),
            count_earlier_verdicts(connection),
            books,
            _last_read_s(connection),
            compared,
            disagreements,
            list(map(Beam._make, connection.execute(_BEAMS))),
            sensitivity(connection),
            {reason: count for reason, count in count_by_reason(connection).items() if not reason.startswith(LOST)},
            problems,
        )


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
