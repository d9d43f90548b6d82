"""Reviewers' labels. They have their own database and go by candidate id, so they outlive any store or grouping."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.store.database import connect, open_database
from sifter.store.sources import Grouping, current_grouping

LABELS = "labels.sqlite"
MAX_REVIEWER_LENGTH = 80


class LabelClass(NamedTuple):
    name: str  # CandyJar's.
    key: str
    title: str
    is_pulsar: bool | None


TIER_1, TIER_2, UNLABELLED = "T1_CAND", "T2_CAND", "UNCAT"
CLASSES = (
    LabelClass("RFI", "Y", "Interference", False),
    LabelClass("NOISE", "U", "Noise", False),
    LabelClass(TIER_1, "I", "Tier 1", True),
    LabelClass(TIER_2, "O", "Tier 2", True),
    LabelClass("KNOWN_PSR", "P", "Known pulsar", True),
    LabelClass("NB_PSR", "N", "Known, off beam", True),
    LabelClass(UNLABELLED, "R", "Reset", None),
)
_IS_PULSAR = {label.name: label.is_pulsar for label in CLASSES}
_BY_PROMISE = (TIER_1, TIER_2, "KNOWN_PSR", "NB_PSR", "RFI", "NOISE")
_IMPORTED = ""  # This stands for `best` in a label from CandyJar, which shows candidates and knows of no sources.
_INSERT = "INSERT INTO labels (reviewer, candidate, path, label, best) VALUES (?, ?, ?, ?, ?)"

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
)


class Label(NamedTuple):
    """A label that stands."""

    id: str  # The candidate that the reviewer saw.
    path: str
    source_id: str  # The candidate's own id if the label is of no source.
    reviewer: str
    label: str
    utc: str


class TrainingLabel(NamedTuple):
    id: str
    path: str
    is_pulsar: bool
    source: str


def has_labels(folder: Path) -> bool:
    return (folder / LABELS).is_file()


@contextmanager
def _writing(folder: Path) -> Iterator[sqlite3.Connection]:
    with open_database(folder / LABELS, _MIGRATIONS) as labels:
        labels.execute("PRAGMA synchronous = FULL")  # People's work cannot be run again.
        with labels:
            yield labels


def check_reviewer(reviewer: str) -> str:
    reviewer = reviewer.strip()
    if not (0 < len(reviewer) <= MAX_REVIEWER_LENGTH and reviewer.isprintable()):
        raise SifterError(f"a reviewer's name must be 1 to {MAX_REVIEWER_LENGTH} printable characters")
    return reviewer


def add_label(folder: Path, reviewer: str, identity: str, path: str, label: str, best: str | None = None) -> None:
    if label not in _IS_PULSAR:
        raise SifterError(f"{label[:40]!r} is not a label: choose from {', '.join(_IS_PULSAR)}")
    row = check_reviewer(reviewer), identity, os.fsencode(path), label, best
    with _writing(folder) as labels:
        labels.execute(_INSERT, row)


def add_imported_labels(folder: Path, reviewer: str, given: Sequence[tuple[str, str, str]]) -> tuple[int, int]:
    """Add each (id, path, label), unless that reviewer's last import said the same of that candidate.

    Returns how many were added, and how many of those changed an earlier import's label.
    """
    if not given:
        return 0, 0
    with _writing(folder) as labels:
        query = "SELECT candidate, label FROM labels WHERE reviewer = ? AND best = ? AND NOT undone ORDER BY number"
        earlier = dict(labels.execute(query, (reviewer, _IMPORTED)))
        new = [(identity, path, label) for identity, path, label in given if earlier.get(identity) != label]
        labels.executemany(_INSERT, ((reviewer, i, os.fsencode(path), label, _IMPORTED) for i, path, label in new))
    return len(new), sum(identity in earlier for identity, _, _ in new)


def undo_label(folder: Path, reviewer: str) -> str | None:
    """Take back a reviewer's last label. Returns its candidate's id, or None if none is left."""
    query = """UPDATE labels SET undone = 1
               WHERE number = (SELECT max(number) FROM labels WHERE reviewer = ? AND NOT undone) RETURNING candidate"""
    with _writing(folder) as labels:
        undone = labels.execute(query, (check_reviewer(reviewer),)).fetchall()
    return str(undone[0][0]) if undone else None


def standing_labels(connection: sqlite3.Connection, folder: Path, grouping: Grouping) -> list[Label]:
    """Oldest first. A reviewer's label on any member is the source's, and overrules their other labels on it.

    But a source that was dismissed comes back unlabelled when a better member arrives: the faint detection that
    looked like noise may have been a pulsar's. The label then stays with that detection alone. Imported labels
    were each given to one candidate, so one overrules only what that reviewer had said of the same candidate.
    """
    if not has_labels(folder):
        return []
    with open_database(folder / LABELS, _MIGRATIONS) as labels:
        query = "SELECT candidate, path, reviewer, label, best, utc FROM labels WHERE NOT undone ORDER BY number DESC"
        rows = labels.execute(query).fetchall()
    members = grouping.by_member()
    newest: dict[tuple[str, str], str] = {}  # Each reviewer's newest label on each source.
    standing: dict[tuple[str, str], Label] = {}
    for identity, path, reviewer, label, best, utc in rows:
        stored = connection.execute("SELECT number, path FROM candidates WHERE id = ?", (identity,)).fetchone()
        number, path = stored or (-1, path)
        listed = members[number][0] if number in members else None
        key = listed.id if listed else identity
        if best != _IMPORTED:
            newest.setdefault((key, reviewer), label)
        if label == UNLABELLED or label != newest.get((key, reviewer), label):
            newest[key, reviewer] = UNLABELLED  # This label is overruled, and so is every older one.
            continue
        has_better_member = listed is not None and listed.best.id not in (identity, best)
        if has_better_member and not _IS_PULSAR[label]:
            key = identity
        standing.setdefault((identity, reviewer), Label(identity, os.fsdecode(path), key, reviewer, label, utc))
    return list(standing.values())[::-1]


def by_source(labels: list[Label]) -> dict[str, dict[str, str]]:
    """Each source's label by reviewer. Of imported labels that differ between its members, the most promising."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for label in labels:
        given = found[label.source_id]
        given[label.reviewer] = min(label.label, given.get(label.reviewer, label.label), key=_BY_PROMISE.index)
    return dict(found)


def training_labels(folder: Path) -> list[TrainingLabel]:
    """The candidates that reviewers saw and labelled, but for sources that some call a pulsar and others do not."""
    with connect(folder) as connection:
        labels = standing_labels(connection, folder, current_grouping(connection, folder))
    opinions = {source: {_IS_PULSAR[name] for name in given.values()} for source, given in by_source(labels).items()}
    agreed = (label for label in labels if len(opinions[label.source_id]) == 1)
    return sorted({TrainingLabel(it.id, it.path, bool(_IS_PULSAR[it.label]), it.source_id) for it in agreed})
