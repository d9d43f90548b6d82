"""Hybrid clustering: density peaks choose the centres and the outliers, and k-means draws the boundaries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sifter.base.arrays import Bools, Floats, Ints
from sifter.clustering.neighbours import as_columns, nearest, nearest_centre, nearest_earlier

OUTLIER = -1
_OUTLIER_GAP = 5  # Eq. 13.
_LOWEST_LEVEL = 0.05  # The share of points in which that gap is looked for.

# Calls `work(rows)` for all rows below `count` and returns its results in row order. A rank group passes one that
# deals the rows out and gathers them.
RowWork = Callable[[Ints], NDArray[Any]]
ShareRows = Callable[[RowWork, int], NDArray[Any]]


def all_rows(work: RowWork, count: int) -> NDArray[Any]:
    return work(np.arange(count))


@dataclass(frozen=True)
class ClusterSettings:
    """Density thresholds apply to rho over `neighbours`, and the distance threshold to delta over its maximum."""

    neighbours: int = 39
    sigma: float = 1.0
    rbf_share: float = 0.95  # Lambda of Eq. 10.
    degree: int = 2  # q of Eq. 10.
    outlier_density: float | None = None  # None looks for Eq. 13's gap.
    clusters: int | None = None  # So many centres, by density times delta; None takes all past the two thresholds.
    centre_density: float = 0.3
    centre_distance: float = 0.024
    weighted: bool = True  # Eq. 14's weights.
    tolerance: float = 1e-3  # The change in the sum of squared errors, as a share of it, at which k-means stops.
    max_iterations: int = 50


class Clustering(NamedTuple):
    labels: Ints  # (points,) OUTLIER or a row of `centres`.
    density: Floats  # (points,) rho of Eq. 11.
    delta: Floats  # (points,) Eq. 12.
    centres: Floats  # (clusters, dimensions)
    iterations: int


def cluster(points: Floats, settings: ClusterSettings, share: ShareRows = all_rows) -> Clustering:
    """Cluster two or more (points, dimensions)."""
    points = points.astype(np.float64)
    neighbours = min(settings.neighbours, len(points) - 1)
    density = _density(points, neighbours, settings, share)
    delta = _delta(points, density, share)
    inside = ~_find_outliers(density / neighbours, settings.outlier_density)
    seeds = _choose_centres(density[inside] / neighbours, delta[inside], settings)
    labels = np.full(len(points), OUTLIER)
    labels[inside], centres, iterations = _k_means(points[inside], density[inside], seeds, settings, share)
    return Clustering(labels, density, delta, centres, iterations)


def _density(points: Floats, neighbours: int, settings: ClusterSettings, share: ShareRows) -> Floats:
    columns = as_columns(points)

    def work(rows: Ints) -> Floats:
        indices, squared = nearest(columns, columns, rows, neighbours, True)
        kernel = settings.rbf_share * np.exp(squared.astype(np.float64) / (-2 * settings.sigma**2))
        if settings.rbf_share < 1:
            dot = (points[rows, None] * points[indices]).sum(axis=2)
            kernel += (1 - settings.rbf_share) * dot * (dot + 1) ** (settings.degree - 1)  # Eq. 10.
        density: Floats = kernel.sum(axis=1)  # Eq. 11.
        return density

    return share(work, len(points))


def _delta(points: Floats, density: Floats, share: ShareRows) -> Floats:
    """Eq. 12. Mahalanobis distances are plain ones once the points are whitened."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
    spanned = variances > 1e-12 * variances[-1]
    order = np.argsort(-density, kind="stable")
    white = as_columns((points[order] - points.mean(axis=0)) @ (axes[:, spanned] / np.sqrt(variances[spanned])))
    delta = np.empty(len(points))
    delta[order] = share(lambda rows: nearest_earlier(white, rows), len(points))
    return delta


def _find_outliers(density: Floats, threshold: float | None) -> Bools:
    if threshold is None:
        lowest = np.sort(density)[: int(_LOWEST_LEVEL * len(density)) + 2]
        gaps = np.flatnonzero((_OUTLIER_GAP * lowest[:-1] <= lowest[1:]) & (lowest[1:] > 0))
        threshold = lowest[gaps[-1]] if len(gaps) else -np.inf
    outliers: Bools = (density <= threshold) & (density < density.max())
    return outliers


def _choose_centres(density: Floats, delta: Floats, settings: ClusterSettings) -> Ints:
    """The upper right of the decision graph; never empty."""
    ranked = np.argsort(-density * delta, kind="stable")
    if settings.clusters is not None:
        chosen = (np.arange(len(ranked)) < settings.clusters) & (delta[ranked] > 0)
    else:
        chosen = ((density > settings.centre_density) & (delta > settings.centre_distance * delta.max()))[ranked]
    chosen[0] = True
    return ranked[chosen]


def _k_means(
    points: Floats, density: Floats, seeds: Ints, settings: ClusterSettings, share: ShareRows
) -> tuple[Ints, Floats, int]:
    columns, centres, weights = as_columns(points), points[seeds], np.empty(0)
    squares, error, iterations = (points**2).sum(), np.inf, 0

    def assign(rows: Ints) -> Ints:
        return nearest_centre(columns.take(rows, axis=1), as_columns(centres), weights, float(settings.sigma))

    while True:
        iterations += 1
        assigned = share(assign, len(points))
        sizes = np.bincount(assigned)
        labels, sizes = (np.cumsum(sizes > 0) - 1)[assigned], sizes[sizes > 0]  # An emptied cluster is dropped.
        centres = np.column_stack([np.bincount(labels, column) for column in points.T]) / sizes[:, None]
        previous, error = error, squares - (sizes * (centres**2).sum(axis=1)).sum()
        if abs(previous - error) <= settings.tolerance * abs(error) or iterations >= settings.max_iterations:
            return labels, centres, iterations
        span = np.ptp(density)
        if settings.weighted and span:
            # Eq. 14, with a centre's density taken as its members' mean, and kept off the pole at the densest point.
            weights = span / np.maximum(density.max() - np.bincount(labels, density) / sizes, 1e-3 * span)
