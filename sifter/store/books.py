"""The books: what has become of every file that was seen. They come from running counts."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.scoring.verdicts import VERDICTS
from sifter.store.database import Connection
from sifter.store.documents import read_document, write_document
from sifter.stream.batches import LOST

ACCEPTED_LOSSES = "accepted-losses.json"
_VERSION = 1


class Books(NamedTuple):
    """Files seen, and the things that can have become of them. A rewritten file counts again."""

    seen: int
    accept: int
    review: int
    reject: int
    duplicates: int
    quarantined: int
    in_flight: int
    lost: int

    @property
    def balances(self) -> bool:
        return self.seen == sum(self[1:])


def read_books(connection: Connection, in_flight: int = 0) -> Books:
    """The store does not know all that is `in_flight`, so the caller gives that."""
    verdicts = dict(connection.execute("SELECT verdict, sum(candidates) FROM verdict_counts GROUP BY verdict"))
    accept, review, reject = (verdicts.get(verdict, 0) for verdict in VERDICTS)
    query = """SELECT total(files), total(files * (reason != '')), total(files * (reason GLOB ?)),
                      (SELECT copies FROM copy_count) FROM file_counts"""
    files, unread, lost, duplicates = map(int, connection.execute(query, (f"{LOST}*",)).fetchone())
    return Books(files + in_flight, accept, review, reject, duplicates, unread - lost, in_flight, lost)


def count_by_reason(connection: Connection) -> dict[str, int]:
    """How many files are quarantined or lost for each reason."""
    return dict(connection.execute("SELECT reason, files FROM file_counts WHERE reason != '' AND files > 0"))


def count_lost(connection: Connection) -> int:
    """The lost files whose loss nobody has accepted."""
    (database,) = connection.execute("SELECT CAST(file AS BLOB) FROM pragma_database_list LIMIT 1").fetchone()
    accepted_ns = 0
    with suppress(SifterError):  # If the note is damaged, the losses count again.
        accepted_ns = read_document(Path(os.fsdecode(database)).with_name(ACCEPTED_LOSSES), _VERSION).get("to_ns", 0)
    if _last_loss_ns(connection) <= accepted_ns:
        return 0
    query = "SELECT count(*) FROM files WHERE id = '' AND reason GLOB ? AND seen_ns > ?"
    return int(connection.execute(query, (f"{LOST}*", accepted_ns)).fetchone()[0])


def accept_losses(connection: Connection, folder: Path) -> None:
    """The files that are lost now stay in the books, but no longer count as a problem."""
    write_document(folder / ACCEPTED_LOSSES, _VERSION, {"to_ns": _last_loss_ns(connection)}, durable=True)


def _last_loss_ns(connection: Connection) -> int:
    query = "SELECT max(last_seen_ns) FROM file_counts WHERE reason GLOB ? AND files > 0"
    return int(connection.execute(query, (f"{LOST}*",)).fetchone()[0] or 0)
