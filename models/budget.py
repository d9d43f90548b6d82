"""Set a bundle's thresholds from a review budget.

A look is a non-pulsar that is accepted or sent to review. A budget is the looks allowed in 100,000 non-pulsars.
"""

import math
from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from sifter.base.arrays import Bools, Records
from sifter.base.errors import SifterError
from sifter.scoring.verdicts import REJECT, MergeSettings

PER = 100_000
_LEAST_LOOKS = 10  # A rate that is measured from so many is good to a factor of about two.
_NEVER = 2.0  # No score reaches this threshold.
_SURE_RULES_OFF = {"branch_score": _NEVER, "vote_score": _NEVER}
_REVIEW_RULES_OFF = _SURE_RULES_OFF | {"outlier_score": _NEVER}
DEFAULT_THRESHOLDS = {name: asdict(MergeSettings(0.0, 0.0, 0.0))[name] for name in ("accept_score", *_REVIEW_RULES_OFF)}


def least_nonpulsars(budget: int) -> int:
    """So many are needed to measure this rate."""
    return math.ceil(_LEAST_LOOKS * PER / budget)


def check_measurable(budget: int, nonpulsars: int) -> None:
    if nonpulsars < least_nonpulsars(budget):
        remedy = "label more"
        if nonpulsars > _LEAST_LOOKS:
            remedy += f", or give a --review-budget of {math.ceil(_LEAST_LOOKS * PER / nonpulsars)} or more"
        raise SifterError(
            f"{nonpulsars:,} non-pulsars that are new to the model are too few to measure {budget:,} looks in "
            f"{PER:,}, which takes {least_nonpulsars(budget):,}: {remedy}"
        )


def fit_thresholds(judge: Callable[..., Records], is_pulsar: Bools, budget: int) -> dict[str, float] | None:
    """The fields of `MergeSettings` that spend the budget, or None if rules that have no threshold overspend it.

    `judge` takes such fields and gives out-of-fold outcomes. The rules that send a candidate to review may take half
    of the budget. If they take more they are turned off, that for outliers last. The best scores get the rest.
    """
    allowed = budget * int((~is_pulsar).sum()) // PER
    for rules in ({}, _SURE_RULES_OFF, _REVIEW_RULES_OFF):
        outcomes = judge(accept_score=_NEVER, **rules)[~is_pulsar]
        rejected = outcomes["verdict"] == REJECT
        reviews = int((~rejected).sum())
        if reviews <= allowed / 2:
            break
    if reviews > allowed:
        return None
    best_unaffordable = np.sort(outcomes["score"][rejected])[::-1][allowed - reviews]
    return {"accept_score": float(np.nextafter(best_unaffordable, _NEVER)), **rules}
