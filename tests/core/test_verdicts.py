import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_files import make_fold, pulsar_cube

from sifter.clustering.votes import VOTE
from sifter.models.examples import simulate_examples
from sifter.pipeline import stages
from sifter.reduction.record import from_features, reduce
from sifter.review import explanation
from sifter.scoring.verdicts import MergeSettings, Reason, merge

SETTINGS = MergeSettings(cnn_weight=1.0, cluster_weight=0.3, bias=-2.0)


def record(snr=20.0, subbands=32, **values):
    """A clean, dispersed pulsar's, with these values in place of its own. An S/N of NaN gives a feature table's row."""
    if np.isnan(snr):
        return from_features(np.zeros((1, 8)))
    records = reduce(make_fold(pulsar_cube(shape=(32, subbands, 64))))
    for name, value in (values | {"snr": snr}).items():
        records[name] = value
    return records


def outcome(cnn, first, second, outlier=False, snr=5.0, **values):
    votes = (np.array([(score, outlier, 0)], VOTE) for score in (first, second))
    return merge(SETTINGS, np.array([cnn]), *votes, record(snr, **values))[0]


UNDISPERSED = {"dm": 0.0, "dm_error": 0.1}


@pytest.mark.parametrize(
    ("cnn", "vote", "outlier", "snr", "values", "verdict", "reason"),
    [
        (6, 0.99, False, 20, {}, "accept", "high_score"),
        (6, 0.99, True, 20, {}, "accept", "high_score"),
        (6, 0.99, False, 20, {"subbands": 1}, "review", "time_series"),
        (6, 0.99, False, 20, {"subbands": 1, "dm": np.nan}, "accept", "high_score"),  # X-ray events.
        (6, 0.99, False, 20, {"dm_error": 20}, "review", "unresolved"),
        (-6, 0.01, False, 7, {}, "reject", "low_score"),
        (-6, 0.01, False, 20, {}, "review", "bright_dispersed"),
        (-3, 0.995, False, 7, {}, "review", "clustering_sure"),
        (3.3, 0.01, False, 7, {}, "review", "cnn_sure"),
        (-2, 0.75, False, 20, {}, "review", "among_pulsars"),
        (-2, 0.75, False, 20, UNDISPERSED, "reject", "undispersed"),
        (-2, 0.75, True, 20, UNDISPERSED, "review", "outlier"),
        (-2, 0.75, True, 5, {}, "reject", "low_score"),
        (-6, 0.01, True, 20, UNDISPERSED, "reject", "undispersed"),
        (np.nan, 0.75, True, np.nan, {}, "review", "outlier"),
    ],
)
def test_disagreement_and_significant_outliers_go_to_review(cnn, vote, outlier, snr, values, verdict, reason):
    assert outcome(cnn, vote, vote, outlier, snr, **values)[["verdict", "verdict_reason"]].tolist() == (verdict, reason)


def test_a_review_that_both_branches_ask_for_says_so():
    votes = np.array([(0.995, False, 0)], VOTE)
    strict = MergeSettings(cnn_weight=1.0, cluster_weight=0.3, bias=-20.0)
    assert merge(strict, np.array([6.0]), votes, votes, record())["verdict_reason"] == "both_sure"


@given(st.floats(-1e4, 1e4), st.floats(0, 1), st.floats(0, 1))
def test_the_score_is_a_probability_that_rises_with_each_branch_and_ignores_the_windows_order(cnn, first, second):
    score = outcome(cnn, first, second)["score"]
    assert 0 <= score <= 1
    branches = outcome(cnn, first, second)[["cnn_score", "cluster_score"]].tolist()
    assert min(branches) - 1e-12 <= score <= max(branches) + 1e-12
    assert score == outcome(cnn, second, first)["score"]
    assert score <= min(outcome(cnn + 1, first, second)["score"], outcome(cnn, 1, second)["score"])


def test_no_bright_reject_lacks_a_named_reason_and_every_reason_has_words(bundle):
    records = simulate_examples(1500, seed=8, workers=1).records
    outcomes = stages.judge(bundle, records)
    assert "low_score" not in outcomes["verdict_reason"][records["snr"] >= 10]
    assert set(explanation._EXPLANATIONS) == set(Reason)
