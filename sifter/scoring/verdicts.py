"""Merge the CNN's score and the two windows' votes into one score and a verdict."""

from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np

from sifter.base.arrays import Floats, Records
from sifter.scoring import bright

ACCEPT, REVIEW, REJECT = VERDICTS = ("accept", "review", "reject")


class Reason(StrEnum):
    """The rule that decided a verdict. The first that applies is the one, in this order."""

    TIME_SERIES = auto()
    UNRESOLVED = auto()
    HIGH_SCORE = auto()
    BOTH_SURE = auto()
    CNN_SURE = auto()
    CLUSTERING_SURE = auto()
    AMONG_PULSARS = auto()
    OUTLIER = auto()
    UNDISPERSED = auto()  # This and the next four reject a bright signal.
    NARROW_BAND = auto()
    BRIEF = auto()
    NO_PULSE = auto()
    WANDERING = auto()
    BRIGHT_DISPERSED = auto()
    BRIGHT_UNRESOLVED = auto()
    LOW_SCORE = auto()


OUTCOME = np.dtype(
    [
        ("verdict", "U6"),
        ("verdict_reason", f"U{max(map(len, Reason))}"),
        ("score", "<f8"),
        ("cnn_score", "<f8"),
        ("cluster_score", "<f8"),
        ("outlier", "?"),
    ]
)


@dataclass(frozen=True)
class MergeSettings:
    """The score's log-odds are a weighted sum of the two branches' log-odds."""

    cnn_weight: float
    cluster_weight: float
    bias: float
    accept_score: float = 0.5
    # The thresholds on a branch apply to its own probability, at the odds of its training.
    branch_score: float = 0.9  # From this score the CNN is sure, and gets a review even if it is outvoted.
    vote_score: float = 0.992  # The same for the clustering, whose votes are coarser.
    # From this S/N, a vote of this score gets a review. An outlier gets one if either branch gives it that score.
    outlier_snr: float = 10.0
    outlier_score: float = 0.7

    def branch_probability(self, branch_log_odds: Floats) -> Floats:
        """A branch's score on the merged score's footing, which is what that would be if the other branch agreed.

        So the merged score always lies between the two branches' scores.
        """
        return probability((self.cnn_weight + self.cluster_weight) * branch_log_odds + self.bias)


def probability(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds.astype(np.float64)))


def log_odds(share: Floats) -> Floats:
    share = np.clip(share, 1e-4, 1 - 1e-4)
    return np.log(share / (1 - share))


def merge(settings: MergeSettings, cnn_log_odds: Floats, first: Records, second: Records, records: Records) -> Records:
    """One OUTCOME for each candidate, from its votes in the `first` and `second` window that held it.

    Rows of a feature table have NaN for the CNN's log-odds and for S/N.
    """
    outcomes = np.zeros(len(records), OUTCOME)
    unscored = np.isnan(cnn_log_odds)
    cnn_log_odds = np.where(unscored, 0.0, cnn_log_odds.astype(np.float64))
    cnn_score = np.where(unscored, np.nan, probability(cnn_log_odds))
    cluster_score = (first["score"] + second["score"]) / 2
    outcomes["cnn_score"] = np.where(unscored, np.nan, settings.branch_probability(cnn_log_odds))
    outcomes["cluster_score"] = settings.branch_probability(log_odds(cluster_score))
    outcomes["outlier"] = outlier = first["outlier"] | second["outlier"]
    outcomes["score"] = score = probability(
        settings.cnn_weight * cnn_log_odds + settings.cluster_weight * log_odds(cluster_score) + settings.bias
    )
    cnn_is_sure, clustering_is_sure = cnn_score >= settings.branch_score, cluster_score >= settings.vote_score
    is_faint, higher_score = records["snr"] < settings.outlier_snr, np.fmax(cnn_score, cluster_score)
    scores_high, traits = score >= settings.accept_score, bright.find_traits(records)
    # The CNN rejects a kind of pulsar that it never saw, but in the fused space that still lies among pulsars.
    could_be_new_kind = (records["snr"] >= settings.outlier_snr) & traits.leans_dispersed
    rules = [
        (scores_high & bright.is_time_series(records), REVIEW, Reason.TIME_SERIES),
        (scores_high & bright.is_unresolved(records), REVIEW, Reason.UNRESOLVED),
        (scores_high, ACCEPT, Reason.HIGH_SCORE),
        (cnn_is_sure & clustering_is_sure, REVIEW, Reason.BOTH_SURE),
        (cnn_is_sure, REVIEW, Reason.CNN_SURE),
        (clustering_is_sure, REVIEW, Reason.CLUSTERING_SURE),
        (could_be_new_kind & (cluster_score >= settings.outlier_score), REVIEW, Reason.AMONG_PULSARS),
        (outlier & ~is_faint & (higher_score >= settings.outlier_score), REVIEW, Reason.OUTLIER),
        (traits.undispersed, REJECT, Reason.UNDISPERSED),
        (traits.narrow_band, REJECT, Reason.NARROW_BAND),
        (traits.brief, REJECT, Reason.BRIEF),
        (traits.no_pulse, REJECT, Reason.NO_PULSE),
        (traits.wandering, REJECT, Reason.WANDERING),
        (traits.dispersed, REVIEW, Reason.BRIGHT_DISPERSED),
        (traits.is_bright, REVIEW, Reason.BRIGHT_UNRESOLVED),
    ]
    conditions, verdicts, reasons = zip(*rules, strict=True)
    outcomes["verdict"] = np.select(conditions, verdicts, REJECT)
    outcomes["verdict_reason"] = np.select(conditions, reasons, Reason.LOW_SCORE)
    return outcomes
