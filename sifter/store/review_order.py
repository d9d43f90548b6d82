"""The order in which sources are reviewed: the grouping's, after what reviewers have dismissed so far."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sifter.sources import likeness
from sifter.sources.likeness import Looks
from sifter.sources.queue import NEW, POSSIBLE
from sifter.store import candidates
from sifter.store.candidates import Stored
from sifter.store.labels import IS_PULSAR, Label, standing_labels
from sifter.store.sources import Grouping, Listed

_MEASURED = ("period_s", "period_topo_s", "dm", "duty_cycle", "centre_mhz", "bandwidth_mhz")


class Comparable(NamedTuple):
    """Folds that one model judged. Each model has its own fused space, so only these can be compared."""

    folds: list[Stored]
    rows: dict[str, int]  # By candidate id.
    looks: Looks


def read_looks(connection: sqlite3.Connection, grouping: Grouping, also: Sequence[int] = ()) -> list[Comparable]:
    """Of each source's best member, and of the candidates numbered `also`."""
    numbers = [*(listed.source.members[0].number for listed in grouping.sources), *also]
    by_model = defaultdict(list)
    for candidate in candidates.numbered(connection, numbers).values():
        by_model[candidate.model].append(candidate)
    found = []
    for folds, _, points in (candidates.place(connection, judged) for judged in by_model.values()):
        if folds:
            values = [tuple(getattr(fold, name) for name in _MEASURED) for fold in folds]
            measured = np.array(values, [(name, "f8") for name in _MEASURED])  # None becomes NaN.
            rows = {fold.id: row for row, fold in enumerate(folds)}
            found.append(Comparable(folds, rows, likeness.describe(measured, points)))
    return found


def moved_down(grouping: Grouping, comparables: Sequence[Comparable], labels: Sequence[Label]) -> dict[str, str]:
    """Why each source that is like a dismissed one moves down, by the source's id.

    A source in which anyone has seen a pulsar neither moves nor moves another.
    """
    believed = {label.source_id for label in labels if IS_PULSAR[label.label]}
    dismissals: dict[str, Label] = {}
    for label in labels:
        if label.whole_source and label.source_id not in believed:
            dismissals.setdefault(label.id, label)
    movable = {it.best.id: it.id for it in grouping.sources if _is_promising(it) and it.id not in believed}
    reasons = {}
    for folds, rows, looks in comparables:
        dismissed = np.array([rows[identity] for identity in dismissals if identity in rows], int)
        for row, example in likeness.like_dismissed(looks, dismissed).items():
            if folds[row].id in movable:
                label = dismissals[folds[example].id]
                reasons[movable[folds[row].id]] = (
                    f"like {label.source_id} in period, DM and looks, which {label.reviewer} dismissed as {label.label}"
                )
    return reasons


def reorder(grouping: Grouping, reasons: dict[str, str]) -> list[Listed]:
    """Those that move go just below the other new and possible sources, in the order that they had."""
    return sorted(grouping.sources, key=lambda listed: (not _is_promising(listed), listed.id in reasons))


def _is_promising(listed: Listed) -> bool:
    return listed.source.status in (NEW, POSSIBLE)


def in_review_order(connection: sqlite3.Connection, folder: Path, grouping: Grouping) -> Grouping:
    """The grouping with sources like the dismissed ones moved down, and why added to their `reason`."""
    labels = standing_labels(connection, folder, grouping)
    if all(IS_PULSAR[label.label] for label in labels):
        return grouping
    reasons = moved_down(grouping, read_looks(connection, grouping), labels)
    sources = []
    for listed in reorder(grouping, reasons):
        reason = "; ".join(filter(None, (listed.source.reason, reasons.get(listed.id))))
        sources.append(listed._replace(source=listed.source._replace(reason=reason)))
    return grouping._replace(sources=sources)
