"""The tables that a run leaves beside the store."""

import sqlite3
from pathlib import Path

from sifter.store import results
from sifter.tables import write_csv

VERDICTS_CSV = "verdicts.csv"
QUARANTINE_CSV = "quarantine.csv"


def write_reports(connection: sqlite3.Connection, folder: Path) -> None:
    write_csv(folder / VERDICTS_CSV, results.Result._fields, results.ranked(connection))
    write_csv(folder / QUARANTINE_CSV, results.Quarantined._fields, results.quarantined(connection))
