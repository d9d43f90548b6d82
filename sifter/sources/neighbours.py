"""Find the pairs of detections that are worth comparing, a block at a time, so that memory stays flat in a flood.

Each function yields (rows of `first`, rows of `second`). Which pairs are found does not depend on what else is given.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints, Records, take_rows

Pairs = Iterator[tuple[Ints, Ints]]
EVERYWHERE_DEG = 180.0
_AXIS = np.array([0.6, 0.64, 0.48])  # The sky is cut into strips across this direction. Any would do.
_BLOCK_PAIRS = 1 << 17
_LARGEST_LOG = 49.0  # A frequency's logarithm is held within this of 0, so that strips keep apart in one sort key.
_MARGIN = 1e-6  # Ranges are so much wider than asked for, against rounding. The exact test follows.


def along(detections: Records) -> Floats:
    """A coordinate on the sky, in which two positions differ by no more than their distance in radians."""
    coordinate: Floats = detections["direction"] @ _AXIS
    return coordinate


def is_within(first: Floats, second: Floats, reach_deg: Floats | float) -> Bools:
    """Whether two unit vectors are at most so far apart."""
    step = first - second
    within: Bools = np.einsum("...i,...i", step, step) <= (2.000001 * np.sin(np.radians(reach_deg) / 2)) ** 2
    return within


def in_box_around(detections: Records, reach_deg: Floats, parts: Iterable[Records]) -> Iterator[Records]:
    """Each part without most rows that are out of every detection's reach, such as a drift scan's other strips."""
    directions, reach = detections["direction"], 1.01 * np.radians(reach_deg)[:, None]
    low, high = (directions - reach).min(axis=0, initial=1), (directions + reach).max(axis=0, initial=-1)
    for part in parts:
        yield take_rows(part, ((part["direction"] >= low) & (part["direction"] <= high)).all(axis=1))


def alike(first: Records, second: Records, share: Floats | float, reach_deg: Floats | float) -> Pairs:
    """Those whose frequencies agree to this share, within so many degrees. A block has all of a row's pairs."""
    if not (len(first) and len(second)):
        return
    shares, reaches = np.broadcast_to(np.minimum(share, 0.5), len(first)), np.broadcast_to(reach_deg, len(first))
    width = np.radians(reaches.max()) + _MARGIN
    logs = [np.clip(np.log(side["frequency_hz"]), -_LARGEST_LOG, _LARGEST_LOG) for side in (first, second)]
    strips = [np.floor(along(side) / width) for side in (first, second)]
    centres = 4 * _LARGEST_LOG * (strips[0] + np.array([[-1], [0], [1]])) + logs[0]
    directions = first["direction"].copy(), second["direction"].copy()
    for rows, others in in_ranges(4 * _LARGEST_LOG * strips[1] + logs[1], centres, shares + _MARGIN):
        near = is_within(directions[0][rows], directions[1][others], reaches[rows])
        near &= abs(logs[0][rows] - logs[1][others]) <= shares[rows]
        yield rows[near], others[near]


def alike_or_unplaced(first: Records, second: Records, share: Floats, reach_deg: float) -> Pairs:
    """As `alike`, but one without a position may be anywhere."""
    placed, others_placed = first["located"], second["located"]
    for chosen, others_chosen, reach in (
        (placed, others_placed, reach_deg),
        (placed, ~others_placed, EVERYWHERE_DEG),
        (~placed, np.ones(len(second), np.bool_), EVERYWHERE_DEG),
    ):
        if chosen.any() and others_chosen.any():
            rows, others = np.flatnonzero(chosen), np.flatnonzero(others_chosen)
            for i, j in alike(first[rows], second[others], share[rows], reach):
                yield rows[i], others[j]


def nearby(first: Records, second: Records, reach_deg: Floats) -> Pairs:
    """Those within so many degrees, at any frequency."""
    for rows, others in in_ranges(along(second), along(first)[None], np.radians(reach_deg) + _MARGIN):
        near = is_within(first["direction"][rows], second["direction"][others], reach_deg[rows])
        yield rows[near], others[near]


def in_ranges(values: Floats, centres: Floats, half_widths: Floats) -> Pairs:
    """Each row has a column of `centres`, and is paired with the values that are within its half-width of one."""
    order = np.argsort(values)
    starts = np.searchsorted(values[order], centres - half_widths, "left").T
    stops = np.searchsorted(values[order], centres + half_widths, "right").T
    counts = np.where(np.isfinite(centres + half_widths).T, stops - starts, 0)
    blocks = np.cumsum(counts.sum(axis=1)) // _BLOCK_PAIRS
    for rows in np.split(np.arange(len(counts)), 1 + np.flatnonzero(np.diff(blocks))):
        lengths = counts[rows].ravel()
        ranges = np.repeat(np.arange(len(lengths)), lengths)
        places = np.arange(len(ranges)) + (starts[rows].ravel() + lengths - np.cumsum(lengths))[ranges]
        yield rows[ranges // len(centres)], order[places]
