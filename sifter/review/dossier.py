"""All that a reviewer is shown of one candidate."""

import os
from typing import NamedTuple

import numpy as np

from sifter.base.text import plain
from sifter.pipeline.records import recover
from sifter.review import explanation
from sifter.review.explanation import Finding
from sifter.review.panels import Panels, draw_up
from sifter.sources.pointings import PointingIndex
from sifter.sources.sky import is_placeholder
from sifter.store.candidates import Stored, count_cluster_mates
from sifter.store.database import Connection
from sifter.store.sources import Listed


class Dossier(NamedTuple):
    candidate: Stored
    name: str
    facts: list[tuple[str, str]]
    why: str
    findings: list[Finding]
    panels: Panels | None
    missing: str  # Why the plot is not whole.
    listed: Listed | None  # The source that the candidate belongs to, if any.


def compile_dossier(
    connection: Connection, candidate: Stored, listed: Listed | None, pointings: PointingIndex
) -> Dossier:
    recovered = recover(connection, candidate)
    company = explanation.company(candidate, *count_cluster_mates(connection, candidate.number))
    missing = ""
    if not recovered:
        missing = "A row of a feature table has no fold to draw."
    elif not recovered.has_planes:
        missing = "This reject's planes were not kept, and its file has since moved or changed."
    return Dossier(
        candidate,
        plain(os.path.basename(candidate.path)),
        explanation.facts(candidate, true_position(candidate, pointings)),
        explanation.why(candidate),
        [*(explanation.findings(recovered) if recovered else []), company],
        draw_up(recovered) if recovered else None,
        missing,
        listed,
    )


def true_position(candidate: Stored, pointings: PointingIndex) -> tuple[float, float] | None:
    ra_deg, dec_deg = np.array([candidate.ra_deg, candidate.dec_deg], np.float64)
    header = None if is_placeholder(ra_deg, dec_deg) else (float(ra_deg), float(dec_deg))
    return pointings.find(candidate.path, candidate.observation, candidate.beam) or header
