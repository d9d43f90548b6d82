"""Distance searches that hold one row of distances at a time, never an n-by-n matrix.

Points come as (dimensions, count) float32 columns. A row's result does not depend on which other rows are asked
for, so the rows can be shared between processes. Of equally distant points, the earlier wins.
"""

import numpy as np

from sifter.base.arrays import Floats, Ints
from sifter.base.compiling import compiled

_LANES = 128
_FARTHEST = 0x7FFFFFFF  # Positive floats sort as their bits do, and a minimum of integers vectorises.


def as_columns(points: Floats) -> Floats:
    return np.array(points.T, np.float32, order="C")


@compiled
def _distances(pool: Floats, count: int, queries: Floats, row: int | np.int64, squared: Floats) -> None:
    """Squared distances from one query to the first `count` of the pool."""
    for j in range(count):
        squared[j] = 0
    fours = len(pool) // 4 * 4
    for d in range(0, fours, 4):  # Four dimensions to a pass, as storing the sums is what takes the time.
        w, x, y, z = queries[d, row], queries[d + 1, row], queries[d + 2, row], queries[d + 3, row]
        ws, xs, ys, zs = pool[d], pool[d + 1], pool[d + 2], pool[d + 3]
        for j in range(count):
            dw, dx, dy, dz = ws[j] - w, xs[j] - x, ys[j] - y, zs[j] - z
            squared[j] += dw * dw + dx * dx + dy * dy + dz * dz
    for d in range(fours, len(pool)):
        x, xs = queries[d, row], pool[d]
        for j in range(count):
            squared[j] += (xs[j] - x) * (xs[j] - x)


@compiled
def _bound(values: Ints, count: int) -> int:
    """A value that at least `count` of `values` do not exceed, and as few more as can be; by bisection."""
    low, high = 0, _FARTHEST
    while low < high:
        middle, within = (low + high) // 2, np.int32(0)
        for i in range(len(values)):
            within = np.int32(within + (values[i] <= np.int32(middle)))
        if within == count:
            return middle
        low, high = (low, middle) if within > count else (middle + 1, high)
    return high


@compiled
def nearest(pool: Floats, queries: Floats, rows: Ints, count: int, skip_self: bool) -> tuple[Ints, Floats]:
    """(rows, count) indices into the pool and squared distances, nearest first.

    The distances are laid out in lanes. The `count`th least of the lanes' minima bounds the answer, and few lanes
    hold anything within that bound, so nearly all the work is in loops that vectorise.
    """
    size, lanes = pool.shape[1], max(_LANES, 2 * count)
    indices, distances = np.empty((len(rows), count), np.int64), np.empty((len(rows), count), np.float32)
    squared = np.empty(size + lanes, np.float32)
    bits, least = squared.view(np.int32), np.empty(lanes, np.int32)
    best = np.empty(count + 1, np.int64)  # Sorted keys: the distance's bits, then the index.
    for j in range(size, size + lanes):
        bits[j] = _FARTHEST
    for r in range(len(rows)):
        _distances(pool, size, queries, rows[r], squared)
        if skip_self:
            bits[rows[r]] = _FARTHEST
        for lane in range(lanes):
            least[lane] = bits[lane]
        for start in range(lanes, size, lanes):
            for lane in range(lanes):
                least[lane] = min(least[lane], bits[np.uint64(start + lane)])
        bound, found = _bound(least, count), 0
        for lane in range(lanes):
            j = lane if least[lane] <= bound else size
            while j < size:
                if bits[j] <= bound:
                    key, slot = np.int64(bits[j]) << 32 | j, found
                    while slot > 0 and best[slot - 1] > key:
                        best[slot] = best[slot - 1]
                        slot -= 1
                    best[slot], found = key, min(found + 1, count)
                j += lanes
        for slot in range(count):
            indices[r, slot] = best[slot] & _FARTHEST
            distances[r, slot] = squared[indices[r, slot]]
    return indices, distances


@compiled
def nearest_earlier(points: Floats, rows: Ints) -> Floats:
    """Each row's distance to the nearest point before it. The first row's is to the farthest point of all."""
    distances = np.zeros(len(rows))
    squared = np.empty(points.shape[1], np.float32)
    bits = squared.view(np.int32)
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
            # Eq. 15, squared and halved. Since 1 - exp(-x) >= x / (1 + x), most centres lose with no exponential.
            weight = weights[c] ** 4
            for j in range(count):
                x = squared[j] / sigma
                squared[j] = np.inf if c and weight * x > best[j] * (1 + x) else -np.expm1(-x) * weight
        for j in range(count):
            closer = (c == 0) | (squared[j] < best[j])
            best[j] = squared[j] if closer else best[j]
            labels[j] = np.int32(c) if closer else labels[j]
    return labels
