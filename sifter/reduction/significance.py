"""Measure a plane's S/N at the plane's own resolution.

The noise at each pulse width comes from the scatter between rows, smoothed to that width. So correlated bins and
red noise lower the S/N by as much as they should, with no help from the file's header.
"""

from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints
from sifter.base.compiling import compiled

_MOST_COMPONENTS, _MOST_ROUNDS = 8, 4
# A further component of the profile counts from this S/N, or from the second where the noise is not white.
_COMPONENT_SNR, _RED_COMPONENT_SNR = 4.0, 6.0
_ON_PULSE_SNR = 3.5  # A bin is on the pulse if a boxcar that covers it is so far above the profile's lower quartile.
_MOST_CORRELATED_BINS = 1.8  # Noise counts as white if it is correlated over fewer bins than this.
_FEWEST_BOXCARS = 20  # So many independent boxcars measure their own noise well enough.
_BASELINE_PARTS = 6  # A local baseline is the mean over one part in so many of a turn.
_WORTHWHILE_GAIN = 1.2  # Another way of measuring must raise the S/N by this factor, or chance would favour noise.
_BRIGHT_SNR = 12.0  # From this S/N the pulse's own changes can swell the scatter, so the noise is measured again.


class Pulse(NamedTuple):
    snr: float  # All the profile's significant components together, so it is close to a matched filter's.
    width: int  # The best boxcar's width and first bin.
    start: int
    is_on: Bools  # (bins,) where the profile stands above its baseline.
    rows: int  # So many rows hold data. With fewer than two there is no scatter, and the S/N is 0.


def find_pulse(plane: Floats) -> Pulse:
    """Rows that are flat or not finite are left out."""
    return Pulse(*_find_pulse(plane))


