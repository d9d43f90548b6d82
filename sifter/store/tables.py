"""Write a result folder's three tables, and know which of them have since fallen behind."""

import json
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.store import reports, reviews
from sifter.store.database import Connection
from sifter.store.missing import describe_missing, note_table_checked
from sifter.store.properties import TABLES_FROM, get_property, set_property
from sifter.store.ranked_table import VERDICTS_CSV
from sifter.store.reports import QUARANTINE_CSV, SOURCES_CSV

TABLES = (VERDICTS_CSV, SOURCES_CSV, QUARANTINE_CSV)


def write_tables(connection: Connection, folder: Path, at_end: bool = True, afresh: bool = False) -> None:
    """Only the folder's sole writer calls this. Unless it is `at_end` of a command, a large table is only added to."""
    refuse_missing_verdicts(connection, folder)
    states = _states(connection, folder)  # They are taken first, since a reviewer may give a label meanwhile.
    if at_end:
        reports.write_reports(connection, folder, afresh)
    else:
        reports.update_tables(connection, folder)
    note_table_checked(connection, folder)
    set_property(connection, TABLES_FROM, json.dumps(states))


def refuse_missing_verdicts(connection: Connection, folder: Path) -> None:
    missing = describe_missing(connection, folder)
    if missing:
        raise SifterError(missing)


def stale_tables(connection: Connection, folder: Path) -> list[str]:
    """The names of those that are missing, or behind the store, the knowledge or the labels."""
    then, now = json.loads(get_property(connection, TABLES_FROM) or "{}"), _states(connection, folder)
    stale = {*reports.stale_tables(connection, folder)}
    if SOURCES_CSV in stale:  # Each verdict's row has its path, its source and the source's name.
        stale.add(VERDICTS_CSV)
    stale.update(name for name in now if now[name] != then.get(name))
    return [name for name in TABLES if name in stale or not (folder / name).exists()]


def _states(connection: Connection, folder: Path) -> dict[str, object]:
    """For each table, what changes with the things that it shows besides the candidates and the knowledge."""
    query = "SELECT total(files), max(last_seen_ns) FROM file_counts WHERE reason != ''"
    try:
        labels = reviews.revision(folder)
    except SifterError:  # Damaged labels must not stop a run. `sifter status` reports them.
        labels = None
    return {SOURCES_CSV: labels, QUARANTINE_CSV: list(connection.execute(query).fetchone())}
