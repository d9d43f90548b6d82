"""All that a reviewer is shown of one candidate."""

import math
import os
from typing import Any, NamedTuple

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.pipeline.records import Recovered, is_refined, recover, recover_as_filed
from sifter.reduction.record import SCALARS
from sifter.review import explanation, facts
from sifter.review.explanation import Finding
from sifter.review.facts import Facts
from sifter.review.panels import Panels, draw_up
from sifter.sources import looks
from sifter.sources.pointings import PointingIndex
from sifter.store.candidates import Stored, count_cluster_mates
from sifter.store.database import Connection
from sifter.store.searches import search_of
from sifter.store.sources import Listed

_NO_FOLD = "A row of a feature table has no fold to draw."


class Dossier(NamedTuple):
    candidate: Stored
    name: str
    facts: Facts  # These, the findings and the panels are all of one fold: the judged one, or the file's own.
    refinement: Facts
    why: str
    findings: list[Finding]
    panels: Panels | None
    missing: str  # Why the plot is not whole.
    listed: Listed | None  # The source that the candidate belongs to, if any.


def compile_dossier(
    connection: Connection, candidate: Stored, listed: Listed | None, pointings: PointingIndex, as_filed: bool = False
) -> Dossier:
    """With `as_filed` it shows the file's own fold, and raises `SifterError` if that cannot be had."""
    search = search_of(connection, candidate)
    if search and not candidate.telescope:
        candidate = candidate._replace(telescope=search.telescope)
    recovered: Recovered | None
    if as_filed:
        recovered, plotted = _as_filed(connection, candidate)
        refinement = [("Fold", "the file's own, neither cleaned nor refined")]
    else:
        recovered, plotted, refinement = recover(connection, candidate), candidate, facts.refinement(candidate)
        if recovered and not is_refined(recovered.records):
            refinement.insert(0, ("Fold", "the file's own: it was judged without refining"))
    company = explanation.company(candidate, *count_cluster_mates(connection, candidate.number))
    missing = ""
    if not recovered:
        missing = _NO_FOLD
    elif not recovered.has_planes:
        missing = "This reject's planes were not kept, and its file has since moved or changed."
    return Dossier(
        candidate,
        plain(os.path.basename(candidate.path)),
        facts.header(plotted, true_position(candidate, pointings)),
        [*refinement, *(facts.search(search) if search else [])],
        explanation.why(candidate),
        [*(explanation.findings(recovered) if recovered else []), company],
        draw_up(recovered) if recovered else None,
        missing,
        listed,
    )


def _as_filed(connection: Connection, candidate: Stored) -> tuple[Recovered, Stored]:
    """The record of the file's own fold, and the candidate with that record's numbers."""
    if candidate.period_s is None:
        raise SifterError(_NO_FOLD)
    recovered = recover_as_filed(connection, candidate)
    if not recovered:
        raise SifterError(f"The file's own fold cannot be shown: {plain(candidate.path)} has moved or changed.")
    numbers: dict[str, Any] = {name: recovered.records[name].item() for name in SCALARS if name != "beam"}
    known: dict[str, Any] = {name: None if math.isnan(value) else value for name, value in numbers.items()}
    return recovered, candidate._replace(**known)


def true_position(candidate: Stored, pointings: PointingIndex) -> tuple[float, float] | None:
    pointed = pointings.find(candidate.path, candidate.observation, candidate.beam)
    return looks.true_position(pointed, candidate.ra_deg, candidate.dec_deg)
