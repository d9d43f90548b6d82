"""What the page is sent, as JSON values."""

import base64
import os
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from sifter.base.text import plain
from sifter.review.dossier import Dossier
from sifter.review.explanation import describe_match
from sifter.review.live import View, sighting
from sifter.review.panels import Curve, Image
from sifter.review.search import Found
from sifter.review.space import flatten
from sifter.sources.history import History
from sifter.sources.naming import Match, format_ratio
from sifter.sources.queue import Member, Source
from sifter.store import candidates
from sifter.store.candidates import Placed, Stored
from sifter.store.database import Connection
from sifter.store.labels import TIERS, standing_labels
from sifter.store.notes import notes_by_source
from sifter.store.review_order import moved_down, reorder
from sifter.store.reviews import revision
from sifter.store.sources import Best, Listed
from sifter.store.splits import split_ids

Json = dict[str, Any]
_MOST_MEMBERS = 200
_MOST_DETECTIONS = 60


def source_row(listed: Listed, view: View) -> Json:
    source = listed.source
    return (
        _row(listed.best)
        | _of_source(listed, source.members[0])
        | {"score": source.score, "members": len(source.members), "seen": list(view.sightings[listed.id])}
        | _remarkable(source)
    )


def _remarkable(source: Source) -> Json:
    """What makes a source stand out in the queue. `nights` is 0 unless another night has confirmed it."""
    history = source.history
    return {"nights": len(history.nights) * history.confirmed, "lifted": bool(source.evidence), "binary": source.binary}


def candidate_row(candidate: Stored, view: View) -> Json:
    row = _row(candidate) | {
        "score": candidate.score,
        "seen": [sighting(candidate.mjd, candidate.telescope, candidate.beam)],
    }
    if candidate.number in view.members:
        return row | _of_source(*view.members[candidate.number])
    return row | {"key": candidate.id, "best": candidate.id}


def _row(candidate: Stored | Best) -> Json:
    values = {name: getattr(candidate, name) for name in ("id", "verdict", "period_s", "dm", "snr", "beam", "outlier")}
    return values | {"name": _file_name(candidate.path)}


def _file_name(path: str) -> str:
    return plain(os.path.basename(path))


def _of_source(listed: Listed, member: Member) -> Json:
    """Labels go by `key`. The ratios are this member's period over the fundamental, and over the pulsar's."""
    source = listed.source
    match = source.matches[0] if source.matches else None
    return {
        "key": listed.id,
        "best": listed.best.id,
        "status": source.status,
        "ratio": member.period_ratio,
        "pulsar": plain(match.name) if match else None,
        "pulsar_ratio": _ratio_to_pulsar(listed, member, match) if match else None,
    }


def _ratio_to_pulsar(listed: Listed, member: Member, match: Match) -> str:
    """A source's matches give the ratio of its best member."""
    own, best = (Fraction(it.period_ratio or 1) for it in (member, listed.source.members[0]))
    return format_ratio(Fraction(match.period_ratio) * own / best)


def reviews(connection: Connection, folder: Path, view: View) -> Json:
    """All that reviewers have said, and the order of the queue that follows from it."""
    changes = revision(folder)  # It is read first, so that the rest holds at least that much.
    labels = standing_labels(connection, folder, view.grouping)
    moved = moved_down(view.grouping, view.comparables, labels)
    rescued = {label.id for label in labels if label.label in TIERS and label.source_id == label.id}
    notes = notes_by_source(connection, folder, view.grouping)
    return {
        "stamp": view.grouping.stamp,
        "revision": changes,
        "labels": [(it.id, it.source_id, it.reviewer, it.label, it.whole_source, _file_name(it.path)) for it in labels],
        "order": [listed.id for listed in reorder(view.grouping, moved)],
        "moved": moved,
        "rescued": [candidate_row(candidate, view) for candidate in candidates.with_ids(connection, rescued)],
        "notes": {key: [note._asdict() for note in written] for key, written in notes.items()},
        "splits": sorted(split_ids(folder)),
    }


