"""Measure a bundle on labelled candidates."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Bools, Floats, Ints, Records
from sifter.base.errors import SifterError
from sifter.models.datasets import Dataset
from sifter.models.metrics import Estimate, Metrics, measure, proportion
from sifter.pipeline import stages
from sifter.producers.simulator.draws import log_uniform
from sifter.producers.simulator.injection import MILLISECOND_BELOW_S
from sifter.scoring.bundle import Bundle
from sifter.scoring.verdicts import ACCEPT, REJECT, REVIEW

BRANCHES = {"merged": "score", "cnn": "cnn_score", "clustering": "cluster_score"}
INJECTED_SNR_EDGES = (5, 6, 7, 8, 9, 10, 12, 15, 20, 30, 50)
_PERIOD_EDGES_MS = (0, 30, 300, 3000, math.inf)
_SNR_EDGES = (0, 7, 10, 20, math.inf)


@dataclass(frozen=True)
class Evaluation:
    model: str
    accept_score: float
    dataset: Dataset  # What was judged, in the order of `outcomes`, injections apart.
    outcomes: Records
    learnt: int  # Candidates left out because the model was fitted to them.
    budget: int
    branches: dict[str, Metrics]
    reviewed: dict[str, int]  # How many of each class got the verdict `review`.
    slices: dict[str, dict[str, Metrics]]  # The merged verdict's metrics, by telescope, period and S/N.
    sensitivity: dict[str, dict[str, Estimate]]  # The share of injections accepted, by kind of pulsar and S/N.

    def as_json(self) -> dict[str, Any]:
        wrong = self.dataset.about["is_pulsar"] != (self.outcomes["verdict"] == ACCEPT)
        mistakes = {
            name: {"verdict": str(outcome["verdict"]), "score": float(outcome["score"])}
            for name, outcome in zip(self.dataset.about["name"][wrong], self.outcomes[wrong], strict=True)
        }
        plain: dict[str, Any] = _plain(
            {
                "model": self.model,
                "accept_score": self.accept_score,
                "left_out_as_learnt": self.learnt,
                "unusable": dict(self.dataset.faults),
                "review_budget": self.budget,
                "branches": self.branches,
                "sent_to_review": self.reviewed,
                "slices": self.slices,
                "sensitivity": self.sensitivity,
                "mistakes": mistakes,
            }
        )
        return plain


def draw_test_snr(rng: Generator) -> float:
    return log_uniform(rng, INJECTED_SNR_EDGES[0], INJECTED_SNR_EDGES[-1])


def steps_from_label(outcomes: Records, is_pulsar: Bools) -> Ints:
    """How wrong each verdict is: 0 if it agrees with the label, 1 if it is a review, and 2 if it is the opposite."""
    verdict = outcomes["verdict"]
    return np.select([verdict == np.where(is_pulsar, ACCEPT, REJECT), verdict == REVIEW], [0, 1], 2)


def in_survey_order(dataset: Dataset) -> Dataset:
    """The candidates mixed, as in a survey, however they were listed."""
    return dataset.take(np.argsort(dataset.about["id"], kind="stable"))


def evaluate(bundle: Bundle, dataset: Dataset, budget: int | None = None) -> Evaluation:
    """`budget` is twice the number of pulsars unless given."""
    if dataset.is_table:
        bundle.check_table("the data", dataset.records["features"])
    dataset = in_survey_order(dataset)
    learnt = bundle.has_learnt(dataset.about["id"])
    if learnt.all():
        raise SifterError(f"model {bundle.identity} was trained on all these candidates: evaluate it on others")
    real, injected = (dataset.take(~learnt & (dataset.is_injected == kind)) for kind in (False, True))
    outcomes, is_pulsar = stages.judge(bundle, real.records), real.about["is_pulsar"]
    accepted, budget = outcomes["verdict"] == ACCEPT, budget or 2 * int(is_pulsar.sum())

    def passed(branch: str) -> Bools:
        """The branches' scores are on the merged score's footing, so its threshold serves for them too."""
        rows: Bools = accepted if branch == "merged" else outcomes[BRANCHES[branch]] >= bundle.merging.accept_score
        return rows

    def of_slice(rows: Bools) -> Metrics:
        return measure(is_pulsar[rows], outcomes["score"][rows], accepted[rows], round(budget * rows.mean()))

    telescopes = np.array([name.upper() or "UNKNOWN" for name in real.about["telescope"]])
    slices = {
        "telescope": ((str(name), telescopes == name) for name in np.unique(telescopes)),
        "period (ms)": _ranges(1e3 * real.records["period_s"], _PERIOD_EDGES_MS),
        "S/N": _ranges(real.records["snr"], _SNR_EDGES),
    }
    reviewed = outcomes["verdict"] == REVIEW
    return Evaluation(
        model=bundle.identity,
        accept_score=bundle.merging.accept_score,
        dataset=real,
        outcomes=outcomes,
        learnt=int((learnt & ~dataset.is_injected).sum()),
        budget=budget,
        branches={
            name: measure(is_pulsar, outcomes[field], passed(name), budget)
            for name, field in BRANCHES.items()
            if bundle.cnn or name != "cnn"
        },
        reviewed={"pulsars": int((reviewed & is_pulsar).sum()), "nonpulsars": int((reviewed & ~is_pulsar).sum())},
        slices={} if real.is_table else {by: {k: of_slice(r) for k, r in parts} for by, parts in slices.items()},
        sensitivity=_sensitivity(bundle, injected),
    )


def _sensitivity(bundle: Bundle, injected: Dataset) -> dict[str, dict[str, Estimate]]:
    if not len(injected.records):
        return {}
    found, snr = stages.judge(bundle, injected.records)["verdict"] == ACCEPT, injected.about["injected_snr"]
    fast = injected.records["period_s"] < MILLISECOND_BELOW_S
    ranges = [*_ranges(snr, INJECTED_SNR_EDGES), *_ranges(snr, (10, math.inf))]
    return {
        kind: {name: proportion(int((found & some & rows).sum()), int((some & rows).sum())) for name, rows in ranges}
        for kind, some in (("millisecond", fast), ("slow", ~fast))
    }


def _ranges(values: Floats, edges: Sequence[float]) -> Iterator[tuple[str, Bools]]:
    """The ranges that hold a value, by name."""
    for low, high in pairwise(edges):
        rows = (values >= low) & (values < high)
        if rows.any():
            yield f"{low:g} up" if high == math.inf else f"{low:g} to {high:g}", rows


def _plain(value: Any) -> Any:
    if isinstance(value, Metrics | Estimate):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value
