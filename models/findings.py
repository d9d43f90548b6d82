"""What training on labels found, in words. The last sentence says whether to switch."""

from collections.abc import Iterator

import numpy as np

from sifter.base.arrays import Bools, Records
from sifter.models.budget import PER
from sifter.models.comparison import Advice, Comparison, advise
from sifter.models.metrics import measure, proportion
from sifter.models.summaries import TextTable, side_by_side, spell
from sifter.models.tuning import Budgeted, Judged, Tuning
from sifter.scoring.verdicts import ACCEPT, REJECT, REVIEW

_KEEP, _UNSURE = "Keep the old model", "Too few labels to tell whether to switch"


def describe(tuning: Tuning) -> Iterator[str]:
    """The paragraphs that `sifter train` prints."""
    labelled, simulated = (judged.compare() if judged else None for judged in (tuning.labelled, tuning.simulated))
    learnt = f"It has learnt from all {tuning.labels:,} labels."
    if tuning.corrections:
        learnt += (
            f" Of the {tuning.corrections:,} that the old model gets wrong, it follows "
            f"{tuning.corrections_followed:,}. That is no test, since it has seen them."
        )
    yield learnt
    if tuning.labelled:
        yield _cross_validation(tuning, tuning.labelled)
    if simulated:
        yield (
            f"Of {simulated.candidates:,} simulated folds that neither model has seen, the new one "
            f"{_verdict_changes(simulated)}.\nThe old one accepts or reviews {simulated.old_pulsars:,} of their "
            f"pulsars; the new one {_pulsar_changes(simulated)}."
        )
    if tuning.budgeted:
        yield _budget(tuning, tuning.budgeted)
    elif tuning.budget:
        yield f"The review budget was NOT applied, and the thresholds are the default ones: {tuning.budget_fault}."
    yield _conclusion(tuning, labelled, simulated)


def _cross_validation(tuning: Tuning, judged: Judged) -> str:
    is_pulsar, columns = judged.is_pulsar, {"new": judged.new}
    if tuning.old and judged.old is not None:
        columns[f"old, {tuning.old.identity}"] = judged.old
    looks = 2 * int(is_pulsar.sum())
    table = side_by_side(
        {name: measure(is_pulsar, o["score"], o["verdict"] == ACCEPT, looks) for name, o in columns.items()}, looks
    )
    for kind, rows in (("pulsars", is_pulsar), ("non-pulsars", ~is_pulsar)):
        table.rows.append(
            [f"{kind} to review", *(f"{(o['verdict'][rows] == REVIEW).sum():,}" for o in columns.values())]
        )
    lines = [
        f"Cross-validation on {len(is_pulsar):,} candidates in {len(np.unique(judged.groups)):,} groups, each judged "
        f"by a model that never saw its group{', at the default thresholds' if tuning.budget else ''}.",
        "Found means accepted. The 95% intervals take the candidates as independent.",
    ]
    if len(is_pulsar) < tuning.labels:
        lines.append(
            f"Left out: {tuning.labels - len(is_pulsar):,} candidates whose groups the old model was trained on, "
            "or without which too little was left to train on."
        )
    return "\n".join([*lines, str(table)])


def _budget(tuning: Tuning, budgeted: Budgeted) -> str:
    def passed(outcomes: Records, rows: Bools) -> tuple[int, int]:
        return int((outcomes["verdict"][rows] != REJECT).sum()), int(rows.sum())

    def recall(outcomes: Records, is_pulsar: Bools) -> str:
        found, pulsars = passed(outcomes, is_pulsar)
        return f"{found:,} of {pulsars:,}: {spell(proportion(found, pulsars))}"

    is_pulsar, both = budgeted.is_pulsar, (budgeted.before, budgeted.after)
    rows = [
        [f"looks in {PER:,} non-pulsars", *(spell(proportion(*passed(o, ~is_pulsar), PER), ",.0f") for o in both)],
        ["pulsars not rejected", *(recall(outcomes, is_pulsar) for outcomes in both)],
    ]
    if tuning.simulated and budgeted.simulated_after is not None:
        both = tuning.simulated.new, budgeted.simulated_after
        rows.append(["simulated pulsars not rejected", *(recall(o, tuning.simulated.is_pulsar) for o in both)])
    merging = tuning.bundle.merging
    lines = [
        f"For a budget of {tuning.budget:,} looks in {PER:,}, the model accepts from a score of "
        f"{merging.accept_score:.4g}.",
        "The looks are those that set the threshold, and hold for a survey only if its non-pulsars are like these.",
    ]
    if merging.branch_score > 1:
        rules = "one branch is sure" + (" or for outliers" if merging.outlier_score > 1 else "")
        lines.append(f"There are no reviews when {rules}, since those took over half of the budget.")
    return "\n".join([*lines, str(TextTable(["", "default thresholds", "within the budget"], rows))])


def _verdict_changes(comparison: Comparison) -> str:
    return f"mends {comparison.verdicts.better:,} of the verdicts and breaks {comparison.verdicts.worse:,}"


def _pulsar_changes(comparison: Comparison) -> str:
    return f"loses {comparison.pulsars.worse:,} and gains {comparison.pulsars.better:,}"


def _conclusion(tuning: Tuning, labelled: Comparison | None, simulated: Comparison | None) -> str:
    if not tuning.old:
        return "Use the new model for these candidates: the old one cannot judge their kind."
    advice, pulsars = advise(labelled, simulated), ""
    evidence = "no labels could be held out from both models"
    if labelled:
        evidence = (
            f"the new model {_verdict_changes(labelled)}, doing better in {labelled.verdicts.better_groups:,} "
            f"of {labelled.groups:,} groups and worse in {labelled.verdicts.worse_groups:,}"
        )
        pulsars = f"of the labelled pulsars it {_pulsar_changes(labelled)}"
    lost, broken = (_pulsar_changes(simulated), _verdict_changes(simulated)) if simulated else ("", "")
    return {
        Advice.SWITCH: f"Switch to the new model: {evidence}.",
        Advice.LOSES_SIMULATED_PULSARS: f"{_KEEP}: {evidence}; of the simulated pulsars the new model {lost}.",
        Advice.WORSE_ON_SIMULATED: f"{_KEEP}: {evidence}; on the simulated folds the new model {broken}.",
        Advice.LOSES_PULSARS: f"{_KEEP}: {evidence}; {pulsars}.",
        Advice.WORSE: f"{_KEEP}: {evidence}.",
        Advice.NO_BETTER: f"{_KEEP}: {evidence}, which is no clear gain.",
        Advice.MAY_LOSE_PULSARS: f"{_UNSURE}: {evidence}, but {pulsars}.",
        Advice.TOO_FEW: f"{_UNSURE}: {evidence}.",
    }[advice]
