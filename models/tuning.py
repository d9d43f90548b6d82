"""Train on labels: judge the recipe by cross-validation, fit on all of them, and compare with the old model."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Ints, Records
from sifter.base.errors import SifterError
from sifter.base.progress import OnProgress, ignore
from sifter.models.budget import DEFAULT_THRESHOLDS, check_measurable, fit_thresholds, least_nonpulsars
from sifter.models.comparison import Comparison, compare
from sifter.models.datasets import Dataset
from sifter.models.evaluation import in_survey_order, steps_from_label
from sifter.models.examples import Examples, simulate_examples
from sifter.models.splits import find_groups
from sifter.models.training import Recipe, prepare
from sifter.models.validation import CrossValidation, cross_validate, is_new_to, with_thresholds
from sifter.pipeline import stages
from sifter.scoring.bundle import Bundle

_SIMULATED_TO_CHECK = 2000
_CHECK_SEED = 2**32  # This is beyond the seeds of `sifter train`, so no model has learnt from these folds.


class Judged(NamedTuple):
    """The outcomes of the same candidates under the new model and, where there is one to compare with, the old."""

    is_pulsar: Bools
    groups: Ints
    new: Records
    old: Records | None

    def compare(self) -> Comparison | None:
        return None if self.old is None else compare(self.old, self.new, self.is_pulsar, self.groups)


class Budgeted(NamedTuple):
    """What a review budget does to the new model's outcomes."""

    is_pulsar: Bools
    before: Records  # These are out-of-fold, at the default thresholds,
    after: Records  # and these at the budget's.
    simulated_after: Records | None


@dataclass(frozen=True)
class Tuning:
    bundle: Bundle
    old: Bundle | None  # None if the old model cannot judge these candidates.
    labels: int
    labelled: Judged | None  # The new outcomes are out-of-fold. None if no label could be judged.
    simulated: Judged | None  # None for feature tables.
    corrections: int  # The old model gets so many labels wrong,
    corrections_followed: int  # and the saved one, which has learnt from them, gets so many of those right.
    budget: int | None
    budgeted: Budgeted | None  # None if there is no budget, or it could not be applied,
    budget_fault: str  # for this reason.


def tune(
    dataset: Dataset,
    recipe: Recipe,
    old: Bundle,
    splits: int = 5,
    budget: int | None = None,
    workers: int | None = None,
    on_progress: OnProgress = ignore,
) -> Tuning:
    """A budget's thresholds are tuned on the labels, so with one the models are compared at the default thresholds."""
    dataset = in_survey_order(dataset)
    groups = find_groups(dataset)
    fresh = is_new_to(recipe.base, dataset, groups)
    if budget:
        check_measurable(budget, int((fresh & ~dataset.about["is_pulsar"]).sum()))
    comparable = old if _can_judge(old, dataset) else None
    rival = with_thresholds(comparable, **DEFAULT_THRESHOLDS) if comparable and budget else comparable
    # The workers that simulate are forked, so they must be done before TensorFlow starts.
    check = None if dataset.is_table else simulate_examples(_SIMULATED_TO_CHECK, _CHECK_SEED, workers, on_progress)
    trainer = prepare(dataset, recipe, workers, on_progress)
    bundle = trainer.fit(dataset, on_progress)
    validation = cross_validate(trainer, dataset, fresh, splits, on_progress)

    on_progress("Comparing the models", 0, 0)
    outcomes = validation.judge() if validation.parts else None
    labelled = None if outcomes is None else _pair(validation, outcomes, groups, rival)
    simulated = _judge_simulated(check, bundle, rival) if check else None

    budgeted, fault = None, ""
    if budget:
        is_pulsar = dataset.about["is_pulsar"][validation.rows]
        if outcomes is None or (~is_pulsar).sum() < least_nonpulsars(budget):
            fault = "too few non-pulsars could be held out to measure it, as they are from too few observations"
        else:
            thresholds = fit_thresholds(validation.judge, is_pulsar, budget)
            if thresholds is None:
                fault = "the bright signals that go to review under any thresholds already exceed it"
            else:
                bundle = with_thresholds(bundle, **thresholds)
                bundle = replace(bundle, training=bundle.training | {"review_budget": budget})
                simulated_after = stages.judge(bundle, check.records) if check else None
                budgeted = Budgeted(is_pulsar, outcomes, validation.judge(**thresholds), simulated_after)

    real = dataset.take(~dataset.is_injected).examples
    corrections = _count_corrections(real, comparable, bundle) if comparable else (0, 0)
    return Tuning(bundle, comparable, len(real.records), labelled, simulated, *corrections, budget, budgeted, fault)


def _can_judge(bundle: Bundle, dataset: Dataset) -> bool:
    try:
        bundle.check_kind(dataset.records)
        if dataset.is_table:
            bundle.check_table("the data", dataset.records["features"])
    except SifterError:
        return False
    return True


def _pair(validation: CrossValidation, outcomes: Records, groups: Ints, old: Bundle | None) -> Judged:
    """Both models' outcomes for the groups that are new to both. If there are none, the new model's alone."""
    rows = validation.rows
    is_pulsar, shared = validation.dataset.about["is_pulsar"][rows], is_new_to(old, validation.dataset, groups)[rows]
    if not (old and shared.any()):
        return Judged(is_pulsar, groups[rows], outcomes, None)
    return Judged(is_pulsar[shared], groups[rows][shared], outcomes[shared], validation.judge_by(old)[shared])


def _judge_simulated(examples: Examples, new: Bundle, old: Bundle | None) -> Judged:
    records, is_pulsar = examples
    old_outcomes = stages.judge(old, records) if old else None
    return Judged(is_pulsar, np.arange(len(records)), stages.judge(new, records), old_outcomes)


def _count_corrections(examples: Examples, old: Bundle, new: Bundle) -> tuple[int, int]:
    """How many labels the old model gets wrong, and how many of those the new one gets right."""
    was_wrong, is_wrong = (
        steps_from_label(stages.judge(bundle, examples.records), examples.is_pulsar) > 0 for bundle in (old, new)
    )
    return int(was_wrong.sum()), int((was_wrong & ~is_wrong).sum())
