"""An evaluation as one HTML file: its tables, its curves and a gallery of the mistakes."""

import base64
import io
from html import escape
from pathlib import PurePath

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from sifter.base.arrays import Ints
from sifter.models.evaluation import BRANCHES, Evaluation
from sifter.models.summaries import TextTable, remarks, tables
from sifter.reduction.planes import IMAGE_UNIT, IMAGE_ZERO
from sifter.reduction.record import LYON_FEATURES
from sifter.scoring.verdicts import ACCEPT

_SHOWN = 24  # So many mistakes of each kind are drawn.
_STYLE = """
body { font: 15px system-ui, sans-serif; max-width: 76em; margin: 2em auto; padding: 0 1em; color: #222 }
table { border-collapse: collapse; margin: 1.2em 0 }
td, th { padding: .2em 1.4em .2em 0; text-align: left; border-bottom: 1px solid #ddd }
figure { display: inline-block; vertical-align: top; width: 18em; margin: .4em; font-size: 13px }
figcaption { overflow-wrap: anywhere }
img { max-width: 100% }
"""


def render_report(evaluation: Evaluation) -> str:
    is_pulsar, outcomes = evaluation.dataset.about["is_pulsar"], evaluation.outcomes
    order = np.argsort(outcomes["score"], kind="stable")
    wrong = order[(is_pulsar != (outcomes["verdict"] == ACCEPT))[order]]
    parts = [
        f"<!doctype html><meta charset=utf-8><title>Model {evaluation.model}</title><style>{_STYLE}</style>",
        f"<h1>Evaluation</h1><p>{'<br>'.join(map(escape, remarks(evaluation)))}</p>",
        _image(_draw_curves(evaluation), "Precision against recall, and the scores of each class"),
        *map(_table, tables(evaluation)),
    ]
    for title, rows in (("Missed pulsars", wrong[is_pulsar[wrong]]), ("False alarms", wrong[~is_pulsar[wrong]][::-1])):
        parts.append(f"<h2>{title}: {len(rows):,}{f', the worst {_SHOWN}' * (len(rows) > _SHOWN)}</h2>")
        parts.append(_gallery(evaluation, rows[:_SHOWN]))
    return "\n".join(parts)


def _table(table: TextTable) -> str:
    rows = [("th", table.heading), *(("td", row) for row in table.rows)]
    cells = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) for tag, row in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def _image(figure: Figure, description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'


def _draw_curves(evaluation: Evaluation) -> Figure:
    is_pulsar, outcomes = evaluation.dataset.about["is_pulsar"], evaluation.outcomes
    figure = Figure((12, 3.6), layout="constrained")
    curves, scores, *rest = figure.subplots(1, 2 + bool(evaluation.sensitivity))
    for name in evaluation.branches if is_pulsar.any() else ():
        precision, recall, _ = precision_recall_curve(is_pulsar, outcomes[BRANCHES[name]])
        curves.step(recall, precision, where="post", label=name)
    curves.set(xlabel="recall", ylabel="precision")
    for name, rows in (("non-pulsars", ~is_pulsar), ("pulsars", is_pulsar)):
        scores.hist(outcomes["score"][rows], np.linspace(0, 1, 41), histtype="step", label=name)
    scores.set(xlabel="score", ylabel="candidates", yscale="symlog")
    for axes in rest:
        _draw_sensitivity(evaluation, axes)
    for axes in figure.axes:
        if axes.has_data():
            axes.legend(frameon=False)
    return figure


def _draw_sensitivity(evaluation: Evaluation, axes: Axes) -> None:
    for kind, curve in evaluation.sensitivity.items():
        names = [name for name in curve if " to " in name]
        found, low, high = np.array([curve[name] for name in names]).T
        axes.plot(names, found, marker="o", label=kind)
        axes.fill_between(names, low, high, alpha=0.2)
    axes.set(xlabel="injected S/N", ylabel="share accepted", ylim=(0, 1.02))
    axes.tick_params("x", labelrotation=45)


def _gallery(evaluation: Evaluation, rows: Ints) -> str:
    dataset = evaluation.dataset
    mistakes = list(zip(dataset.about["name"][rows], dataset.records[rows], evaluation.outcomes[rows], strict=True))
    if dataset.is_table:
        cells = [[PurePath(n).name, f"{o['score']:.3f}", *(f"{v:.4g}" for v in r["features"])] for n, r, o in mistakes]
        return _table(TextTable(["row", "score", *LYON_FEATURES], cells))
    figures = []
    for name, record, outcome in mistakes:
        figure = Figure((3, 2.1))
        (profile, dm_curve), planes = figure.subplots(2, 2, height_ratios=(1, 2.5))
        figure.subplots_adjust(0.01, 0.01, 0.99, 0.99, 0.04, 0.04)
        profile.plot(record["profile"], "k", linewidth=1)
        dm_curve.plot(record["dm_curve"], linewidth=1)
        for axes, plane in zip(planes, record["planes"], strict=True):
            levels = {"vmin": IMAGE_ZERO - 2 * IMAGE_UNIT, "vmax": IMAGE_ZERO + 4 * IMAGE_UNIT}
            axes.imshow(plane, "gray_r", origin="lower", aspect="auto", **levels)
        for axes in figure.axes:
            axes.set(xticks=[], yticks=[], xmargin=0)
        caption = (
            f"{outcome['verdict']} {outcome['score']:.3f} (CNN {outcome['cnn_score']:.2f}, clustering "
            f"{outcome['cluster_score']:.2f}); {1e3 * record['period_s']:.4g} ms, DM {record['dm']:.1f}, "
            f"S/N {record['snr']:.1f}<br>{escape(PurePath(name).name)}"
        )
        picture = _image(figure, "Profile over time against phase; DM curve over frequency against phase")
        figures.append(f"<figure>{picture}<figcaption>{caption}</figcaption></figure>")
    return "\n".join(figures)
