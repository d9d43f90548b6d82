"""Split a dataset so that no pulsar and no observation is on both sides."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from sifter.base.arrays import Ints
from sifter.formats.fold import DISPERSION_S
from sifter.models.datasets import Dataset
from sifter.sources import sky

# Unnamed pulsars are taken for one if their DMs agree and their periods are in a simple ratio. Joining two
# different ones costs little, so the tolerances are wide.
_RATIOS = np.unique([a / b for a in range(1, 9) for b in range(1, 21)])
_PERIOD_TOLERANCE = 1.5e-4  # This allows for the Earth's motion and an orbit.
_DM_TOLERANCE = 0.025
_HARMONIC_REACH_DEG = 2.0  # Farther apart only equal periods count, or chance ratios would chain a whole survey.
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
    records = dataset.records
    rows = np.flatnonzero(dataset.about["is_pulsar"] & ~dataset.is_injected & np.isfinite(records["dm"]))
    period_s, dm, duty, duration_s, centre_mhz, bandwidth_mhz = (
        records[name][rows] for name in ("period_s", "dm", "duty_cycle", "duration_s", "centre_mhz", "bandwidth_mhz")
    )
    # Each is uncertain by what moves its pulse one width, over the observation or across the band.
    period_error = _PERIOD_TOLERANCE + np.nan_to_num(duty * period_s / np.maximum(duration_s, period_s))
    dm_error = (
        _DM_TOLERANCE * dm + 1 + np.nan_to_num(duty * period_s * centre_mhz**3 / (2 * DISPERSION_S * bandwidth_mhz))
    )
    ra_deg, dec_deg = records["ra_deg"][rows], records["dec_deg"][rows]
    places = sky.unit_vectors(np.where(sky.is_placeholder(ra_deg, dec_deg), np.nan, ra_deg), dec_deg)
    for one, row in enumerate(rows):
        near = np.flatnonzero(np.abs(dm - dm[one]) <= dm_error + dm_error[one])
        ratios, error = period_s[near] / period_s[one], period_error[near] + period_error[one]
        low, high = (np.searchsorted(_RATIOS, ratios * (1 + side * error)) for side in (-1, 1))
        beside = ~(sky.separation_deg(places[near], places[one]) > _HARMONIC_REACH_DEG)
        alike = rows[near[(np.abs(ratios - 1) <= error) | (beside & (high > low))]]
        yield np.full(len(alike), row), alike


def deal_folds(dataset: Dataset, count: int, seed: int) -> Ints:
    """Each record's fold, from 0, with no group split and each class spread evenly.

    The folds are numbered from the largest to the smallest. With too few groups, the last folds are empty.
    """
    groups, real = find_groups(dataset), ~dataset.is_injected
    real_groups, is_pulsar = groups[real], dataset.about["is_pulsar"][real]
    group_count = len(np.unique(real_groups))
    count = min(count, group_count, np.bincount(is_pulsar, minlength=1).max())
    fold_of_group = np.zeros(len(groups), np.int64)
    if count < 2:
        return fold_of_group
    # The rows of a feature table are each a group of their own, and the plain splitter is far quicker for those.
    splitter = StratifiedKFold if group_count == len(real_groups) else StratifiedGroupKFold
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # It warns of a class that is in few folds.
        folds = [
            rows
            for _, rows in splitter(count, shuffle=True, random_state=seed).split(is_pulsar, is_pulsar, real_groups)
        ]
    for number, rows in enumerate(sorted(folds, key=len, reverse=True)):
        fold_of_group[real_groups[rows]] = number
    return fold_of_group[groups]
