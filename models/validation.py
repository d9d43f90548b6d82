"""Grouped cross-validation: each label is judged by a model that never saw its group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sifter.base.arrays import Bools, Ints, Records
from sifter.base.progress import OnProgress, ignore
from sifter.models.datasets import Dataset
from sifter.models.splits import deal_folds
from sifter.models.training import Trainer
from sifter.pipeline import stages
from sifter.scoring.bundle import Bundle


@dataclass(frozen=True)
class CrossValidation:
    dataset: Dataset
    parts: Sequence[tuple[Ints, Bundle]]  # Rows of the dataset, with the model that was fitted without their groups.

    @property
    def rows(self) -> Ints:
        """The rows that are judged, in the order of their outcomes."""
        return np.concatenate([np.zeros(0, np.int64), *(rows for rows, _ in self.parts)])

    def judge(self, **thresholds: float) -> Records:
        """The out-of-fold outcomes, with these fields of each model's `MergeSettings` changed."""
        return self._judge([with_thresholds(bundle, **thresholds) for _, bundle in self.parts])

    def judge_by(self, bundle: Bundle) -> Records:
        """One model's outcomes for the same candidates, each in the same company."""
        return self._judge([bundle] * len(self.parts))

    def _judge(self, bundles: Sequence[Bundle]) -> Records:
        pairs = zip(bundles, self.parts, strict=True)
        return np.concatenate([stages.judge(bundle, self.dataset.take(rows).records) for bundle, (rows, _) in pairs])


def with_thresholds(bundle: Bundle, **thresholds: float) -> Bundle:
    return replace(bundle, merging=replace(bundle.merging, **thresholds))


def is_new_to(bundle: Bundle | None, dataset: Dataset, groups: Ints) -> Bools:
    """The real candidates of those groups from which the bundle has learnt nothing."""
    learnt_groups = groups[bundle.has_learnt(dataset.about["id"])] if bundle else groups[:0]
    return ~dataset.is_injected & ~np.isin(groups, learnt_groups)


def cross_validate(
    trainer: Trainer, dataset: Dataset, wanted: Bools, splits: int, on_progress: OnProgress = ignore
) -> CrossValidation:
    """Fit a model without each part in turn, to judge the part's `wanted` rows.

    A part is not judged if the other labels are none, or too few to train on.
    """

    def show(part: int, task: str, done: int, total: int) -> None:
        on_progress(f"Split {part + 1} of {splits}: {task}", done, total)

    part_of_row, parts = deal_folds(dataset, splits, trainer.recipe.seed), []
    for part in np.unique(part_of_row[wanted]):
        others = dataset.take(part_of_row != part)
        if len(others.records) and trainer.can_fit(others):
            parts.append((np.flatnonzero(wanted & (part_of_row == part)), trainer.fit(others, partial(show, part))))
    return CrossValidation(dataset, parts)
