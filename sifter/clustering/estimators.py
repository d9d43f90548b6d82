"""DCA and the hybrid clusterer as scikit-learn estimators.

Sifting does not import this module: a bundle holds a fitted DCA as one matrix, which spares scikit-learn's start-up.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from sifter.base.arrays import Floats, Ints
from sifter.clustering.hybrid import ClusterSettings, cluster
from sifter.clustering.neighbours import as_columns, nearest_centre

_RANK_TOLERANCE = 1e-10


class DCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Discriminant correlation analysis (Eq. 1-9) of two views, given side by side.

    Parameters:
        split: the first view's number of columns; half of them by default.
        fusion: "sum" as in the paper, or "concatenate" as in its authors' code.
        whiten: make each view's within-class covariance the identity first, as DCA itself ignores it.

    With c classes each view keeps at most c - 1 dimensions, so pass sub-classes as `y` for more than one.
    After `fit`, `x_weights_` and `y_weights_` project the views, and `weights_` does both and fuses them.
    """

    def __init__(self, split: int | None = None, fusion: str = "sum", whiten: bool = False) -> None:
        self.split = split
        self.fusion = fusion
        self.whiten = whiten

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        data, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_features=2, ensure_min_samples=2)
        split = data.shape[1] // 2 if self.split is None else self.split
        if not 0 < split < data.shape[1]:
            raise ValueError(f"split={split} leaves one view of the {data.shape[1]} columns empty")
        if self.fusion not in ("sum", "concatenate"):
            raise ValueError(f"fusion must be 'sum' or 'concatenate', not {self.fusion!r}")
        classes = np.unique(labels, return_inverse=True)[1]
        self.mean_ = data.mean(axis=0)
        views = np.hsplit(data - self.mean_, [split])
        between = [self._unitise(view, classes) for view in views]
        rank = min(weights.shape[1] for weights in between)
        if not rank:
            raise ValueError("DCA needs more than one class, with different means in both views")
        x_between, y_between = (weights[:, :rank] for weights in between)
        left, values, right = np.linalg.svd((views[0] @ x_between).T @ (views[1] @ y_between))  # Eq. 5.
        self.x_weights_ = x_between @ left / np.sqrt(values)  # Eq. 6 and 8.
        self.y_weights_ = y_between @ right.T / np.sqrt(values)  # Eq. 7 and 9.
        if self.fusion == "sum":
            self.weights_ = np.vstack([self.x_weights_, self.y_weights_])
        else:
            self.weights_ = np.vstack(
                [np.pad(self.x_weights_, ((0, 0), (0, rank))), np.pad(self.y_weights_, ((0, 0), (rank, 0)))]
            )
        self._n_features_out = self.weights_.shape[1]
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        fused: Floats = (validate_data(self, X, dtype=np.float64, reset=False) - self.mean_) @ self.weights_
        return fused

    def _unitise(self, view: Floats, classes: Ints) -> Floats:
        """The projection, strongest direction first, that makes the between-class scatter the identity (Eq. 1-4)."""
        sizes = np.bincount(classes)
        means = np.array([view[classes == c].mean(axis=0) for c in range(len(sizes))])
        start = _inverse_root(view - means[classes]) if self.whiten else np.eye(view.shape[1])
        return start @ _inverse_root(np.sqrt(sizes)[:, None] * means @ start)[:, : len(sizes) - 1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _inverse_root(rows: Floats) -> Floats:
    """W with W' (rows' rows) W = I, over the directions that the rows span."""
    _, values, axes = np.linalg.svd(rows, full_matrices=False)
    spanned = values > _RANK_TOLERANCE * values[0]
    root: Floats = axes[spanned].T / values[spanned]
    return root


class HybridClusterer(ClusterMixin, BaseEstimator):
    """Density peaks, then weighted k-means (Eq. 10-15). The parameters are those of `ClusterSettings`.

    After `fit`: `labels_` (-1 for outliers), `density_`, `delta_`, `cluster_centers_` and `n_iter_`.
    """

    def __init__(
        self,
        neighbours: int = ClusterSettings.neighbours,
        sigma: float = ClusterSettings.sigma,
        rbf_share: float = ClusterSettings.rbf_share,
        degree: int = ClusterSettings.degree,
        outlier_density: float | None = ClusterSettings.outlier_density,
        clusters: int | None = ClusterSettings.clusters,
        centre_density: float = ClusterSettings.centre_density,
        centre_distance: float = ClusterSettings.centre_distance,
        weighted: bool = ClusterSettings.weighted,
        tolerance: float = ClusterSettings.tolerance,
        max_iterations: int = ClusterSettings.max_iterations,
    ) -> None:
        self.neighbours = neighbours
        self.sigma = sigma
        self.rbf_share = rbf_share
        self.degree = degree
        self.outlier_density = outlier_density
        self.clusters = clusters
        self.centre_density = centre_density
        self.centre_distance = centre_distance
        self.weighted = weighted
        self.tolerance = tolerance
        self.max_iterations = max_iterations

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        points = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        result = cluster(points, ClusterSettings(**self.get_params()))
        self.labels_, self.density_, self.delta_, self.cluster_centers_, self.n_iter_ = result
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """The nearest fitted centre of each new point."""
        check_is_fitted(self)
        points = validate_data(self, X, dtype=np.float64, reset=False)
        return nearest_centre(as_columns(points), as_columns(self.cluster_centers_), np.empty(0), 1.0)
