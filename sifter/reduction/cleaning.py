"""Weigh a cube's profiles by their noise, and mask those that hold interference.

A bright pulsar raises a profile's variance just as interference does, so this takes two steps. `blind_weights` only
turns loud profiles down, which is enough to find the pulse. `informed_weights` then masks what is loud off that pulse.
A cell is one sub-band of one sub-integration.
"""

from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats
from sifter.base.compiling import compiled
from sifter.formats.cube import Cube, sum_planes
from sifter.reduction.significance import Pulse

# A sub-band's noise, as a multiple of the median sub-band's. Between the first two it is taken to follow the
# receiver's gain, as the signal does. Above that it is taken for interference, and from the last it is masked.
_QUIET_BAND, _NOISY_BAND, _RUINED_BAND = 0.7, 1.3, 5.0
_BLINDLY_FAIR_BAND = 2.5  # A sub-band that is noisier than this calls for a closer look.
_ZAPPED_VARIANCE = 1e-6  # A sub-band with this share of a loud one's variance holds only padding.
_LONE_SPIKE = 300.0  # No pulsar makes one cell so much louder, in variance, than all others at its time or frequency.
_ABSURD_VARIANCE = 1e12  # Nor does any make a cell so much louder than its sub-band.
_UNEXPLAINED_SHARE = 0.25  # A loud profile is kept if the pulse explains all but this share of its variance.
_PULSE_LEFTOVER = 0.1  # So much of a pulse's variance may be left when it is taken out of a profile.
_BLIND_WIDTH = 1 / 16  # Until the pulse is known, rows are judged by their noise at this width, in turns.
_EVEN_SPREAD = 0.15  # Weights that scatter by less than this share gain about 1% in S/N.
_HARMFUL_EXCESS = 0.03  # Loud cells call for a closer look if they add this share to the cube's variance.
_BRIGHT_CELL = 0.05  # So does a pulse that adds this share to the average cell's.


class Blind(NamedTuple):
    variances: Floats  # (sub-integrations, sub-bands) Zero is a cell with no data, and infinity one that is unusable.
    even_weights: Floats  # (sub-integrations, sub-bands) These scale every sub-band to one variance, and no more.
    weights: Floats  # These also turn down the loud cells and rows.
    has_loud_parts: bool
    are_even: bool  # Whether the weights are so alike that the file's own planes are as good.


def blind_weights(cube: Cube, time_phase: Floats, freq_phase: Floats) -> Blind:
    """The planes are the cube's unweighted sums. They show interference that is too weak to see in any one cell."""
    return Blind(*_blind_weights(cube.profiles, time_phase, freq_phase))


def needs_closer_look(blind: Blind, pulse: Pulse) -> bool:
    """Whether `informed_weights` could differ much from the blind ones."""
    return blind.has_loud_parts or pulse.snr**2 > _BRIGHT_CELL * blind.variances.size * len(pulse.is_on)


def level_loud_rows(plane: Floats) -> Floats:
    """The plane with its loud rows turned down, so that the pulse in it is one that lasts."""
    limits, _ = _row_limits(plane, np.ones(len(plane)), max(int(plane.shape[1] * _BLIND_WIDTH), 1))
    return plane * limits[:, None]


def informed_weights(cube: Cube, blind: Blind, profile: Floats, pulse: Pulse) -> tuple[Floats, Floats, Floats]:
    """The weights and the two planes that they give. The cube's shifts align it with `profile`, which holds `pulse`."""
    residuals = _residual_variances(*cube, profile, pulse.is_on)
    weights = _mask_cells(blind.variances, residuals, len(profile))
    time_phase, freq_phase = sum_planes(cube, weights)
    kept_subints = _find_quiet_rows(time_phase, profile, pulse.is_on, pulse.width)
    kept_subbands = _find_quiet_rows(freq_phase, profile, pulse.is_on, pulse.width)
    if kept_subints.all() and kept_subbands.all():
        return weights, time_phase, freq_phase
    weights *= np.outer(kept_subints, kept_subbands)
    return weights, *sum_planes(cube, weights)


