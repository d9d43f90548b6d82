"""How well scores and verdicts match labels. Intervals are 95%, and take the candidates as independent."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from sifter.base.arrays import Bools, Floats

_RESAMPLES = 300


class Estimate(NamedTuple):
    value: float  # NaN where it is undefined.
    low: float
    high: float


class Metrics(NamedTuple):
    pulsars: int
    nonpulsars: int
    found: int
    false_alarms: int
    precision: Estimate
    recall: Estimate
    f1: Estimate
    average_precision: Estimate
    recall_at_budget: Estimate
    false_alarms_per_million: Estimate  # This is per million non-pulsars.

    @property
    def mistakes(self) -> int:
        return self.pulsars - self.found + self.false_alarms


def proportion(hits: int, trials: int, scale: float = 1.0) -> Estimate:
    """The share of hits, times `scale`, with Wilson's interval."""
    if not trials:
        return Estimate(math.nan, math.nan, math.nan)
    low, high = binomtest(hits, trials).proportion_ci(method="wilson")
    return Estimate(scale * hits / trials, scale * float(low), scale * float(high))


def measure(is_pulsar: Bools, scores: Floats, passed: Bools, budget: int) -> Metrics:
    """`passed` is the decision; `budget` is how many of the best-scored a reviewer looks at."""
    pulsars, nonpulsars = int(is_pulsar.sum()), int((~is_pulsar).sum())
    found, false_alarms = int((passed & is_pulsar).sum()), int((passed & ~is_pulsar).sum())
    order = np.lexsort((is_pulsar, -scores))  # Among equal scores the pulsars come last.
    # F1 is a rising function of the share found among all that are found, missed or false, so it takes that interval.
    overlap = proportion(found, pulsars + false_alarms)
    return Metrics(
        pulsars=pulsars,
        nonpulsars=nonpulsars,
        found=found,
        false_alarms=false_alarms,
        precision=proportion(found, found + false_alarms),
        recall=proportion(found, pulsars),
        f1=Estimate(*(2 * share / (1 + share) for share in overlap)),
        average_precision=_average_precision(is_pulsar[order], scores[order]),
        recall_at_budget=proportion(int(is_pulsar[order[:budget]].sum()), pulsars),
        false_alarms_per_million=proportion(false_alarms, nonpulsars, 1e6),
    )


def _average_precision(is_pulsar: Bools, scores: Floats) -> Estimate:
    """The candidates must be sorted best first. The interval is a bootstrap's."""
    if is_pulsar.all() or not is_pulsar.any():
        return Estimate(math.nan, math.nan, math.nan)
    # Only the thresholds at which a pulsar is passed count, so resample how many of each class lie between them.
    step = np.searchsorted(np.unique(-scores[is_pulsar]), -scores)
    pulsars, others = (np.bincount(step[rows], minlength=step.max() + 1) for rows in (is_pulsar, ~is_pulsar))
    rng = np.random.default_rng(0)
    hits, misses = (np.vstack([n, rng.multinomial(n.sum(), n / n.sum(), _RESAMPLES)]) for n in (pulsars, others))
    values = (hits * hits.cumsum(axis=1) / np.maximum((hits + misses).cumsum(axis=1), 1)).sum(axis=1) / pulsars.sum()
    return Estimate(float(values[0]), *np.quantile(values[1:], [0.025, 0.975]).tolist())
