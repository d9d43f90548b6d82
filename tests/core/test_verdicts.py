import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sifter.clustering.votes import VOTE
from sifter.verdicts import MergeSettings, merge

SETTINGS = MergeSettings(cnn_weight=1.0, cluster_weight=0.3, bias=-2.0)


def outcome(cnn, first, second, outlier=False, snr=20.0):
    votes = (np.array([(score, outlier, 0)], VOTE) for score in (first, second))
    return merge(SETTINGS, np.array([cnn]), *votes, np.array([snr]))[0]


@pytest.mark.parametrize(
    ("cnn", "vote", "outlier", "snr", "verdict"),
    [
        (6, 0.99, False, 20, "accept"),
        (6, 0.99, True, 20, "accept"),
        (-6, 0.01, False, 20, "reject"),
        (-3, 0.99, False, 20, "review"),
        (3.3, 0.01, False, 20, "review"),
        (-2, 0.75, True, 20, "review"),
        (-2, 0.75, True, 5, "reject"),
        (-6, 0.01, True, 20, "reject"),
        (np.nan, 0.75, True, np.nan, "review"),
    ],
)
def test_disagreement_and_significant_outliers_go_to_review(cnn, vote, outlier, snr, verdict):
    assert outcome(cnn, vote, vote, outlier, snr)["verdict"] == verdict


@given(st.floats(-1e4, 1e4), st.floats(0, 1), st.floats(0, 1))
def test_the_score_is_a_probability_that_rises_with_each_branch_and_ignores_the_windows_order(cnn, first, second):
    score = outcome(cnn, first, second)["score"]
    assert 0 <= score <= 1
    assert score == outcome(cnn, second, first)["score"]
    assert score <= min(outcome(cnn + 1, first, second)["score"], outcome(cnn, 1, second)["score"])
