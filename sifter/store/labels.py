"""Reviewers' labels, and what they say of sources.

A label belongs to the fold that was on show. Only a later label by the same reviewer on the same fold replaces it.
"""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.store import candidates, reviews
from sifter.store.candidates import Stored
from sifter.store.database import connect
from sifter.store.sources import Grouping, Listed, current_grouping


class LabelClass(NamedTuple):
    name: str  # CandyJar's.
    key: str
    title: str
    is_pulsar: bool | None


TIER_1, TIER_2, NOISE, UNLABELLED = "T1_CAND", "T2_CAND", "NOISE", "UNCAT"
TIERS = (TIER_1, TIER_2)
CLASSES = (
    LabelClass("RFI", "Y", "Interference", False),
    LabelClass(NOISE, "U", "Noise", False),
    LabelClass(TIER_1, "I", "Tier 1", True),
    LabelClass(TIER_2, "O", "Tier 2", True),
    LabelClass("KNOWN_PSR", "P", "Known pulsar", True),
    LabelClass("NB_PSR", "N", "Known, off beam", True),
    LabelClass(UNLABELLED, "R", "Reset", None),
)
IS_PULSAR = {label.name: label.is_pulsar for label in CLASSES}
BY_PROMISE = (*TIERS, "KNOWN_PSR", "NB_PSR", "RFI", NOISE)
_IMPORTED = ""  # This stands for `best` in a label from CandyJar, which shows candidates and knows of no sources.


class Seen(NamedTuple):
    """A fold that is being labelled."""

    id: str
    path: str
    best: str | None = None  # The best member of its source at the time, if it was in one.
    nights: int | None = None  # On how many nights that source had been seen.

    @classmethod
    def of(cls, fold: Stored, listed: Listed | None) -> "Seen":
        if not listed:
            return cls(fold.id, fold.path)
        return cls(fold.id, fold.path, listed.best.id, len(listed.source.history.nights))


class Label(NamedTuple):
    """A label that stands."""

    id: str  # The candidate that the reviewer saw.
    path: str
    source_id: str  # The source that holds the candidate now, or the candidate's own id if none does.
    reviewer: str
    label: str
    utc: str
    whole_source: int  # 1 if the label stands for its source, and 0 if it only marks this member.


class TrainingLabel(NamedTuple):
    id: str
    path: str
    is_pulsar: bool
    source: str


def add_labels(folder: Path, reviewer: str, folds: Iterable[Seen], label: str, action: str | None = None) -> str:
    """Label all the folds or none. Returns the action, by which they are undone together."""
    if label not in IS_PULSAR:
        raise SifterError(f"{label[:40]!r} is not a label: choose from {', '.join(IS_PULSAR)}")
    return reviews.record(folder, "labels", reviewer, [_row(fold, label) for fold in folds], action)


def add_label(folder: Path, reviewer: str, identity: str, path: str, label: str, best: str | None = None) -> str:
    return add_labels(folder, reviewer, [Seen(identity, path, best)], label)


def _row(fold: Seen, label: str) -> dict[str, object]:
    path = os.fsencode(fold.path)
    return {"candidate": fold.id, "path": path, "label": label, "best": fold.best, "nights": fold.nights}


def add_imported_labels(folder: Path, reviewer: str, given: Sequence[tuple[str, str, str]]) -> tuple[int, int]:
    """Add each (id, path, label), unless that reviewer's last import said the same of that candidate.

    Returns how many were added, and how many of those changed an earlier import's label.
    """
    query = "SELECT candidate, label FROM labels WHERE reviewer = ? AND best = ? AND NOT undone ORDER BY number"
    earlier = dict(reviews.read(folder, query, reviewer, _IMPORTED))
    new = [
        (Seen(identity, path, _IMPORTED), label) for identity, path, label in given if earlier.get(identity) != label
    ]
    if new:
        reviews.record(folder, "labels", reviewer, [_row(fold, label) for fold, label in new], None)
    return len(new), sum(fold.id in earlier for fold, _ in new)


def standing_labels(connection: sqlite3.Connection, folder: Path, grouping: Grouping) -> list[Label]:
    """Each reviewer's last label on each fold, oldest first."""
    query = """SELECT candidate, path, reviewer, label, best, nights, utc FROM labels
               WHERE number IN (SELECT max(number) FROM labels WHERE NOT undone GROUP BY candidate, reviewer)
               AND label != ? ORDER BY number"""
    rows = reviews.read(folder, query, UNLABELLED)
    if not rows:
        return []
    members, located = grouping.by_member(), candidates.locate(connection, {row[0] for row in rows})
    standing = []
    for identity, path_then, reviewer, label, best_then, nights_then, utc in rows:
        number, path = located.get(identity, (-1, os.fsdecode(path_then)))
        listed, _ = members.get(number, (None, None))
        source_id = listed.id if listed else identity
        whole_source = not listed or _stands_for_source(label, Seen(identity, path, best_then, nights_then), listed)
        standing.append(Label(identity, path, source_id, reviewer, label, utc, int(whole_source)))
    return standing


def _stands_for_source(label: str, then: Seen, now: Listed) -> bool:
    """A tier on any member stands for the source, and so does any label on the best member.

    When a better member arrives, a known pulsar is still that pulsar. But a source that was dismissed is open again,
    since the faint fold that looked like noise may have been a pulsar's. Noise does not repeat, so a source
    that was dismissed as noise is also open again when another night confirms it.
    """
    history = now.source.history
    if label == NOISE and history.confirmed and len(history.nights) > (then.nights or 1):
        return False
    is_best, was_best = now.best.id == then.id, then.best in (None, _IMPORTED, then.id)
    return label in TIERS or is_best or (was_best and bool(IS_PULSAR[label]))


def by_source(labels: Iterable[Label]) -> dict[str, dict[str, str]]:
    """Each labelled source's label by reviewer: the most promising of those that stand for it."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for label in labels:
        if label.whole_source:
            given = found[label.source_id]
            given[label.reviewer] = min(label.label, given.get(label.reviewer, label.label), key=BY_PROMISE.index)
    return dict(found)


def tiered_folds(labels: Sequence[Label]) -> dict[str, list[Label]]:
    """Every fold that anyone has put in a tier, tier 1 first, by its id. Each comes with all the labels on it."""
    found: dict[str, list[Label]] = {label.id: [] for tier in TIERS for label in labels if label.label == tier}
    for label in labels:
        if label.id in found:
            found[label.id].append(label)
    return found


def agreed_labels(labels: Sequence[Label]) -> list[TrainingLabel]:
    """The labelled folds, unless reviewers differ on whether the fold, or its source, is a pulsar."""
    opinions = defaultdict(set)
    for label in labels:
        opinions[label.id].add(IS_PULSAR[label.label])
    for source_id, given in by_source(labels).items():
        opinions[source_id].update(IS_PULSAR[name] for name in given.values())
    agreed = (it for it in labels if len(opinions[it.id]) == 1 and len(opinions[it.source_id]) <= 1)
    return sorted({TrainingLabel(it.id, it.path, bool(IS_PULSAR[it.label]), it.source_id) for it in agreed})


def training_labels(folder: Path) -> list[TrainingLabel]:
    with connect(folder) as connection:
        return agreed_labels(standing_labels(connection, folder, current_grouping(connection, folder)))
