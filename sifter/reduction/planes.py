"""Bring a time-phase or frequency-phase plane to a fixed size and scale."""

import numpy as np

from sifter.base.arrays import Bytes, Floats
from sifter.base.compiling import compiled

SIZE = 64
IMAGE_ZERO = 80  # An image's value at a row's mean.
IMAGE_UNIT = 20  # An image's value rises by so much for one root-mean-square of the plane.
LOUDEST_ROW = 2.0  # In median rows: louder ones are turned down to this, so that interference hides nothing.


@compiled
def strongest_bin(plane: Floats) -> int:
    """The bin at which the summed profile peaks; -1 if any value is not finite."""
    profile = np.zeros(plane.shape[1])
    for i in range(plane.shape[0]):
        for b in range(plane.shape[1]):
            profile[b] += plane[i, b]
    best = 0
    for b in range(len(profile)):
        if not abs(profile[b]) < 1e150:
            return -1
        if profile[b] > profile[best]:
            best = b
    return best


@compiled
def _rebin(rows: Floats, count: int, first: int | np.int64) -> Floats:
    """Average `rows`, from row `first` round to the one before it, into `count` rows, by area."""
    have, width = rows.shape
    out = np.zeros((count, width), np.float32)
    source, target, edge = 0, 0, 0  # Edges are counted in 1 / (have x count) of the whole, so that they are exact.
    while target < count:
        end = min((source + 1) * count, (target + 1) * have)
        weight = np.float32((end - edge) / have)
        row = first + source - (have if first + source >= have else 0)
        for b in range(width):
            out[target, b] += weight * rows[row, b]
        edge = end
        source += end == (source + 1) * count
        target += end == (target + 1) * have
    return out


def sample(plane: Floats, start: int, width: int) -> Floats:
    """(rows, 64) boxcars of `width` bins at even steps from `start`, for a pulse narrower than one of the 64 bins.

    Averaging by area would add the noise of the bins beside the pulse, and lose its S/N.
    """
    bins = plane.shape[1]
    columns = (start + np.arange(SIZE)[:, None] * bins // SIZE + np.arange(width)) % bins
    return np.ascontiguousarray(plane[:, columns].sum(axis=2))


@compiled
def _transpose(array: Floats) -> Floats:
    """The transpose, padded with zeros to 64 columns."""
    out = np.zeros((array.shape[1], SIZE), np.float32)
    for i in range(array.shape[0]):
        for j in range(array.shape[1]):
            out[j, i] = array[i, j]
    return out


@compiled
def standardise(plane: Floats, first_bin: int) -> Floats:
    """(64 bins, 64 rows), starting at `first_bin`, without baselines or gain. Rows past the plane's own are zero."""
    rows, bins = plane.shape
    means = np.empty(rows)
    energy = 0.0
    for i in range(rows):
        total, squares = 0.0, 0.0
        for b in range(bins):
            total += plane[i, b]
        mean = total / bins
        for b in range(bins):
            squares += (plane[i, b] - mean) * (plane[i, b] - mean)
        flat = squares <= 1e-27 * bins * mean * mean  # Zapped: only rounding is left.
        means[i] = np.nan if flat else mean
        energy += 0.0 if flat else squares
    gain = np.sqrt(rows * bins / energy) if energy > 0 else 0.0
    centred = np.zeros((rows, bins), np.float32)
    for i in range(rows):
        mean = means[i]
        if mean == mean:
            for b in range(bins):
                centred[i, b] = (plane[i, b] - mean) * gain
    if rows > SIZE:
        centred = _rebin(centred, SIZE, np.int64(0))
    return _rebin(_transpose(centred), SIZE, first_bin)


@compiled
def level_rows(plane: Floats, levelled: Floats, live: Floats) -> tuple[int, float]:
    """Fill `levelled` with a standardised plane whose loud rows are turned down, and `live` with 1 for rows of data.

    Returns how many those are, and the loudest row's level in median rows.
    """
    energy, gains = np.zeros(SIZE, np.float32), np.zeros(SIZE, np.float32)
    for b in range(SIZE):
        for i in range(SIZE):
            energy[i] += plane[b, i] * plane[b, i]
    count, loudest = 0, 0.0
    for i in range(SIZE):
        live[i] = energy[i] > 0
        count += energy[i] > 0
        loudest = max(loudest, energy[i])
    median = loudest
    for i in range(SIZE):  # The least energy that most live rows do not exceed.
        above = 0
        for j in range(SIZE):
            above += energy[j] > energy[i]
        if 2 * above < count:
            median = min(median, energy[i])
    for i in range(SIZE):
        if live[i]:
            gains[i] = min(1 / np.sqrt(median), LOUDEST_ROW / np.sqrt(energy[i]))
    for b in range(SIZE):
        for i in range(SIZE):
            levelled[b, i] = plane[b, i] * gains[i]
    return count, np.sqrt(loudest / median) if count else 1.0


@compiled
def draw(plane: Floats, rows: int, live_rows: int, centre_bin: int, image: Bytes) -> None:
    """Fill a (64 rows, 64 bins) image from a levelled plane, stretching its rows and centring `centre_bin`."""
    energy = np.float32(0)
    for b in range(SIZE):
        for i in range(SIZE):
            energy += plane[b, i] * plane[b, i]
    scale = np.float32(IMAGE_UNIT * np.sqrt(SIZE * live_rows / energy))
    rolled = np.empty((min(rows, SIZE), SIZE), np.float32)
    for b in range(SIZE):
        source = np.uint64((b + centre_bin + SIZE // 2) % SIZE)
        for i in range(len(rolled)):
            rolled[i, b] = plane[source, i]
    stretched = rolled if rows >= SIZE else _rebin(rolled, SIZE, np.int64(0))
    for i in range(SIZE):
        for b in range(SIZE):
            level = stretched[i, b] * scale + np.float32(IMAGE_ZERO + 0.5)
            level = level if level > 0 else np.float32(0)  # Unlike min and max, these are one instruction each.
            image[i, b] = np.int32(level if level < 255 else np.float32(255))