def found(results: Found, view: View) -> Json:
    return {
        "rows": [candidate_row(candidate, view) for candidate in results.candidates],
        "whole": results.is_whole,
        "quarantined": [f"{_file_name(path)}: {plain(reason)}" for path, reason in results.quarantined],
    }


def space(placed: Placed, view: View) -> list[Json]:
    rows = zip(placed.candidates, placed.clusters, flatten(placed).round(4).tolist(), strict=True)
    return [
        candidate_row(candidate, view) | {"cluster": cluster, "x": x, "y": y} for candidate, cluster, (x, y) in rows
    ]


def dossier(connection: Connection, shown: Dossier, view: View) -> Json:
    candidate = shown.candidate
    return candidate_row(candidate, view) | {
        "stamp": view.grouping.stamp,
        "path": plain(candidate.path),
        "cnn_score": candidate.cnn_score,
        "cluster_score": candidate.cluster_score,
        "model": candidate.model,
        "shared_footing": candidate.shared_footing,
        "time_series": candidate.time_series,
        "facts": shown.facts,
        "refinement": shown.refinement,
        "why": shown.why,
        "findings": [finding._asdict() for finding in shown.findings],
        "panels": {name: _panel(panel) for name, panel in shown.panels._asdict().items()} if shown.panels else {},
        "missing": shown.missing,
        "source": _source(connection, shown.listed, candidate, view) if shown.listed else None,
    }


def _source(connection: Connection, listed: Listed, shown: Stored, view: View) -> Json:
    source = listed.source
    numbers = dict.fromkeys([*(member.number for member in source.members[:_MOST_MEMBERS]), shown.number])
    stored = candidates.numbered(connection, numbers)
    return _remarkable(source) | {
        "members": len(source.members),
        "earlier_ids": listed.earlier_ids,
        "evidence": source.evidence,
        "history": _history(connection, source.history),
        "fundamental_s": source.fundamental_s,
        "reason": plain(source.reason),
        "matches": _matches(connection, listed, shown, view),
        "rows": [candidate_row(stored[number], view) for number in numbers if number in stored],
    }


def _history(connection: Connection, history: History) -> Json:
    """Of very many independent detections, the latest are listed."""
    latest = history.detections[-_MOST_DETECTIONS:]
    stored = candidates.numbered(connection, (seen.number for seen in latest))
    return {
        "count": len(history.detections),
        "first_mjd": history.first_mjd,
        "last_mjd": history.last_mjd,
        "nights": len(history.nights),
        "beams": len(history.beams),
        "detections": [seen._asdict() | {"id": stored[seen.number].id} for seen in latest if seen.number in stored],
    }


def _matches(connection: Connection, listed: Listed, shown: Stored, view: View) -> list[Json]:
    """How the fold on show matches the catalogue, and then any pulsar that only the rest of its source matches."""
    own = listed.source.matches if shown.id == listed.best.id else []
    found = {match.name: (match.firm, describe_match(match)) for match in own}
    for match in listed.source.matches:
        ratio = _ratio_to_pulsar(listed, view.members[shown.number][1], match)
        found.setdefault(match.name, (False, f"period ratio {ratio}; this fold matches only through its source"))
    return [{"name": plain(name), "firm": firm, "text": text} for name, (firm, text) in found.items()]


def _panel(panel: Curve | Image | None) -> Json | None:
    if isinstance(panel, Curve):
        return {"x": (panel.low, panel.high), "values": np.nan_to_num(panel.values.astype(float)).round(3).tolist()}
    if panel is None:
        return None
    top_down = base64.b64encode(panel.shades[::-1].tobytes()).decode()
    return {"x": panel.x, "y": panel.y, "columns": panel.shades.shape[1], "shades": top_down}
