"""Split a dataset so that no pulsar and no observation is on both sides."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sifter.arrays import Bools, Floats, Ints
from sifter.models.datasets import Dataset

# Unnamed pulsars are taken for one if their DMs agree and their periods are in a simple ratio. Joining two
# different ones costs little, so the tolerances are wide.
_RATIOS = np.unique([a / b for a in range(1, 9) for b in range(1, 21)])
_PERIOD_TOLERANCE = 3e-4
_DM_TOLERANCE = (2.0, 0.05)  # Absolute and relative.
_SAME_START_DAYS = 5 / 86400


def find_groups(dataset: Dataset) -> Ints:
    """A number for each record, shared by all that are linked through a source, an observation or a background."""
    about, mjd = dataset.about, dataset.records["mjd"]
    by_time = np.argsort(mjd)  # The beams of one pointing start together and share its interference.
    together = np.diff(mjd[by_time]) < _SAME_START_DAYS
    links = [(by_time[:-1][together], by_time[1:][together]), *_alike_pulsars(dataset)]
    for keys, named in (
        (about["id"], True),
        (about["source"], about["source"] != ""),
        (about["observation"], about["observation"] != ""),
    ):
        rows = np.flatnonzero(np.broadcast_to(named, len(keys)))
        _, first, which = np.unique(keys[rows], return_index=True, return_inverse=True)
        links.append((rows, rows[first[which]]))
    ends = tuple(map(np.concatenate, zip(*links, strict=True)))
    groups: Ints = connected_components(coo_array((np.ones(len(ends[0])), ends), (len(about),) * 2), directed=False)[1]
    return groups


def _alike_pulsars(dataset: Dataset) -> Iterator[tuple[Ints, Ints]]:
    period_s, dm = dataset.records["period_s"], dataset.records["dm"]
    rows = np.flatnonzero(dataset.about["is_pulsar"] & ~dataset.is_injected & np.isfinite(period_s + dm))
    rows = rows[np.argsort(dm[rows])]
    ends = np.searchsorted(dm[rows], _DM_TOLERANCE[0] + dm[rows] * (1 + _DM_TOLERANCE[1]), side="right")
    for place, (row, end) in enumerate(zip(rows, ends, strict=True)):
        others = rows[place + 1 : end]
        ratios = period_s[others] / period_s[row]
        alike = others[_is_simple(ratios) | _is_simple(1 / ratios)]
        yield np.full(len(alike), row), alike


def _is_simple(ratios: Floats) -> Bools:
    low, high = (np.searchsorted(_RATIOS, ratios * (1 + side * _PERIOD_TOLERANCE)) for side in (-1, 1))
    return high > low


def deal_folds(dataset: Dataset, count: int, seed: int) -> Ints:
    """Each record's fold, from 0. Whole groups are dealt, the largest first, to keep each class even over the folds."""
    groups, real = find_groups(dataset), ~dataset.is_injected
    sizes = np.column_stack([np.bincount(groups, real & (dataset.about["is_pulsar"] == label)) for label in (0, 1)])
    shares = sizes / np.maximum(sizes.sum(axis=0), 1)
    order = np.random.default_rng(seed).permutation(len(sizes))
    filled, fold_of = np.zeros((count, 2)), np.zeros(len(sizes), np.int64)
    for group in order[np.argsort(-shares[order].max(axis=1), kind="stable")]:
        fold_of[group] = fold = (filled @ shares[group]).argmin()
        filled[fold] += shares[group]
    return fold_of[groups]
