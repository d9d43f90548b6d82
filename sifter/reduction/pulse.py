"""Measure the pulse in one plane: how significant it is, and how evenly it is spread over the rows.

The noise at each pulse width comes from the scatter between rows, smoothed to that width. So correlated bins and
red noise lower the S/N by as much as they should, with no help from the file's header.
"""

import numpy as np

from sifter.base.arrays import Floats
from sifter.base.compiling import compiled
from sifter.reduction.planes import SIZE

WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)  # Boxcar widths, in bins.
_CHUNKS = 8

MEASURES = (
    *(f"snr_width_{width}" for width in WIDTHS),
    *(f"power_width_{width}" for width in WIDTHS),
    "flicker",  # Scatter between rows on the pulse, over that off it.
    "rows",
    "loudest_row",
    "rows_in_favour",
    "top_row_share",
    "participation",
    "smoothness",
    *(f"share_{chunk}" for chunk in range(_CHUNKS)),
)
_SPREAD = 2 * len(WIDTHS) + 3


@compiled
def _running_sums(plane: Floats) -> Floats:
    sums = np.zeros((SIZE + SIZE // 2 + 1, SIZE), np.float32)
    for b in range(SIZE + SIZE // 2):
        for i in range(SIZE):
            sums[b + 1, i] = sums[b, i] + plane[b % SIZE, i]
    return sums


@compiled
def _search(sums: Floats, rows: int, measures: Floats) -> tuple[float, int, int]:
    """The best boxcar's S/N, width and first bin. Fills the measures up to `flicker`."""
    signal, scatter = np.empty(SIZE), np.empty(SIZE)
    best_snr, best_width, best_start = -1.0, 1, 0
    for w in range(len(WIDTHS)):
        width = WIDTHS[w]
        start, power, all_noise = 0, 0.0, 0.0
        for b in range(SIZE):
            total, squares, end = np.float32(0), np.float32(0), np.uint64(b + width)
            for i in range(SIZE):
                value = sums[end, i] - sums[b, i]
                total += value
                squares += value * value
            signal[b] = total
            scatter[b] = max(squares - signal[b] * signal[b] / rows, 1e-6 * squares) * rows / max(rows - 1, 1)
            power += signal[b] * signal[b]
            all_noise += scatter[b]
            if total > signal[start]:
                start = b
        guard = min(width, SIZE // 4)  # Keep a varying pulse out of the noise.
        noise = 1e-12
        for b in range(guard, SIZE - guard + 1):
            noise += scatter[(start + b) % SIZE] / (SIZE - 2 * guard + 1)
        snr = signal[start] / np.sqrt(noise)
        measures[w] = np.log1p(min(max(snr, 0.0), 100.0))
        measures[len(WIDTHS) + w] = np.log1p(min(power / (all_noise + 1e-12), 1000.0))
        if snr > best_snr:
            best_snr, best_width, best_start = snr, width, start
            measures[2 * len(WIDTHS)] = np.log1p(min(scatter[start] / noise, 100.0))
    return best_snr, best_width, best_start


@compiled
def _spread(sums: Floats, live: Floats, width: int, measures: Floats) -> None:
    """Fill the last measures from each row's agreement with the sum of the others."""
    agreement = np.zeros(SIZE, np.float32)
    for b in range(SIZE):
        total, end = np.float32(0), np.uint64(b + width)
        for i in range(SIZE):
            total += sums[end, i] - sums[b, i]
        for i in range(SIZE):
            value = sums[end, i] - sums[b, i]
            agreement[i] += value * (total - value)
    rows, in_favour, net, gross, squares, top = 0, 0, 0.0, 1e-30, 1e-30, 0.0
    for i in range(SIZE):
        if live[i]:
            share = np.float64(agreement[i])
            agreement[rows] = share
            rows += 1
            in_favour += 1 if share > 0 else 0
            net, gross, squares, top = net + share, gross + abs(share), squares + share * share, max(top, share)
    neighbours = 0.0
    for i in range(rows - 1):
        neighbours += (agreement[i] - net / rows) * (agreement[i + 1] - net / rows)
    measures[0] = in_favour / rows
    measures[1] = np.log1p(rows * top / gross)
    measures[2] = net * abs(net) / (rows * squares)
    measures[3] = neighbours / (squares - net * net / rows + 1e-3 * squares)
    for piece in range(rows * _CHUNKS):
        measures[4 + piece // rows] += agreement[piece // _CHUNKS] / gross


@compiled
def measure(plane: Floats, live: Floats, rows: int, loudest: float, measures: Floats) -> tuple[float, int, int]:
    """Fill zeroed `measures`, given so many live `rows`. Returns the best boxcar's S/N, width and first bin."""
    sums = _running_sums(plane)
    snr, width, start = _search(sums, rows, measures)
    measures[_SPREAD - 2] = np.log(rows)
    measures[_SPREAD - 1] = min(np.log(loudest), 4.0)
    _spread(sums, live, width, measures[_SPREAD:])
    return snr, width, start


@compiled
def sum_rows(plane: Floats, centre_bin: int, profile: Floats) -> None:
    """Fill `profile`, scaled from 0 to 1, with `centre_bin` in the middle."""
    low, high = np.inf, -np.inf
    for b in range(SIZE):
        total, source = np.float32(0), (b + centre_bin + SIZE // 2) % SIZE
        for i in range(SIZE):
            total += plane[source, i]
        profile[b] = total
        low, high = min(low, float(total)), max(high, float(total))
    for b in range(SIZE):
        profile[b] = (profile[b] - low) / (high - low + 1e-30)


@compiled
def moments(values: Floats, scale: float, out: Floats) -> None:
    """Lyon's four statistics of `scale` x `values`: mean, standard deviation, skewness and excess kurtosis."""
    mean, second, third, fourth = 0.0, 0.0, 0.0, 0.0
    for value in values:
        mean += value / np.float64(len(values))
    for value in values:
        deviation = value - mean
        term = deviation * deviation / len(values)
        second, third, fourth = second + term, third + term * deviation, fourth + term * deviation * deviation
    flat = second <= 1e-12 * mean * mean
    out[0] = scale * mean
    out[1] = scale * np.sqrt(second)
    out[2] = 0.0 if flat else third / (second * np.sqrt(second))
    out[3] = 0.0 if flat else fourth / (second * second) - 3