def band_weights(cube: Cube, blind: Blind, profile: Floats, pulse: Pulse) -> Floats:
    """As `informed_weights`, but only whole sub-bands are weighed, and no usable cell is masked."""
    is_usable, loud = blind.even_weights > 0, _loud_ratio(len(profile) / 2)
    residuals = np.where(is_usable, _residual_variances(*cube, profile, pulse.is_on), 0.0)
    weights: Floats = _weigh_bands(_noise_levels(blind.variances, residuals, loud), _NOISY_BAND) * is_usable
    return weights


@compiled
def masked_share(variances: Floats, weights: Floats) -> float:
    """The share of the cells with data whose weight is zero."""
    masked, cells = 0, 0
    for i in range(variances.shape[0]):
        for j in range(variances.shape[1]):
            cells += variances[i, j] > 0
            masked += (variances[i, j] > 0) & (weights[i, j] == 0)
    return masked / max(cells, 1)


@compiled
def _blind_weights(
    profiles: Floats, time_phase: Floats, freq_phase: Floats
) -> tuple[Floats, Floats, Floats, bool, bool]:
    subints, subbands, bins = profiles.shape
    variances, loud = _variances(profiles), _loud_ratio(bins / 2)
    levels = _band_levels(variances, loud)
    _condemn_spikes(variances, levels, loud)
    of_band = _weigh_bands(levels, np.inf)  # What makes a sub-band loud may be the pulsar.
    width = max(int(bins * _BLIND_WIDTH), 1)
    subint_limits, loud_subints = _row_limits(time_phase, np.ones(subints), width)
    subband_limits, loud_subbands = _row_limits(freq_phase, of_band, width)

    even_weights, weights = np.empty((subints, subbands)), np.empty((subints, subbands))
    excess, total, unusable = 0.0, 0.0, 0
    for i in range(subints):
        for j in range(subbands):
            usable = (variances[i, j] > 0) & (variances[i, j] < np.inf)
            variance, weight = variances[i, j] if usable else 0.0, of_band[j] if usable else 0.0
            limit = min(subint_limits[i], subband_limits[j])
            if variance > loud * levels[j]:
                limit = min(limit, np.sqrt(loud * levels[j] / variance))
                excess += weight * weight * variance
            total += weight * weight * levels[j]
            unusable += variances[i, j] == np.inf
            even_weights[i, j], weights[i, j] = weight, weight * limit
    has_noisy_band = _BLINDLY_FAIR_BAND**2 * _typical_level(levels) < levels.max()
    has_loud_parts = loud_subints or loud_subbands or has_noisy_band or excess > _HARMFUL_EXCESS * total
    live = of_band[of_band > 0]
    are_even = not (has_loud_parts or unusable) and (len(live) == 0 or live.std() < _EVEN_SPREAD * live.mean())
    return variances, even_weights, weights, has_loud_parts, are_even


@compiled
def _variances(profiles: Floats) -> Floats:
    subints, subbands, bins = profiles.shape
    variances = np.empty((subints, subbands))
    for i in range(subints):
        for j in range(subbands):
            first, total, squares = profiles[i, j, 0], 0.0, 0.0
            for b in range(bins):
                value = profiles[i, j, b] - first
                total += value
                squares += value * value
            variance = (squares - total * total / bins) / bins
            is_flat = variance <= 1e-27 * first * first + 1e-250  # Only rounding is left.
            variances[i, j] = np.inf if not abs(variance) < 1e250 else 0.0 if is_flat else variance
    return variances


@compiled
def _loud_ratio(freedom: float) -> float:
    """Noise with so many degrees of freedom exceeds its mean variance by this factor about once in 10,000."""
    return float(1 + 4 * np.sqrt(2 / freedom) + 10 / freedom)


@compiled
def _band_levels(variances: Floats, loud: float) -> Floats:
    """Each sub-band's mean variance without its loud cells. They are dropped until none is left, or half are gone."""
    subints, subbands = variances.shape
    levels, live = np.full(subbands, 1e290), np.zeros(subbands)
    totals, counts, has_changed = np.empty(subbands), np.empty(subbands), True
    while has_changed:
        totals[:], counts[:], has_changed = 0.0, 0.0, False
        for i in range(subints):
            for j in range(subbands):
                counts_here = (variances[i, j] > 0) & (variances[i, j] <= loud * levels[j])
                totals[j] += variances[i, j] if counts_here else 0.0
                counts[j] += 1.0 if counts_here else 0.0
        for j in range(subbands):
            live[j], mean = max(live[j], counts[j]), totals[j] / max(counts[j], 1.0)
            if mean < 0.98 * levels[j] and 2 * counts[j] >= live[j]:
                levels[j], has_changed = mean, True
    return levels


