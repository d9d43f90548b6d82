"""The estimators against the paper's equations, computed directly with whole matrices."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from direct_equations import direct_clustering
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from sifter.clustering.estimators import DCA, HybridClusterer
from sifter.clustering.hybrid import ClusterSettings, cluster
from sifter.clustering.neighbours import as_columns, nearest
from sifter.clustering.votes import References, VoteSettings, vote_in_window
from sifter.scoring.verdicts import log_odds


def two_views(classes, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.append(np.arange(classes), rng.integers(classes, size=300))
    return *(rng.normal(size=(classes, n))[labels] + rng.normal(size=(len(labels), n)) for n in (8, 64)), labels


def blobs(seed=0, count=300):
    return make_blobs(count, 3, centers=4, cluster_std=0.12, center_box=(-1.5, 1.5), random_state=seed)


def direct_dca(x, y, labels):
    def between(view):
        means = [(np.sum(labels == c), view[labels == c].mean(0) - view.mean(0)) for c in np.unique(labels)]
        values, vectors = np.linalg.eigh(sum(n * np.outer(mean, mean) for n, mean in means))  # Eq. 1.
        rank = len(means) - 1
        return (view - view.mean(0)) @ vectors[:, -rank:] / np.sqrt(values[-rank:])  # Eq. 3 and 4.

    x, y = between(x), between(y)
    u, values, vt = np.linalg.svd(x.T @ y)  # Eq. 5.
    return x @ u / np.sqrt(values), y @ vt.T / np.sqrt(values)  # Eq. 6-9.


@given(classes=st.integers(2, 7), seed=st.integers(0, 1000))
def test_dca_follows_equations_1_to_9(classes, seed):
    x, y, labels = two_views(classes, seed)
    x_star, y_star = direct_dca(x, y, labels)
    summed = DCA(8).fit_transform(np.hstack([x, y]), labels)
    signs = np.sign((summed * (x_star + y_star)).sum(axis=0))
    np.testing.assert_allclose(summed * signs, x_star + y_star, atol=1e-9)
    joined = DCA(8, "concatenate").fit_transform(np.hstack([x, y]), labels)
    np.testing.assert_allclose(joined * np.tile(signs, 2), np.hstack([x_star, y_star]), atol=1e-9)


def test_whitened_dca_does_not_depend_on_the_features_units():
    x, y, labels = two_views(5)
    mixed = x @ np.random.default_rng(1).normal(size=(8, 8))
    plain, other = (DCA(8, whiten=True).fit_transform(np.hstack([view, y]), labels) for view in (x, mixed))
    np.testing.assert_allclose(np.abs(plain), np.abs(other), atol=1e-8)


@given(size=st.integers(2, 700), count=st.integers(1, 150), dimensions=st.integers(1, 9), skip_self=st.booleans())
def test_neighbours_are_the_nearest_and_ties_go_to_the_earlier(size, count, dimensions, skip_self):
    points, count = np.random.default_rng(size).integers(4, size=(size, dimensions)), min(count, size - skip_self)
    squared = cdist(points, points, "sqeuclidean") + np.diag([np.inf if skip_self else 0] * size)
    indices, distances = nearest(as_columns(points), as_columns(points), np.arange(size), count, skip_self)
    assert np.array_equal(indices, np.argsort(squared, kind="stable")[:, :count])
    assert np.array_equal(distances, np.sort(squared)[:, :count])


@pytest.mark.parametrize("iterations", [1, 2, 4])
@pytest.mark.parametrize("seed", range(5))
def test_the_clusterer_follows_equations_10_to_15(seed, iterations):
    points = blobs(seed)[0] / 2
    settings = {"centre_distance": 0.15, "outlier_density": -1, "tolerance": 0, "max_iterations": iterations}
    fitted = HybridClusterer(neighbours=12, **settings).fit(points)
    rho, delta, labels = direct_clustering(points, 12, 0.15, fitted.n_iter_)
    np.testing.assert_allclose(fitted.density_, rho, rtol=1e-5)
    np.testing.assert_allclose(fitted.delta_, delta, rtol=1e-3)
    assert adjusted_rand_score(labels, fitted.labels_) == 1


def test_blobs_are_found_and_points_below_equation_13s_gap_are_outliers():
    points, truth = make_blobs(300, centers=np.eye(4, 3) * 2, cluster_std=0.15, random_state=0)
    points = np.vstack([points, [[9, 9, 9], [-9, 9, 0]]])
    labels = HybridClusterer(rbf_share=1, clusters=4, weighted=False).fit_predict(points)
    assert list(np.flatnonzero(labels == -1)) == [300, 301]
    assert adjusted_rand_score(truth, labels[:300]) == 1


@pytest.mark.filterwarnings("error")
def test_a_centre_at_the_densest_point_and_identical_points_divide_by_nothing():
    points = np.vstack([np.zeros((40, 2)), np.random.default_rng(0).normal(3, 0.3, (40, 2))])
    assert np.isfinite(HybridClusterer(rbf_share=1).fit(points).cluster_centers_).all()
    assert set(HybridClusterer().fit_predict(np.ones((30, 3)))) == {0}


@pytest.mark.parametrize("ranks", [2, 3, 7])
def test_sharing_out_the_rows_changes_no_bit(ranks):
    def share(work, count):
        rows = [np.arange(rank, count, ranks) for rank in range(ranks)]
        return np.concatenate([work(some) for some in rows])[np.argsort(np.concatenate(rows))]

    points, settings = blobs()[0], ClusterSettings()
    for whole, shared in zip(cluster(points, settings), cluster(points, settings, share), strict=True):
        assert np.array_equal(whole, shared)


def test_memory_is_far_below_an_n_by_n_matrix():
    points, settings = blobs(count=8000)[0], ClusterSettings(neighbours=16, clusters=50)
    cluster(points[:50], settings)
    tracemalloc.start()
    cluster(points, settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2 / 4


@parametrize_with_checks([DCA(), HybridClusterer(neighbours=5, rbf_share=1, clusters=3, weighted=False)])
def test_scikit_learns_conventions_hold(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def test_the_papers_vote_is_the_share_of_reference_pulsars_in_the_cluster():
    rng = np.random.default_rng(0)
    references = References(rng.normal(0, 0.05, (30, 2)), np.ones(30, bool))
    points = np.vstack([rng.normal(0, 0.05, (10, 2)), rng.normal(3, 0.05, (40, 2))])
    settings = ClusterSettings(neighbours=5, rbf_share=1, clusters=2, weighted=False)
    assert list(vote_in_window(points, references, settings, VoteSettings(None))["score"]) == [0.75] * 10 + [0] * 40


@given(seed=st.integers(0, 1000), flood=st.integers(1, 400))
def test_company_changes_a_vote_by_a_bounded_factor(seed, flood):
    rng = np.random.default_rng(seed)
    references = References(rng.normal(size=(200, 3)), rng.random(200) < 0.4)
    points = np.vstack([rng.normal(size=(20, 3)), rng.normal(size=3) + rng.normal(0, 0.1, (flood, 3))])
    settings, voting = ClusterSettings(neighbours=8, rbf_share=1, clusters=20, weighted=False), VoteSettings()
    crowded = vote_in_window(points, references, settings, voting)["score"][:20]
    neutral = vote_in_window(points[:20], references, settings, replace(voting, mate_weight=1))["score"]
    assert np.abs(log_odds(crowded) - log_odds(neutral)).max() <= np.log(voting.mate_weight) + 1e-9