@compiled
def _find_pulse(plane: Floats) -> tuple[float, int, int, Bools, int]:
    bins, columns = plane.shape[1], _centred_columns(plane)
    rows, is_on = columns.shape[1], np.zeros(bins, np.bool_)
    if rows < 2:
        return 0.0, 1, 0, is_on, rows
    widths = _widths(bins)
    snr, width, start, is_white = _measure(columns, widths, is_on)
    if not is_white and bins >= 2 * _BASELINE_PARTS and width <= bins // _BASELINE_PARTS:
        # Against red noise, a narrow pulse is better measured from the baseline beside it.
        narrow, is_on_narrow = widths[widths <= bins // _BASELINE_PARTS // 2], np.zeros(bins, np.bool_)
        local = _measure(_without_baseline(columns, bins // _BASELINE_PARTS // 2), narrow, is_on_narrow)
        if local[0] > _WORTHWHILE_GAIN * snr:
            return local[0], local[1], local[2], is_on | is_on_narrow, rows
    return snr, width, start, is_on, rows


@compiled
def _measure(columns: Floats, widths: Ints, is_on: Bools) -> tuple[float, int, int, bool]:
    """Fill `is_on`. Returns the S/N, the best boxcar's width and first bin, and whether the noise is white."""
    bins, rows = columns.shape
    profile = np.zeros(bins)
    for b in range(bins):
        for i in range(rows):
            profile[b] += columns[b, i]
    noise = _noise_beside_peak(columns, profile, widths)
    snr, best, start = _best_boxcar(profile, widths, noise)
    for _ in range(_MOST_ROUNDS):  # Lower noise shows more of the pulse's wings, which lowers the noise again.
        _mark_pulse(profile, widths[best], noise[best], is_on)
        is_on[start], earlier_snr = True, snr
        if snr > _BRIGHT_SNR:
            _lower_to_off_pulse_noise(columns, is_on, widths, noise)
            snr, best, start = _best_boxcar(profile, widths, noise)
        if snr < _WORTHWHILE_GAIN * earlier_snr:
            break
    is_white = True
    for w in range(len(widths)):
        is_white &= widths[w] > 4 * widths[best] or noise[w] ** 2 < _MOST_CORRELATED_BINS * widths[w] * noise[0] ** 2
    return _sum_components(profile, widths, noise, is_white), widths[best], start, is_white


@compiled
def _without_baseline(columns: Floats, reach: int) -> Floats:
    """Each bin less the mean of those within `reach` of it."""
    bins, rows = columns.shape
    flat, window = np.empty_like(columns), np.zeros(rows, np.float32)
    for b in range(-reach, reach + 1):
        window += columns[b]
    for b in range(bins):
        entering, leaving = (b + reach + 1) % bins, (b - reach) % bins
        for i in range(rows):
            flat[b, i] = columns[b, i] - window[i] / np.float32(2 * reach + 1)
            window[i] += columns[entering, i] - columns[leaving, i]
    return flat


@compiled
def _centred_columns(plane: Floats) -> Floats:
    """(bins, rows with data), without baselines or gain."""
    rows, bins = plane.shape
    means, live = np.empty(rows), np.empty(rows, np.int64)
    count, energy = 0, 0.0
    for i in range(rows):
        total, squares = 0.0, 0.0
        for b in range(bins):
            total += plane[i, b]
        mean = total / bins
        for b in range(bins):
            squares += (plane[i, b] - mean) * (plane[i, b] - mean)
        if 1e-27 * bins * mean * mean + 1e-250 < squares < 1e300:
            means[count], live[count] = mean, i
            count, energy = count + 1, energy + squares
    columns, gain = np.empty((bins, count), np.float32), 1 / np.sqrt(energy)
    for row in range(count):
        for b in range(bins):
            columns[b, row] = (plane[live[row], b] - means[row]) * gain
    return columns


@compiled
def _widths(bins: int) -> Ints:
    """1, 2, 3, 4, 6, 8, 12 and so on, up to half a turn."""
    widths, count, width = np.empty(64, np.int64), 0, 1
    while width <= bins // 2:
        widths[count] = width
        count += 1
        is_power_of_two = width & (width - 1) == 0
        width = max(width * 3 // 2, 2) if is_power_of_two else width * 4 // 3
    return widths[:count]


@compiled
def _running_sums(columns: Floats) -> Floats:
    bins, rows = columns.shape
    sums = np.zeros((bins + bins // 2 + 1, rows), np.float32)
    for b in range(bins + bins // 2):
        source = np.uint64(b - bins if b >= bins else b)
        for i in range(rows):
            sums[b + 1, i] = sums[b, i] + columns[source, i]
    return sums


@compiled
def _variance_of_sum(sums: Floats, start: int, width: int) -> float:
    """The variance of one boxcar of the summed profile, from its scatter between the rows."""
    rows, first, end = sums.shape[1], np.uint64(start), np.uint64(start + width)
    total, squares = np.float32(0), np.float32(0)
    for i in range(rows):
        value = sums[end, i] - sums[first, i]
        total += value
        squares += value * value
    return float(max(squares - total * total / rows, 1e-6 * squares) * rows / (rows - 1))


@compiled
def _noise_beside_peak(columns: Floats, profile: Floats, widths: Ints) -> Floats:
    """The deviation of a boxcar of each width, leaving out the boxcars that overlap the highest."""
    bins, sums, noise = len(profile), _running_sums(columns), np.empty(len(widths))
    for w in range(len(widths)):
        width = widths[w]
        peak, guard = _highest_boxcar(profile, width)[1], max(min(width, bins // 4), 1)
        total, count = 1e-12, 0
        for b in range(guard, bins - guard + 1, max(width // 3, 1)):  # Closer boxcars would add little.
            total += _variance_of_sum(sums, peak + b - (bins if peak + b >= bins else 0), width)
            count += 1
        noise[w] = max(np.sqrt(total / count), _least_noise(noise, widths, w, bins, columns.shape[1]))
    return noise


@compiled
def _least_noise(noise: Floats, widths: Ints, w: int, bins: int, rows: int) -> float:
    """A few wide boxcars in a few rows can be quiet by chance. Their noise is then taken to be at least white."""
    if w == 0 or (rows - 1) * bins >= _FEWEST_BOXCARS * widths[w]:
        return 0.0
    return float(noise[w - 1] * np.sqrt(widths[w] * (bins - widths[w]) / (widths[w - 1] * (bins - widths[w - 1]))))


@compiled
def _lower_to_off_pulse_noise(columns: Floats, is_on: Bools, widths: Ints, noise: Floats) -> None:
    """A pulse that varies moves each row's mean, and so every other bin. Here the baseline is taken off the pulse."""
    bins, rows = columns.shape
    baselines, off_bins = np.zeros(rows, np.float32), 0
    for b in range(bins):
        off_bins += not is_on[b]
        for i in range(0 if is_on[b] else rows):
            baselines[i] += columns[b, i]
    sums = _running_sums(columns - baselines / np.float32(max(off_bins, 1)))
    for w in range(len(widths)):
        width, total, count, clear = widths[w], 1e-12, 0, 0
        for b in range(bins + width - 1 if 4 * width <= off_bins else 0):
            clear = 0 if is_on[b % bins] else clear + 1
            if clear >= width and (clear - width) % max(width // 3, 1) == 0:
                total += _variance_of_sum(sums, b + 1 - width, width)
                count += 1
        if count:
            lost_to_baseline = (1 - width / off_bins) / (1 - width / bins)
            least = _least_noise(noise, widths, w, off_bins, rows)
            noise[w] = min(noise[w], max(np.sqrt(total / count / lost_to_baseline), least))


@compiled
def _highest_boxcar(profile: Floats, width: int) -> tuple[float, int]:
    bins, total = len(profile), 0.0
    for b in range(width):
        total += profile[b]
    highest, start = total, 0
    for b in range(1, bins):
        last = b + width - 1
        total += profile[last - bins if last >= bins else last] - profile[b - 1]
        if total > highest:
            highest, start = total, b
    return highest, start


@compiled
def _best_boxcar(profile: Floats, widths: Ints, noise: Floats) -> tuple[float, int, int]:
    """Its S/N, its place among the widths, and its first bin."""
    best_snr, best, best_start = 0.0, 0, 0
    for w in range(len(widths)):
        height, start = _highest_boxcar(profile, widths[w])
        if height / noise[w] > best_snr:
            best_snr, best, best_start = height / noise[w], w, start
    return best_snr, best, best_start


@compiled
def _mark_pulse(profile: Floats, width: int, noise: float, is_on: Bools) -> None:
    bins, heights = len(profile), np.zeros(len(profile))
    for b in range(width):
        heights[0] += profile[b]
    for b in range(1, bins):
        heights[b] = heights[b - 1] + profile[(b + width - 1) % bins] - profile[b - 1]
    # Where the profile is the baseline for over half a turn, the mean of its low boxcars is near their lower quartile.
    total, count = 0.0, 1e-30
    for b in range(bins):
        if heights[b] <= 0:
            total, count = total + heights[b], count + 1
    covered = 0
    for b in range(bins + width):
        covered = width if heights[b % bins] > total / count + _ON_PULSE_SNR * noise else max(covered - 1, 0)
        is_on[b % bins] |= covered > 0


@compiled
def _sum_components(profile: Floats, widths: Ints, noise: Floats, is_white: bool) -> float:
    """Take the best boxcar out of the profile again and again, and add their S/N in quadrature.

    Unless the noise is white, a boxcar's neighbours are not independent of it, so its whole peak goes with it.
    """
    bins, squares = len(profile), 0.0
    for component in range(_MOST_COMPONENTS):
        snr, best, start = _best_boxcar(profile, widths, noise)
        if component and snr < (_COMPONENT_SNR if is_white else _RED_COMPONENT_SNR):
            break
        squares += snr * snr
        width, height = widths[best], snr * noise[best]
        if is_white:
            for b in range(bins):
                profile[b] -= height / width if (b - start) % bins < width else -height / (bins - width)
            continue
        first, end = start, start + width
        while end - first < bins and profile[(first - 1) % bins] > 0:
            first -= 1
        while end - first < bins and profile[end % bins] > 0:
            end += 1
        for b in range(first, end):
            profile[b % bins] = 0
    return float(np.sqrt(squares))
