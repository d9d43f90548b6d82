"""The follow-up sheet: what an observer needs in order to see a source again."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sifter.base.atomic import write_lines
from sifter.base.text import printable
from sifter.formats import pulsarx
from sifter.formats.files import is_psrfits
from sifter.review.discovery import Discovery, describe_discovery
from sifter.review.discovery_facts import describe_neighbour
from sifter.review.dossier import compile_dossier
from sifter.review.leftovers import PLOTS, remove_leftovers
from sifter.review.selection import Selection
from sifter.review.spin import middle_spin
from sifter.review.surroundings import load_surroundings
from sifter.sources.identity import source_id
from sifter.sources.queue import NEW, POSSIBLE
from sifter.sources.sky import format_position
from sifter.sources.timing import Spin
from sifter.store import candidates
from sifter.store.candidates import Stored
from sifter.store.database import Connection
from sifter.store.labels import Label, tiered_folds
from sifter.store.notes import Note, notes_by_source
from sifter.store.reports import SourceRow, source_rows
from sifter.store.sheets import write_sheet
from sifter.store.sources import Listed

_FOLLOWUP_CSV, _PERIODS_CSV, _PARS = "followup.csv", "periods.csv", "par"
_STEM = r"S[0-9a-f]{12,}(-[0-9a-f]{12})?"
_OUR_FILES = {PLOTS: rf"{_STEM}(\.periods)?\.png", _PARS: rf"{_STEM}\.par"}


class Target(NamedTuple):
    """A row of the sheet, which is of one fold. Unknown values are None. Errors are one standard deviation."""

    source_id: str
    labels: str | None
    status: str
    position: str | None  # The source's, from all its folds.
    ra_deg: float | None
    dec_deg: float | None
    period_s: float | None  # The fold's own.
    period_frame: str | None
    period_derivative: float | None
    epoch_mjd: float | None  # The start of the observation.
    fundamental_period_s: float | None
    dm: float | None
    snr: float | None
    catalogue_match: str | None
    plot: str | None  # This path, `par` and `period_plot` are relative to the sheet's folder.
    prepfold: str | None
    path: str
    pulsarx: str | None  # A PSRFITS archive has this line of a candidate list in place of a prepfold command.
    id: str
    period_error_s: float | None
    dm_error: float | None
    acceleration_m_s2: float | None
    acceleration_error_m_s2: float | None
    source_dm: float | None  # The mean over the source's independent detections.
    source_dm_error: float | None
    binary: int | None
    position_error_deg: float | None  # The root-mean-square distance from the true position.
    east_error_deg: float | None
    north_error_deg: float | None
    gl_deg: float | None
    gb_deg: float | None
    distance_pc: float | None
    galaxy_dm: float | None
    nearest_pulsars: str | None
    par: str | None
    period_plot: str | None
    prepfold_note: str | None
    notes: str | None
    verdict: str | None  # The fold's.
    first_seen_mjd: float | None = None  # From here on, the columns are those of `sources.csv`.
    last_seen_mjd: float | None = None
    detections: int | None = None
    nights: str | None = None
    beams: str | None = None
    confirmed: int | None = None
    evidence: str | None = None
    earlier_ids: str | None = None


def write_followup(connection: Connection, selection: Selection, top: int, out: Path) -> Iterator[Path]:
    """Yields the sheet and the table of periods. Each target's plots and `.par` file go in folders beside them."""
    from sifter.review.figure import draw_candidate, draw_periods, save_png

    surroundings = load_surroundings(selection.folder)
    notes = notes_by_source(connection, selection.folder, selection.grouping)
    sources = {row.source_id: row for row in source_rows(connection, selection.folder, selection.grouping)}
    targets: list[Target] = []
    spins: dict[str, list[Spin]] = {}
    members = selection.grouping.by_member()
    for row, (identity, labels) in enumerate(_choose(selection, sources, top).items(), 1):
        candidate = candidates.find(connection, identity)
        if not candidate:
            targets.append(_describe_missing(labels))
            continue
        listed, _ = members.get(candidate.number, (None, None))
        found = describe_discovery(connection, surroundings, candidate, listed)
        target = _describe(row, found, listed, labels, notes.get(listed.id if listed else candidate.id, []))
        if listed:
            target = target._replace(**{name: getattr(sources[listed.id], name) for name in Target._field_defaults})
        if target.plot:
            dossier = compile_dossier(connection, candidate, listed, surroundings.pointings)
            save_png(draw_candidate(dossier), out / target.plot)
        if target.period_plot:
            save_png(draw_periods(found.name, found.spins), out / target.period_plot)
        if target.par and found.par:
            write_lines(out / target.par, [found.par])
        targets.append(target)
        spins.setdefault(found.name, found.spins)
    write_sheet(out / _FOLLOWUP_CSV, Target._fields, targets)
    yield out / _FOLLOWUP_CSV
    rows = ((name, *spin) for name, of_source in spins.items() for spin in of_source)
    write_sheet(out / _PERIODS_CSV, ("source_id", *Spin._fields), rows)
    yield out / _PERIODS_CSV
    remove_leftovers(out, _OUR_FILES, {path for it in targets for path in (it.plot, it.period_plot, it.par) if path})


