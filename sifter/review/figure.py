"""Draw a candidate, laid out as prepfold does, and a source's period against time."""

import textwrap
import warnings
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sifter.base.atomic import replacing
from sifter.base.text import plain
from sifter.review.dossier import Dossier
from sifter.review.panels import Curve, Image, Panels
from sifter.sources.timing import Spin

_INK, _FAINT = "#16202c", "#66707d"
_PERIOD_AXIS, _DERIVATIVE_AXIS = "Period offset (ms)", "P-dot offset (s/s)"
_LINE = 118  # So many characters of small text fit beside the profile.


class Plot(Figure):
    """A figure that a notebook shows even if pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        return to_png(self)


def draw_candidate(dossier: Dossier) -> Figure:
    figure = Plot(figsize=(13, 8.5), dpi=100)
    _write_header(figure, dossier)
    if dossier.panels:
        _draw_panels(figure, dossier.panels)
    figure.text(0.5, 0.5, dossier.missing, ha="center", color=_FAINT)
    return figure


def draw_periods(name: str, spins: Sequence[Spin]) -> Figure:
    """The spins are in order of time. Those of a single day are shown in minutes."""
    mjd, period_s, error_s = np.array([spin[:3] for spin in spins]).T
    usual_s = float(np.median(period_s))
    scale, unit = (1440, "Minutes") if mjd[-1] - mjd[0] < 1 else (1, "Days")
    figure = Figure(figsize=(7, 3.5), dpi=100, layout="constrained")
    axes = figure.add_subplot(xlabel=f"{unit} after MJD {mjd[0]:.5f}", ylabel=f"µs more than {usual_s * 1e3:.9g} ms")
    axes.errorbar((mjd - mjd[0]) * scale, (period_s - usual_s) * 1e6, error_s * 1e6, fmt="o", color=_INK, markersize=4)
    axes.set_title(f"The period of {name}", loc="left", fontsize=10)
    axes.ticklabel_format(scilimits=(-3, 5), useOffset=False)
    return figure


def to_png(figure: Figure) -> bytes:
    with BytesIO() as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="png")
        return file.getvalue()


def save_png(figure: Figure, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(to_png(figure))


def _write_header(figure: Figure, dossier: Dossier) -> None:
    def write(x: float, y: float, text: str, size: float = 10, colour: str = _INK) -> None:
        figure.text(x, y, text, fontsize=size, color=colour, va="top", parse_math=False)

    write(0.06, 0.985, _shorten(dossier.name, 115), 12)
    for place, (name, text) in enumerate(dossier.facts):
        x, y = 0.40 + 0.26 * (place // 6), 0.95 - 0.02 * (place % 6)
        write(x, y, name, colour=_FAINT)
        write(x + 0.075, y, _shorten(text, 34))
    # No-break spaces keep each name on one line with its value.
    refinement = "   ".join(f"{name}: {text}".replace(" ", "\N{NO-BREAK SPACE}") for name, text in dossier.refinement)
    lines = [*textwrap.wrap(refinement, _LINE), *textwrap.wrap(dossier.why, _LINE)]
    matches = dossier.listed.source.matches if dossier.listed else []
    if matches:
        lines.append(f"{'Known pulsar' if matches[0].firm else 'Possibly'}: {_shorten(plain(matches[0].name), 60)}")
    write(0.40, 0.825, "\n".join(lines), 8.5)


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _draw_panels(figure: Figure, panels: Panels) -> None:
    def axes(left: float, bottom: float, width: float, height: float, x: str = "", y: str = "") -> Axes:
        made = figure.add_axes((left, bottom, width, height), xlabel=x, ylabel=y)
        made.tick_params(direction="in", labelsize=8)
        made.ticklabel_format(scilimits=(-3, 5), useOffset=False)
        for axis in (made.xaxis, made.yaxis):
            axis.get_offset_text().set_fontsize(8)
        return made

    profile = axes(0.06, 0.72, 0.22, 0.21)
    _plot(profile, panels.profile)
    profile.set(xlim=(0, 2), xticks=[], yticks=[])
    if panels.time_phase and panels.growth:
        time = axes(0.06, 0.07, 0.22, 0.65, "Phase", "Time (s)")
        _shade(time, panels.time_phase, "gray_r")
        time.set_xticks([0, 0.5, 1, 1.5])
        growth = axes(0.28, 0.07, 0.07, 0.65, "S/N")
        growth.plot(panels.growth.values, np.linspace(0, 1, len(panels.growth.values)), color=_INK, linewidth=1)
        growth.set(ylim=(0, 1), yticks=[])
    if panels.freq_phase:
        _shade(axes(0.43, 0.30, 0.24, 0.42, "Phase", "Frequency (MHz)"), panels.freq_phase, "gray_r")
    if panels.dm_curve:
        _plot(axes(0.43, 0.07, 0.24, 0.16, "DM (pc/cm³)", "S/N"), panels.dm_curve)
    if panels.derivative_curve and panels.period_curve and panels.search:
        _plot(axes(0.75, 0.60, 0.22, 0.12, _DERIVATIVE_AXIS, "S/N"), panels.derivative_curve)
        _plot(axes(0.75, 0.41, 0.22, 0.12, _PERIOD_AXIS, "S/N"), panels.period_curve)
        _shade(axes(0.75, 0.07, 0.22, 0.26, _PERIOD_AXIS, _DERIVATIVE_AXIS), panels.search, "magma")


def _plot(axes: Axes, curve: Curve) -> None:
    axes.plot(np.linspace(curve.low, curve.high, len(curve.values)), curve.values, color=_INK, linewidth=1)
    axes.margins(x=0)


def _shade(axes: Axes, image: Image, colours: str) -> None:
    extent = (*image.x, *image.y)
    axes.imshow(
        image.shades, colours, vmin=0, vmax=255, aspect="auto", origin="lower", extent=extent, interpolation="none"
    )
