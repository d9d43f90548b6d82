"""Candidates that a reviewer has split off from their source. Grouping makes each a source of its own."""

from pathlib import Path

from sifter.store import reviews


def set_apart(folder: Path, reviewer: str, identity: str, apart: bool = True, action: str | None = None) -> str:
    """Split a candidate off, or let it join others again. Returns the action, by which this can be undone."""
    return reviews.record(folder, "splits", reviewer, [{"candidate": identity, "apart": apart}], action)


def split_ids(folder: Path) -> frozenset[str]:
    """All reviewers see the same sources, so the last word on a candidate stands, whoever said it."""
    newest = dict(reviews.read(folder, "SELECT candidate, apart FROM splits WHERE NOT undone ORDER BY number"))
    return frozenset(identity for identity, apart in newest.items() if apart)
