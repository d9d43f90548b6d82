import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sifter.clustering.votes import VOTE
from sifter.scoring.verdicts import MergeSettings, merge

SETTINGS = MergeSettings(cnn_weight=1.0, cluster_weight=0.3, bias=-2.0)


def outcome(cnn, first, second, outlier=False, snr=20.0):
    votes = (np.array([(score, outlier, 0)], VOTE) for score in (first, second))
    return merge(SETTINGS, np.array([cnn]), *votes, np.array([snr]))[0]


@pytest.mark.parametrize(
    ("cnn", "vote", "outlier", "snr", "verdict", "reason"),
    [
        (6, 0.99, False, 20, "accept", "high_score"),
        (6, 0.99, True, 20, "accept", "high_score"),
        (-6, 0.01, False, 20, "reject", "low_score"),
        (-3, 0.99, False, 20, "review", "clustering_sure"),
        (3.3, 0.01, False, 20, "review", "cnn_sure"),
        (-2, 0.75, True, 20, "review", "outlier"),
        (-2, 0.75, True, 5, "reject", "low_score"),
        (-6, 0.01, True, 20, "reject", "low_score"),
        (np.nan, 0.75, True, np.nan, "review", "outlier"),
    ],
)
def test_disagreement_and_significant_outliers_go_to_review(cnn, vote, outlier, snr, verdict, reason):
    assert outcome(cnn, vote, vote, outlier, snr)[["verdict", "verdict_reason"]].tolist() == (verdict, reason)


def test_a_review_that_both_branches_ask_for_says_so():
    votes = np.array([(0.99, False, 0)], VOTE)
    strict = MergeSettings(cnn_weight=1.0, cluster_weight=0.3, bias=-20.0)
    assert merge(strict, np.array([6.0]), votes, votes, np.array([20.0]))["verdict_reason"] == "both_sure"


@given(st.floats(-1e4, 1e4), st.floats(0, 1), st.floats(0, 1))
def test_the_score_is_a_probability_that_rises_with_each_branch_and_ignores_the_windows_order(cnn, first, second):
    score = outcome(cnn, first, second)["score"]
    assert 0 <= score <= 1
    assert score == outcome(cnn, second, first)["score"]
    assert score <= min(outcome(cnn + 1, first, second)["score"], outcome(cnn, 1, second)["score"])
