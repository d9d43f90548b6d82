"""The record of sensitivity: whether each shadow's simulated pulsar was recovered. Nothing else of a shadow is kept."""

from typing import NamedTuple

from sifter.store.database import Connection
from sifter.stream.batches import Candidates
from sifter.stream.shadows import counted_shadows

RECENT_HOURS = 12
RECENT = f"seen_ns >= (SELECT max(seen_ns) FROM shadows) - {RECENT_HOURS * 3600 * 10**9}"


class Sensitivity(NamedTuple):
    beam: int | None
    shadows: int
    recovered: int


def add_shadows(connection: Connection, judged: Candidates) -> None:
    """The candidates must be in the store."""
    query = "INSERT OR IGNORE INTO shadows SELECT id, ?, mjd, telescope, beam, ? FROM candidates WHERE id = ?"
    shadows = ((judged.entries[row], recovered) for row, recovered in counted_shadows(judged))
    connection.executemany(query, ((entry.seen_ns, recovered, entry.id) for entry, recovered in shadows))


def sensitivity(connection: Connection, condition: str = RECENT) -> list[Sensitivity]:
    """By beam, of the shadows that meet an SQL condition on `mjd`, `telescope` or `seen_ns`."""
    query = f"SELECT beam, count(*), sum(recovered) FROM shadows WHERE {condition} GROUP BY 1 ORDER BY 1 NULLS LAST"
    return list(map(Sensitivity._make, connection.execute(query)))
