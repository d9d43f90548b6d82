"""Write the morning's report: one page, with its plots inside it, that can be mailed or put on any web server."""

import base64
import math
import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import jinja2

from sifter.base.atomic import write_lines
from sifter.base.progress import OnProgress, ignore
from sifter.base.text import plain
from sifter.producers.shadows import SHADOW_SNR
from sifter.review.discovery import Discovery, describe_discovery
from sifter.review.discovery_facts import discovery_facts
from sifter.review.dossier import compile_dossier
from sifter.review.facts import Facts
from sifter.review.figure import draw_candidate, draw_periods, to_png
from sifter.review.morning import Morning, Seen, sum_up
from sifter.review.selection import select
from sifter.review.surroundings import load_surroundings
from sifter.sources.coverage import Span, join_stretches
from sifter.store.database import Connection, connect
from sifter.store.sources import snapshot

_MJD_ZERO = datetime(1858, 11, 17)
_MOST_ROWS = 50  # A table has at most so many rows, and says how many it leaves out.
_TICK_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360)
_MOST_TICKS = 9
_TRACK_PIXELS = 300  # Stretches of data are drawn as one if they are closer than a pixel of a track so wide.


class _Card(NamedTuple):
    """A source that is shown in full."""

    seen: Seen
    found: Discovery
    facts: Facts
    plots: list[str]  # Each is a PNG file in base64.


def write_report(
    folder: Path, night: str, out: Path | None, top: int, on_progress: OnProgress = ignore
) -> tuple[Path, Morning]:
    """`top` confirmations, and as many new sources, are shown in full. By default it goes to the folder's `reports`."""
    with connect(folder) as connection, snapshot(connection):
        selection = select(connection, folder, night)
        assert selection.night
        morning = sum_up(connection, selection, selection.night)
        shown = [*morning.confirmed[:top], *morning.new[:top]]
        cards = {}
        for seen in shown:
            cards[seen.listed.id] = _make_card(connection, folder, seen)
            on_progress("Drawing", len(cards), len(shown))
    page = _template().render(
        morning=morning,
        cards=cards,
        folder=folder.resolve().name,
        has_catalogue=bool(selection.grouping.catalogues),
        learnt=selection.grouping.learnt,
        ticks=_ticks(morning.span),
        shadow_snr=SHADOW_SNR,
        most_rows=_MOST_ROWS,
    )
    return write_lines(out or folder / "reports" / f"{morning.date}.html", [page]), morning


def _make_card(connection: Connection, folder: Path, seen: Seen) -> _Card:
    surroundings = load_surroundings(folder)
    found = describe_discovery(connection, surroundings, seen.best, seen.listed)
    figures = [draw_candidate(compile_dossier(connection, seen.best, seen.listed, surroundings.pointings))]
    if found.has_period_plot:
        figures.append(draw_periods(found.name, found.spins))
    return _Card(seen, found, discovery_facts(found), [base64.b64encode(to_png(it)).decode() for it in figures])


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sifter.review"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"plain": plain, "basename": os.path.basename, "clock": _clock, "number": _number}
    environment.globals |= {"share_of": _share_of, "bars": _bars}
    return environment.get_template("report.html")


def _number(value: float | None, form: str = ",", scale: float = 1) -> str:
    return "" if value is None else format(value * scale, form)


def _clock(mjd: float, form: str = "%H:%M") -> str:
    return format(_MJD_ZERO + timedelta(seconds=round(min(mjd, 1e6) * 86400)), form)


def _share_of(span: Span, mjd: float) -> float:
    """How far through the span a moment is, in per cent."""
    return round(100 * (mjd - span.start_mjd) / max(span.end_mjd - span.start_mjd, 1e-9), 2)


def _bars(night: Span, stretches: Sequence[Span]) -> list[tuple[float, float]]:
    """Each bar's left edge and width, in per cent of the night."""
    joined = join_stretches(stretches, (night.end_mjd - night.start_mjd) / _TRACK_PIXELS)
    edges = [(_share_of(night, start), _share_of(night, end)) for start, end in joined]
    return [(left, round(right - left, 2)) for left, right in edges]


def _ticks(span: Span) -> Sequence[float]:
    """The MJDs of some round times within the span."""
    minutes = next((step for step in _TICK_MINUTES if span.hours * 60 / step <= _MOST_TICKS), _TICK_MINUTES[-1])
    first = math.ceil(span.start_mjd * 1440 / minutes)
    ticks = ((first + number) * minutes / 1440 for number in range(_MOST_TICKS + 1))
    return [mjd for mjd in ticks if mjd <= span.end_mjd]
