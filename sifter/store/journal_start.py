"""Decide whether a journal still fits the place that it sent to, and begin it anew if it does not."""

import logging
import secrets
from pathlib import Path

from sifter.base.log import event
from sifter.store.database import DATABASE, JOURNAL, Connection, address

_LAST_STORED = "coalesce((SELECT unit FROM store.streams WHERE stream = sent.stream), -1)"
_OLDEST_KEPT = "coalesce((SELECT min(unit) FROM main.outbox WHERE stream = sent.stream), sent.unit)"
# The store has units that this journal would cut again, with other candidates in them.
_STORE_IS_AHEAD = f"SELECT 1 FROM main.streams AS sent WHERE sent.unit <= {_LAST_STORED}"
# The store lacks verdicts that it had when the journal began.
_STORE_HAS_FORGOTTEN = "SELECT 1 FROM main.ids WHERE stream = '' AND id NOT IN (SELECT id FROM store.candidates)"
# The store lacks units that the journal has let go of. Through Kafka that is usual, since the broker has them.
_STORE_IS_BEHIND = f"SELECT 1 FROM main.streams AS sent WHERE {_OLDEST_KEPT} > {_LAST_STORED} + 1"

_OWE = (
    "INSERT INTO owed_chunks (message) SELECT message FROM main.outbox ORDER BY number",
    "INSERT OR REPLACE INTO owed_files SELECT path, size, mtime_ns FROM main.files WHERE NOT quarantined",
)
_FORGET = tuple(f"DELETE FROM main.{table}" for table in ("journal", "files", "ids", "streams", "outbox", "units"))
_COPY_STORE = (
    "DROP INDEX main.files_by_id",  # It is built much faster than it is added to.
    "INSERT INTO main.ids SELECT id, '' FROM store.candidates ORDER BY id",
    """INSERT OR REPLACE INTO main.files SELECT f.path, size, mtime_ns, 0, id
       FROM store.files AS f JOIN store.candidates USING (id) ORDER BY f.path, seen_ns""",
    "CREATE INDEX main.files_by_id ON files (id)",
)

log = logging.getLogger(__name__)


def fit_journal(connection: Connection, path: Path, destination: str, results: Path | None) -> None:
    """A journal begins anew if it was kept for another `destination`, or for another state of the store in `results`.

    It then knows just the files that have a verdict in that store, and owes all else that it had.
    """
    checks: list[str] = []
    if results:
        connection.execute("ATTACH ? AS store", (address(results / DATABASE),))
        checks = [_STORE_IS_AHEAD, _STORE_HAS_FORGOTTEN, *[_STORE_IS_BEHIND] * (path.name == JOURNAL)]
    kept_for = connection.execute("SELECT destination FROM main.journal").fetchone()
    if kept_for != (destination,) or any(connection.execute(check).fetchone() for check in checks):
        if kept_for:
            message = "%s was kept for another store or broker, so whatever may lack a verdict is sifted again"
            log.warning(message, path, extra=event("journal_renewed", path=str(path)))
        with connection:
            for statement in (*_OWE, *_FORGET, *(_COPY_STORE if results else ())):
                connection.execute(statement)
            connection.execute("INSERT INTO main.journal VALUES (?, ?, 0)", (secrets.token_hex(6), destination))
    if results:
        connection.execute("DETACH store")


def disown(connection: Connection) -> None:
    """Make a copy of a journal begin anew if it is ever used, since the original goes on with the same streams."""
    with connection:
        connection.execute("UPDATE journal SET destination = ''")