@compiled
def _noise_levels(variances: Floats, residuals: Floats, loud: float) -> Floats:
    """Each sub-band's level off the pulse. What a very bright pulse leaves behind there is not taken for noise."""
    levels = _band_levels(residuals, loud)
    typical, of_pulse = _typical_level(levels), _band_levels(variances, loud) - levels
    noise: Floats = np.maximum(levels - _PULSE_LEFTOVER * of_pulse, np.minimum(levels, typical))
    return noise


@compiled
def _condemn_spikes(variances: Floats, levels: Floats, loud: float) -> None:
    """Mark as unusable the cells that no pulsar could have made."""
    subints, subbands = variances.shape
    for i in range(subints):
        for j in range(subbands):
            if not _LONE_SPIKE * loud * levels[j] < variances[i, j] < np.inf:
                continue
            ratio, has_company = variances[i, j] / levels[j], False
            for other in range(subints + subbands if ratio < _ABSURD_VARIANCE else 0):
                row, column = (other, j) if other < subints else (i, other - subints)
                if (row != i or column != j) and ratio * levels[column] < _LONE_SPIKE * variances[row, column] < np.inf:
                    has_company = True
                    break
            if not has_company:
                variances[i, j] = np.inf


@compiled
def _quantile(values: Floats, above: float, share: float) -> float:
    """The value at that share of the way up those that are finite and exceed `above`; zero if there are none."""
    ranked = np.sort(values)  # NaN comes last.
    first, end = 0, len(ranked)
    while end > 0 and not ranked[end - 1] < np.inf:
        end -= 1
    while first < end and ranked[first] <= above:
        first += 1
    return float(ranked[first + int(share * (end - first - 1))]) if first < end else 0.0


@compiled
def _typical_level(levels: Floats) -> float:
    median = _quantile(levels, 0.0, 0.5)
    if median > _ZAPPED_VARIANCE * levels.max():
        return median
    return _quantile(levels, _ZAPPED_VARIANCE * _quantile(levels, 0.0, 0.85), 0.5)


@compiled
def _weigh_bands(levels: Floats, noisy: float) -> Floats:
    typical, weights = _typical_level(levels), np.zeros(len(levels))
    for j in range(len(levels)):
        if levels[j] > 0:
            noise = np.sqrt(levels[j] / typical)
            weights[j] = min(1.0, noisy / noise) / max(noise, _QUIET_BAND)
    return weights


@compiled
def _smooth(plane: Floats, width: int) -> Floats:
    """Each row without its first value, which takes its baseline away, and smoothed by a centred boxcar."""
    rows, bins = plane.shape
    smooth, padded = np.empty((rows, bins)), np.empty(bins + width + 1)
    for i in range(rows):
        padded[0] = 0.0
        for b in range(bins + width):
            source = b - width // 2
            source += bins if source < 0 else -bins if source >= bins else 0
            padded[b + 1] = padded[b] + (plane[i, np.uint64(source)] - plane[i, 0])
        for b in range(bins):
            smooth[i, b] = padded[np.uint64(b + width)] - padded[b]
    return smooth


@compiled
def _row_limits(plane: Floats, weights: Floats, width: int) -> tuple[Floats, bool]:
    """The factors that turn a plane's loud rows down to the edge of loudness, and whether there are any such rows."""
    rows, bins = plane.shape
    blocks, power = bins // width, np.empty(rows)
    for i in range(rows):
        total, squares = 0.0, 0.0
        for block in range(blocks):
            value = 0.0
            for b in range(block * width, (block + 1) * width):
                value += plane[i, np.uint64(b)] - plane[i, 0]
            total, squares = total + value, squares + value * value
        is_flat = squares <= 1e-24 * bins * width * plane[i, 0] * plane[i, 0]
        power[i] = 0.0 if is_flat else (squares - total * total / blocks) * weights[i] * weights[i]
    most, limits = _loud_ratio(blocks - 1.0) * _quantile(power, 0.0, 0.5), np.ones(rows)
    for i in range(rows):
        if most < power[i] < np.inf:
            limits[i] = np.sqrt(most / power[i])
    return limits, bool(limits.min() < 1)


