"""Distance searches that hold one row of distances at a time, never an n-by-n matrix.

Points come as (dimensions, count) float32 columns. A row's result does not depend on which other rows are asked
for, so the rows can be shared between processes. Of equally distant points, the earlier wins.
"""

import numpy as np

from sifter.arrays import Floats, Ints, compiled


def as_columns(points: Floats) -> Floats:
    return np.array(points.T, np.float32, order="C")


@compiled
def _distances(pool: Floats, count: int, queries: Floats, row: int | np.int64, squared: Floats) -> None:
    """Squared distances from one query to the first `count` of the pool."""
    for j in range(count):
        squared[j] = 0
    for d in range(len(pool)):
        coordinate = queries[d, row]
        for j in range(count):
            difference = pool[d, j] - coordinate
            squared[j] += difference * difference


@compiled
def nearest(pool: Floats, queries: Floats, rows: Ints, count: int, skip_self: bool) -> tuple[Ints, Floats]:
    """(rows, count) indices into the pool and squared distances, nearest first."""
    indices = np.zeros((len(rows), count), np.int64)
    distances = np.empty((len(rows), count), np.float32)
    squared = np.empty(pool.shape[1], np.float32)
    for r in range(len(rows)):
        _distances(pool, len(squared), queries, rows[r], squared)
        if skip_self:
            squared[rows[r]] = np.inf
        worst = np.float32(np.inf)
        for slot in range(count):
            distances[r, slot] = worst
        for j in range(len(squared)):
            if squared[j] < worst:
                slot = count - 1
                while slot > 0 and distances[r, slot - 1] > squared[j]:
                    distances[r, slot], indices[r, slot] = distances[r, slot - 1], indices[r, slot - 1]
                    slot -= 1
                distances[r, slot], indices[r, slot] = squared[j], j
                worst = distances[r, count - 1]
    return indices, distances


@compiled
def nearest_earlier(points: Floats, rows: Ints) -> Floats:
    """Each row's distance to the nearest point before it. The first row's is to the farthest point of all."""
    distances = np.zeros(len(rows))
    squared = np.empty(points.shape[1], np.float32)
    bits = squared.view(np.int32)  # Positive floats sort as their bits do, and a minimum of integers vectorises.
    for r in range(len(rows)):
        count = rows[r] if rows[r] else len(squared)
        _distances(points, count, points, rows[r], squared)
        least, most = bits[0], bits[0]
        for j in range(count):
            least, most = min(least, bits[j]), max(most, bits[j])
        bits[0] = least if rows[r] else most
        distances[r] = np.sqrt(squared[0])
    return distances


@compiled
def nearest_centre(points: Floats, centres: Floats, weights: Floats, sigma: float) -> Ints:
    """Each point's centre, by Eq. 15. With no `weights` that is the plain distance, which cannot saturate."""
    count = points.shape[1]
    labels = np.zeros(count, np.int32)
    best, squared = np.empty(count, np.float32), np.empty(count, np.float32)
    for c in range(centres.shape[1]):
        _distances(points, count, centres, np.int64(c), squared)
        if len(weights):
            for j in range(count):
                squared[j] = np.sqrt(-2 * np.expm1(-squared[j] / sigma)) * weights[c] * weights[c]
        for j in range(count):
            closer = (c == 0) | (squared[j] < best[j])
            best[j] = squared[j] if closer else best[j]
            labels[j] = np.int32(c) if closer else labels[j]
    return labels
