"""The follow-up sheet: what an observer needs in order to see a source again."""

import math
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sifter.base.text import printable, shell_name
from sifter.formats import pulsarx
from sifter.formats.files import is_psrfits
from sifter.review.dossier import compile_dossier, true_position
from sifter.review.spin import middle_spin
from sifter.sources.pointings import PointingIndex
from sifter.sources.queue import NEW, POSSIBLE
from sifter.sources.sky import format_position
from sifter.store import candidates
from sifter.store.candidates import Stored
from sifter.store.database import Connection
from sifter.store.knowledge import load_knowledge
from sifter.store.labels import TIER_1, TIER_2, by_source, standing_labels
from sifter.store.reports import write_sheet
from sifter.store.sources import Grouping, Listed, source_id

PLOTS = "plots"


class Target(NamedTuple):
    """A row of the sheet. Unknown values are None."""

    source_id: str
    labels: str | None
    status: str
    position: str | None
    ra_deg: float | None
    dec_deg: float | None
    period_s: float | None  # The period at which it was folded.
    period_frame: str | None
    period_derivative: float | None
    epoch_mjd: float | None  # The start of the observation.
    fundamental_period_s: float | None
    dm: float | None
    snr: float | None
    catalogue_match: str | None
    plot: str  # The path is relative to the sheet's folder.
    prepfold: str | None
    path: str
    pulsarx: str | None  # A PSRFITS archive has this line of a candidate list in place of a prepfold command.


def write_followup(connection: Connection, folder: Path, grouping: Grouping, top: int, sheet: Path) -> None:
    """Write the sheet, and a plot of each target in a folder beside it."""
    from sifter.review.figure import save_png

    pointings = PointingIndex(load_knowledge(folder).pointings)
    targets: list[Target] = []
    for candidate, listed, labels in _choose(connection, folder, grouping, top):
        targets.append(_describe(len(targets) + 1, candidate, listed, labels, pointings))
        save_png(compile_dossier(connection, candidate, listed, pointings), sheet.parent / targets[-1].plot)
    write_sheet(sheet, Target._fields, targets)


def _choose(
    connection: Connection, folder: Path, grouping: Grouping, top: int
) -> Iterator[tuple[Stored, Listed | None, set[str]]]:
    """Whatever anyone has put in tier 1, then tier 2, rescued rejects too; then the `top` that no one has labelled."""
    labels = {
        name: set(given.values()) for name, given in by_source(standing_labels(connection, folder, grouping)).items()
    }
    sources = {listed.id: listed for listed in grouping.sources}
    labelled = [name for name in sources | labels if name in labels]
    chosen = dict.fromkeys(name for tier in (TIER_1, TIER_2) for name in labelled if tier in labels[name])
    unseen = [
        name for name, listed in sources.items() if name not in labels and listed.source.status in (NEW, POSSIBLE)
    ]
    for name in (*chosen, *unseen[:top]):
        candidate = candidates.find(connection, sources[name].best.id if name in sources else name)
        if candidate:
            yield candidate, sources.get(name), labels.get(name, set())


def _describe(row: int, candidate: Stored, listed: Listed | None, labels: set[str], pointings: PointingIndex) -> Target:
    name = listed.id if listed else source_id(candidate.id)
    position = true_position(candidate, pointings)
    ra_deg, dec_deg = position or (None, None)
    # A barycentric period is only as good as the position that it was worked out for.
    is_sound = listed.source.barycentric if listed else position is not None and candidate.period_bary_s is not None
    topocentric = candidate.period_topo_s is not None and not is_sound
    period_s = candidate.period_topo_s if topocentric else candidate.period_s
    matches = listed.source.matches if listed else []
    is_archive = period_s is not None and is_psrfits(candidate.path)
    return Target(
        source_id=name,
        labels=" ".join(sorted(labels)) or None,
        status=listed.source.status if listed else candidate.verdict,
        position=format_position(*position) if position else None,
        ra_deg=ra_deg,
        dec_deg=dec_deg,
        period_s=period_s,
        period_frame=None if period_s is None else "topocentric" if topocentric else "barycentric",
        period_derivative=candidate.period_derivative,
        epoch_mjd=candidate.mjd,
        fundamental_period_s=listed.source.fundamental_s if listed else period_s,
        dm=candidate.dm,
        snr=candidate.snr,
        catalogue_match=matches[0].name if matches else None,
        plot=f"{PLOTS}/{name}.png",
        prepfold=None if period_s is None or is_archive else _prepfold_command(candidate, name, period_s, topocentric),
        path=printable(candidate.path),
        pulsarx=_pulsarx_line(row, candidate) if is_archive else None,
    )


def _prepfold_command(candidate: Stored, name: str, period_s: float, topocentric: bool) -> str:
    """The command is to be run in the folder of the raw data."""
    words = ["prepfold", *(["-topo"] if topocentric else []), "-p", f"{period_s:.12g}"]
    for option, value in (("-pd", candidate.period_derivative), ("-dm", candidate.dm and max(candidate.dm, 0))):
        words += [option, f"{value:.6g}"] if value else []
    return f"{shlex.join([*words, '-o', name])} {shell_name(os.path.basename(candidate.observation) or 'DATA')}"


def _pulsarx_line(row: int, candidate: Stored) -> str:
    """PulsarX folds at a topocentric frequency, whose epoch is by default the middle of the data."""
    _, frequency_hz, derivative = middle_spin(candidate)
    derivative = 0.0 if math.isnan(derivative) else derivative
    return pulsarx.format_candidate(row, max(candidate.dm or 0.0, 0.0), frequency_hz, derivative, candidate.snr or 0.0)
