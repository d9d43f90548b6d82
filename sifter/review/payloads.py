"""What the page is sent, as JSON values."""

import base64
import os
from fractions import Fraction
from typing import Any

import numpy as np

from sifter.base.text import plain
from sifter.review.dossier import Dossier
from sifter.review.explanation import describe_match
from sifter.review.live import View
from sifter.review.panels import Curve, Image
from sifter.review.space import flatten
from sifter.store import candidates
from sifter.store.candidates import Placed, Stored
from sifter.store.database import Connection
from sifter.store.sources import Best, Listed

Json = dict[str, Any]
_MOST_MEMBERS = 200


def source_row(listed: Listed) -> Json:
    source = listed.source
    return _row(listed.best) | {
        "key": listed.id,
        "status": source.status,
        "score": source.score,
        "members": len(source.members),
        "pulsar": plain(source.matches[0].name) if source.matches else None,
    }


def candidate_row(candidate: Stored, view: View) -> Json:
    """`key` is what its labels go by."""
    listed, member = view.members.get(candidate.number, (None, None))
    key, ratio = listed.id if listed else candidate.id, member.period_ratio if member else None
    return _row(candidate) | {"key": key, "score": candidate.score, "ratio": ratio}


def _row(candidate: Stored | Best) -> Json:
    values = {name: getattr(candidate, name) for name in ("id", "verdict", "period_s", "dm", "snr", "beam", "outlier")}
    return values | {"name": plain(os.path.basename(candidate.path))}


def space(placed: Placed, view: View) -> list[Json]:
    rows = zip(placed.candidates, placed.clusters, flatten(placed).round(4).tolist(), strict=True)
    return [
        candidate_row(candidate, view) | {"cluster": cluster, "x": x, "y": y} for candidate, cluster, (x, y) in rows
    ]


def dossier(connection: Connection, shown: Dossier, view: View) -> Json:
    candidate = shown.candidate
    return candidate_row(candidate, view) | {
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
        "source": _source(connection, shown.listed, view) if shown.listed else None,
    }


def _source(connection: Connection, listed: Listed, view: View) -> Json:
    source = listed.source
    numbers = [member.number for member in source.members[:_MOST_MEMBERS]]
    stored = candidates.numbered(connection, numbers)
    ratios = {member.period_ratio for member in source.members if member.period_ratio}
    return source_row(listed) | {
        "fundamental_s": source.fundamental_s,
        "reason": plain(source.reason),
        "ratios": sorted(ratios, key=Fraction, reverse=True),
        "matches": [{"name": plain(m.name), "firm": m.firm, "text": describe_match(m)} for m in source.matches],
        "rows": [candidate_row(stored[number], view) for number in numbers if number in stored],
    }


def _panel(panel: Curve | Image | None) -> Json | None:
    if isinstance(panel, Curve):
        return {"x": (panel.low, panel.high), "values": np.nan_to_num(panel.values.astype(float)).round(3).tolist()}
    if panel is None:
        return None
    top_down = base64.b64encode(panel.shades[::-1].tobytes()).decode()
    return {"x": panel.x, "y": panel.y, "columns": panel.shades.shape[1], "shades": top_down}
