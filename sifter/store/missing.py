"""Notice that `verdicts.csv` lists verdicts that the store lacks, as after the store was emptied or put back.

The table is then the only record of them, so it must not be written over.
"""

import csv
import logging
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.base.folders import is_gone
from sifter.base.log import event
from sifter.store.database import Connection
from sifter.store.files import add_files
from sifter.store.properties import TABLE_CHECKED, get_property, set_property
from sifter.store.ranked_table import VERDICTS_CSV
from sifter.stream.batches import LOST, Entry

log = logging.getLogger(__name__)


def missing_verdicts(connection: Connection, folder: Path) -> Iterator[Entry]:
    """As lost files, the candidates that the table lists and the store lacks. A table that it wrote is not read."""
    if _stamp(folder) in ("", get_property(connection, TABLE_CHECKED)):
        return
    try:
        with (folder / VERDICTS_CSV).open(encoding="utf-8-sig", errors="replace", newline="") as file:
            for row in csv.DictReader(file):
                identity, path = row.get("id"), row.get("path")
                query = "SELECT 1 FROM candidates WHERE id = ?"
                if identity and path and not connection.execute(query, (identity,)).fetchone():
                    yield Entry(path, 0, 0, identity, f"{LOST}its verdict went with an earlier store")
    except (OSError, csv.Error):
        return  # What cannot be read as our table is no record of verdicts.


def describe_missing(connection: Connection, folder: Path) -> str | None:
    missing = sum(1 for _ in missing_verdicts(connection, folder))
    if not missing:
        return None
    return (
        f"the store lacks {missing:,} verdicts that {folder / VERDICTS_CSV} lists: "
        "restore the folder from a backup, or sift its candidates again"
    )


def keep_missing_verdicts(connection: Connection, folder: Path) -> None:
    """Set such a table aside, and count as lost those of its candidates whose files cannot be read again."""
    missing = list(missing_verdicts(connection, folder))
    if missing:
        lost = [file for file in missing if is_gone(file.path)]
        with connection:
            add_files(connection, lost)
        places = (folder / f"verdicts-before-loss-{number}.csv" for number in count(1))
        aside = next(place for place in places if not place.exists())
        try:
            (folder / VERDICTS_CSV).rename(aside)
        except OSError as error:
            raise SifterError(f"cannot move {VERDICTS_CSV} to {aside}: {error.strerror}") from None
        message = "the store lacks %d verdicts, of which %d have no file any more; their table is kept as %s"
        facts = event("verdicts_missing", verdicts=len(missing), lost=len(lost))
        log.warning(message, len(missing), len(lost), aside, extra=facts)
    note_table_checked(connection, folder)


def note_table_checked(connection: Connection, folder: Path) -> None:
    if get_property(connection, TABLE_CHECKED) != _stamp(folder):
        set_property(connection, TABLE_CHECKED, _stamp(folder))


def _stamp(folder: Path) -> str:
    try:
        status = os.stat(folder / VERDICTS_CSV)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
