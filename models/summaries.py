"""An evaluation as tables of text, for the terminal and for the report."""

import math
from typing import NamedTuple

from sifter.models.evaluation import Evaluation
from sifter.models.metrics import Estimate, Metrics


class TextTable(NamedTuple):
    heading: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.heading, *self.rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (self.heading, *self.rows))


def spell(estimate: Estimate, form: str = ".3f") -> str:
    value, low, high = estimate
    return "-" if math.isnan(value) else f"{value:{form}} ({low:{form}}-{high:{form}})"


def side_by_side(columns: dict[str, Metrics], budget: int) -> TextTable:
    def cells(m: Metrics) -> dict[str, str]:
        return {
            "pulsars found": f"{m.found:,} of {m.pulsars:,}",
            "false alarms": f"{m.false_alarms:,} of {m.nonpulsars:,}",
            "precision": spell(m.precision),
            "recall": spell(m.recall),
            "F1": spell(m.f1),
            "average precision": spell(m.average_precision),
            f"recall in the best {budget:,}": spell(m.recall_at_budget),
            "false alarms a million": spell(m.false_alarms_per_million, ",.0f"),
        }

    filled = [cells(metrics) for metrics in columns.values()]
    return TextTable(["", *columns], [[name, *(column[name] for column in filled)] for name in filled[0]])


def remarks(evaluation: Evaluation) -> list[str]:
    reviewed = evaluation.reviewed
    lines = [
        f"Model {evaluation.model} on {len(evaluation.outcomes):,} candidates, with 95% intervals.",
        f"Found means accepted, at a score of {evaluation.accept_score:.3g} or more.",
        "A branch's score is what the merged score would be if the other branch agreed.",
        f"Sent to review: {reviewed['pulsars']:,} pulsars and {reviewed['nonpulsars']:,} non-pulsars.",
    ]
    if evaluation.learnt:
        lines.append(f"Left out: {evaluation.learnt:,} candidates that the model was trained on.")
    return lines


def tables(evaluation: Evaluation) -> list[TextTable]:
    made = [side_by_side(evaluation.branches, evaluation.budget)]
    for by, slices in evaluation.slices.items():
        rows = [[name, *_slice_cells(metrics)] for name, metrics in slices.items()]
        made.append(TextTable([by, "found", "false alarms", "recall", "average precision"], rows))
    curves = evaluation.sensitivity
    if curves:
        rows = [[snr, *(spell(curve[snr]) for curve in curves.values())] for snr in next(iter(curves.values()))]
        made.append(TextTable(["injected S/N", *(f"{kind} found" for kind in curves)], rows))
    return made


def _slice_cells(m: Metrics) -> list[str]:
    counts = f"{m.found} of {m.pulsars}", f"{m.false_alarms} of {m.nonpulsars}"
    return [*counts, spell(m.recall), spell(m.average_precision)]
