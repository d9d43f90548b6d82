"""Merge the CNN's score and the two windows' votes into one score and a verdict."""

from dataclasses import dataclass

import numpy as np

from sifter.arrays import Floats, Records

ACCEPT, REVIEW, REJECT = VERDICTS = ("accept", "review", "reject")
OUTCOME = np.dtype(
    [("verdict", "U6"), ("score", "<f8"), ("cnn_score", "<f8"), ("cluster_score", "<f8"), ("outlier", "?")]
)


@dataclass(frozen=True)
class MergeSettings:
    """The score's log-odds are a weighted sum of the two branches' log-odds."""

    cnn_weight: float
    cluster_weight: float
    bias: float
    accept_score: float = 0.5
    branch_score: float = 0.96  # From here the CNN is sure; if it is outvoted, the branches disagree.
    vote_score: float = 0.985  # Likewise the clustering, whose votes are coarser.
    outlier_snr: float = 10.0  # An outlier is significant unless it is fainter than this,
    outlier_score: float = 0.7  # or scores less than this in both branches.


def probability(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds.astype(np.float64)))


def log_odds(share: Floats) -> Floats:
    share = np.clip(share, 1e-4, 1 - 1e-4)
    return np.log(share / (1 - share))


def merge(settings: MergeSettings, cnn_log_odds: Floats, first: Records, second: Records, snr: Floats) -> Records:
    """One OUTCOME for each candidate, from its votes in the `first` and `second` window that held it.

    Rows of a feature table have NaN for the CNN's log-odds and for S/N.
    """
    outcomes = np.zeros(len(snr), OUTCOME)
    unscored = np.isnan(cnn_log_odds)
    cnn_log_odds = np.where(unscored, 0.0, cnn_log_odds.astype(np.float64))
    outcomes["cnn_score"] = cnn_score = np.where(unscored, np.nan, probability(cnn_log_odds))
    outcomes["cluster_score"] = cluster_score = (first["score"] + second["score"]) / 2
    outcomes["outlier"] = outlier = first["outlier"] | second["outlier"]
    outcomes["score"] = score = probability(
        settings.cnn_weight * cnn_log_odds + settings.cluster_weight * log_odds(cluster_score) + settings.bias
    )
    higher = np.fmax(cnn_score, cluster_score)
    disputed = (cnn_score >= settings.branch_score) | (cluster_score >= settings.vote_score)
    unexplained = outlier & ~(snr < settings.outlier_snr) & (higher >= settings.outlier_score)
    outcomes["verdict"] = np.select([score >= settings.accept_score, disputed | unexplained], [ACCEPT, REVIEW], REJECT)
    return outcomes
