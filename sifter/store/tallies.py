"""The store's totals that monitoring shows. Unlike a service's own counters, they outlast a restart."""

from typing import NamedTuple

from sifter.store.books import count_lost
from sifter.store.database import Connection


class Tally(NamedTuple):
    lost_files: int
    new_sources: int  # Those that have ever been counted as neither known pulsars nor interference.
    confirmed_sources: int


def tally(connection: Connection) -> Tally:
    query = "SELECT total(announced & 1 > 0), total(announced & 2 > 0) FROM sources"
    new, confirmed = connection.execute(query).fetchone()
    return Tally(count_lost(connection), int(new), int(confirmed))