@compiled
def _residual_variances(
    profiles: Floats, subint_shifts: Floats, subband_shifts: Floats, template: Floats, is_on: Bools
) -> Floats:
    """Each profile's variance without the pulse.

    That is its variance off the pulse or, if less, what is left once the template is fitted to it. The first allows
    for a pulse that changes shape, and the second for one that fills the turn.
    """
    subints, subbands, bins = profiles.shape
    shape, is_off = np.empty(2 * bins), np.empty(2 * bins)
    centred = template - template.mean()
    shape[:bins] = shape[bins:] = centred / np.sqrt((centred * centred).sum() + 1e-300)
    for b in range(2 * bins):
        is_off[b] = 0.0 if is_on[b % bins] else 1.0
    off_bins = is_off.sum() / 2
    residuals, earlier = np.empty((subints, subbands)), np.empty(subbands, np.int64)
    for j in range(subbands):
        earlier[j] = int(np.floor(subband_shifts[j] + 0.5)) % bins
    for i in range(subints):
        later = int(np.floor(subint_shifts[i] + 0.5)) % bins
        for j in range(subbands):
            start = later - earlier[j]
            offset = np.uint64(start + bins if start < 0 else start)
            first, total, squares, off_total, off_squares, height = profiles[i, j, 0], 0.0, 0.0, 0.0, 0.0, 0.0
            for b in range(bins):
                value, at = profiles[i, j, b] - first, offset + np.uint64(b)
                total, squares, height = total + value, squares + value * value, height + value * shape[at]
                off_total, off_squares = off_total + value * is_off[at], off_squares + value * value * is_off[at]
            whole = squares - total * total / bins
            residual = (whole - max(height, 0.0) ** 2) / bins
            if off_bins >= max(bins / 4, 4):
                residual = min(residual, (off_squares - off_total * off_total / off_bins) / (off_bins - 1))
            residuals[i, j] = max(residual, 1e-9 * whole / bins)
    return residuals


@compiled
def _mask_cells(variances: Floats, residuals: Floats, bins: int) -> Floats:
    subints, subbands = variances.shape
    for i in range(subints):
        for j in range(subbands):
            if not 0 < variances[i, j] < np.inf:
                residuals[i, j] = 0.0
    loud = _loud_ratio(bins / 2)
    levels = _noise_levels(variances, residuals, loud)
    of_band = _weigh_bands(levels, _NOISY_BAND) * (levels <= _RUINED_BAND**2 * _typical_level(levels))
    weights = np.zeros((subints, subbands))
    for i in range(subints):
        masked, explained = 0, 0
        for j in range(subbands):
            if residuals[i, j] > max(loud * levels[j], _UNEXPLAINED_SHARE * variances[i, j]):
                masked += 1
            elif residuals[i, j] > 0:
                weights[i, j] = of_band[j]
                explained += variances[i, j] > loud * levels[j]
        # Dedispersion drags a burst across the pulse, where some of its cells would pass for the pulsar's.
        for j in range(subbands if masked > explained else 0):
            if variances[i, j] > loud * levels[j]:
                weights[i, j] = 0.0
    return weights


@compiled
def _find_quiet_rows(plane: Floats, template: Floats, is_on: Bools, width: int) -> Bools:
    """Which rows are not loud off the pulse, when smoothed to its width."""
    rows, bins = plane.shape
    width = max(min(width, bins // 8), 1)
    smooth = _smooth(plane, width).reshape(rows, 1, bins)
    smooth_template = _smooth(template.reshape(1, bins), width)[0]
    variances = _variances(smooth)[:, 0].copy()
    residuals = _residual_variances(smooth, np.zeros(rows), np.zeros(1), smooth_template, is_on)[:, 0].copy()
    most = _loud_ratio(0.7 * bins / width) * _quantile(residuals, 0.0, 0.5)
    quiet: Bools = residuals <= np.maximum(most, _UNEXPLAINED_SHARE * variances)
    return quiet
