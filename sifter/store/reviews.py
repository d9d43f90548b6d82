"""The database of what reviewers have said: labels, splits and notes.

It is apart from the store and goes by candidate id, so it outlives any store or grouping. Rows are only ever added or
marked as undone. The rows of one key press or command share an `action`, by which they are undone together.
"""

import os
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sifter.base.errors import SifterError
from sifter.store.database import open_database

LABELS = "labels.sqlite"
MAX_REVIEWER_LENGTH = 80
_TABLES = ("labels", "splits", "notes")

# Step n takes the database from version n to n + 1. A released step is never edited.
_MIGRATIONS = (
    """
    -- Every label ever given. A later one overrules an earlier one.
    CREATE TABLE labels (
        number INTEGER PRIMARY KEY,
        reviewer TEXT NOT NULL,
        candidate TEXT NOT NULL,
        path BLOB NOT NULL,
        label TEXT NOT NULL,
        best TEXT,  -- The best member of the candidate's source at the time.
        utc TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        undone INTEGER NOT NULL DEFAULT 0
    );
    """,
    """
    ALTER TABLE labels ADD COLUMN action TEXT;
    ALTER TABLE labels ADD COLUMN nights INTEGER;  -- On how many nights the source had been seen at the time.
    CREATE INDEX labels_by_action ON labels (action);

    CREATE TABLE splits (
        number INTEGER PRIMARY KEY,
        reviewer TEXT NOT NULL,
        candidate TEXT NOT NULL,
        apart INTEGER NOT NULL,  -- 1 makes the candidate a source of its own, and 0 lets it join others again.
        action TEXT NOT NULL,
        utc TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        undone INTEGER NOT NULL DEFAULT 0
    );

    CREATE TABLE notes (
        number INTEGER PRIMARY KEY,
        reviewer TEXT NOT NULL,
        candidate TEXT NOT NULL,  -- The note is on whichever source holds this candidate.
        text TEXT NOT NULL,
        action TEXT NOT NULL,
        utc TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        undone INTEGER NOT NULL DEFAULT 0
    );
    """,
)

# A reader may have no right to upgrade the database. These stand in for what an older version lacks.
_READING_VIEWS = {
    1: """
    CREATE TEMP VIEW labels AS SELECT *, NULL AS action, NULL AS nights FROM main.labels;
    CREATE TEMP TABLE splits (number, reviewer, candidate, apart, action, utc, undone);
    CREATE TEMP TABLE notes (number, reviewer, candidate, text, action, utc, undone)
    """
}


class NotSaved(SifterError):
    """The request was sound but the database could not be written, so it is worth trying again."""


def has_labels(folder: Path) -> bool:
    return (folder / LABELS).is_file()


def is_writable(folder: Path) -> bool:
    paths = [folder, folder / LABELS] if has_labels(folder) else [folder]
    return all(os.access(path, os.W_OK, effective_ids=True) for path in paths)


def check_reviewer(reviewer: str) -> str:
    reviewer = reviewer.strip()
    if not (0 < len(reviewer) <= MAX_REVIEWER_LENGTH and reviewer.isprintable()):
        raise SifterError(f"a reviewer's name must be 1 to {MAX_REVIEWER_LENGTH} printable characters")
    return reviewer


def reviewer_or_login(reviewer: str | None) -> str:
    return check_reviewer((os.environ.get("USER") or "reviewer") if reviewer is None else reviewer)


def read(folder: Path, query: str, *values: object) -> list[Any]:
    """The rows of a query. A folder in which nothing has been reviewed has none."""
    if not has_labels(folder):
        return []
    with open_database(folder / LABELS, _MIGRATIONS, _READING_VIEWS) as reviews:
        return reviews.execute(query, values).fetchall()


@contextmanager
def writing(folder: Path) -> Iterator[sqlite3.Connection]:
    """One transaction, which is on the disk when the block ends."""
    if not is_writable(folder):
        raise NotSaved(f"{folder} is read-only, so nothing can be saved in it")
    try:
        with open_database(folder / LABELS, _MIGRATIONS) as reviews:
            reviews.execute("PRAGMA synchronous = FULL")  # People's work cannot be run again.
            with reviews:
                reviews.execute("BEGIN IMMEDIATE")
                yield reviews
    except SifterError as error:
        raise NotSaved(str(error)) from error


def record(folder: Path, table: str, reviewer: str, rows: Sequence[dict[str, object]], action: str | None) -> str:
    """Add rows as one action, and return its name. An action that is sent again is recorded only once."""
    shared = {"reviewer": check_reviewer(reviewer), "action": action or secrets.token_hex(12)}
    with writing(folder) as reviews:
        if not reviews.execute(f"SELECT 1 FROM {table} WHERE action = :action", shared).fetchone():
            for row in rows:
                columns = [*row, *shared]
                places = ", ".join(f":{column}" for column in columns)
                reviews.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({places})", row | shared)
    return shared["action"]


def undo(folder: Path, reviewer: str, action: str) -> None:
    """Take back all of one action, if it is that reviewer's."""
    values = check_reviewer(reviewer), action
    with writing(folder) as reviews:
        for table in _TABLES:
            reviews.execute(f"UPDATE {table} SET undone = 1 WHERE reviewer = ? AND action = ?", values)


def revision(folder: Path) -> int:
    """A number that grows whenever anything is recorded or undone."""
    query = " UNION ALL ".join(f"SELECT count(*) + coalesce(sum(undone), 0) FROM {table}" for table in _TABLES)
    return sum(changes for (changes,) in read(folder, query))