def _choose(selection: Selection, sources: dict[str, SourceRow], top: int) -> dict[str, list[Label]]:
    """Each fold that anyone has put in tier 1, then tier 2; then the best of the `top` unlabelled sources.

    `sources` is in the order of review, by id. Returns the labels on each fold, by the fold's id.
    """
    held = selection.source_ids
    unlabelled = (
        row.id for name, row in sources.items() if name in held and not row.labels and row.status in (NEW, POSSIBLE)
    )
    return tiered_folds(selection.labels) | {identity: [] for identity in islice(unlabelled, min(top, len(sources)))}


def _describe_missing(labels: list[Label]) -> Target:
    """A fold keeps its row though the store has lost it, as when the store is made again without its file."""
    identity, path = labels[0].id, printable(labels[0].path)
    row: dict[str, Any] = dict.fromkeys(Target._fields)
    row |= {"source_id": source_id(identity), "labels": _names(labels), "status": "missing", "id": identity}
    return Target(**row)._replace(path=path, prepfold_note="The store does not hold this fold: sift its file again.")


def _names(labels: list[Label]) -> str | None:
    return " ".join(sorted({label.label for label in labels})) or None


def _describe(row: int, found: Discovery, listed: Listed | None, labels: list[Label], notes: list[Note]) -> Target:
    candidate, position, period, dm = found.candidate, found.position, found.period, found.dm
    stem = found.name if not listed or listed.best.id == candidate.id else f"{found.name}-{candidate.id[:12]}"
    matches = listed.source.matches if listed else []
    gl_deg, gb_deg = found.galactic or (None, None)
    distance_pc, galaxy_dm = found.dispersion or (None, None)
    return Target(
        source_id=found.name,
        labels=_names(labels),
        status=listed.source.status if listed else candidate.verdict,
        position=format_position(position.ra_deg, position.dec_deg) if position else None,
        ra_deg=position.ra_deg if position else None,
        dec_deg=position.dec_deg if position else None,
        period_s=period.value if period else None,
        period_frame=None if not period else "barycentric" if found.is_barycentric else "topocentric",
        period_derivative=candidate.period_derivative,
        epoch_mjd=candidate.mjd,
        fundamental_period_s=period.value / found.ratio if period else None,
        dm=candidate.dm,
        snr=candidate.snr,
        catalogue_match=matches[0].name if matches else None,
        plot=f"{PLOTS}/{stem}.png",
        prepfold=found.refold.command,
        path=printable(candidate.path),
        pulsarx=_pulsarx_line(row, candidate) if period and is_psrfits(candidate.path) else None,
        id=candidate.id,
        period_error_s=candidate.period_error_s,
        dm_error=candidate.dm_error,
        acceleration_m_s2=candidate.acceleration_m_s2,
        acceleration_error_m_s2=candidate.acceleration_error_m_s2,
        source_dm=dm.value if dm else None,
        source_dm_error=dm.error if dm else None,
        binary=int(found.binary),
        position_error_deg=position.error_deg if position else None,
        east_error_deg=position.east_error_deg if position else None,
        north_error_deg=position.north_error_deg if position else None,
        gl_deg=gl_deg,
        gb_deg=gb_deg,
        distance_pc=distance_pc,
        galaxy_dm=galaxy_dm,
        nearest_pulsars="; ".join(map(describe_neighbour, found.neighbours)) or None,
        par=f"{_PARS}/{stem}.par" if found.par else None,
        period_plot=f"{PLOTS}/{stem}.periods.png" if found.has_period_plot else None,
        prepfold_note=found.refold.note or None,
        notes="; ".join(f"{note.reviewer}: {note.text}" for note in notes) or None,
        verdict=candidate.verdict,
    )


def _pulsarx_line(row: int, candidate: Stored) -> str:
    """PulsarX folds at a topocentric frequency, whose epoch is by default the middle of the data."""
    _, frequency_hz, derivative = middle_spin(candidate)
    derivative = 0.0 if math.isnan(derivative) else derivative
    return pulsarx.format_candidate(row, max(candidate.dm or 0.0, 0.0), frequency_hz, derivative, candidate.snr or 0.0)
