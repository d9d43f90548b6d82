"""How alike two folds are in period, DM and the fused space, and what that lets the queue learn from a dismissal."""

from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats, Ints, Records
from sifter.formats.fold import DISPERSION_S

# Two folds are alike if they are within all three of these tolerances.
_PERIOD_SHARE = 0.005  # The mains wander by a few parts in a thousand.
_DM_SHARE, _LEAST_DM = 0.1, 2.0  # DMs also agree if their sweeps across the band differ by under a pulse width.
# The distance in the fused space counts as a share of the distance from its centre, which suits any model's scale.
# Real folds of one signal are mostly within 0.2 of each other, and a pulsar is mostly over 0.8 from a reject.
_SPACE_SHARE = 0.4
_FAR = 3.0  # Beyond so many tolerances, one measure says nothing more about which of two folds is the nearer.


class Looks(NamedTuple):
    """What likeness goes by, for some folds. Unknown values are NaN, and make a fold like no other."""

    period_s: Floats
    dm: Floats
    dm_tolerance: Floats
    points: Floats  # (folds, dimensions), in the fused space of one model.


def describe(measured: Records, points: Floats) -> Looks:
    """`measured` has the fields period_s, period_topo_s, dm, duty_cycle, centre_mhz and bandwidth_mhz."""
    # Interference keeps its period at the telescope, not at the barycentre.
    period_s = np.where(np.isnan(measured["period_topo_s"]), measured["period_s"], measured["period_topo_s"])
    centre_mhz, half_mhz = measured["centre_mhz"], measured["bandwidth_mhz"] / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        sweep_s = DISPERSION_S * ((centre_mhz - half_mhz) ** -2.0 - (centre_mhz + half_mhz) ** -2.0)
        unresolved = np.where(sweep_s > 0, measured["duty_cycle"] * period_s / sweep_s, 0)
    tolerance = np.fmax(unresolved, np.fmax(_DM_SHARE * abs(measured["dm"]), _LEAST_DM))
    return Looks(period_s, measured["dm"], tolerance, points)


def _differences(looks: Looks, rows: Ints, others: Ints) -> Floats:
    """(pairs, 3) how far apart the pairs are in period, DM and the fused space, in tolerances."""
    in_period = abs(np.log(looks.period_s[rows] / looks.period_s[others])) / _PERIOD_SHARE
    in_dm = abs(looks.dm[rows] - looks.dm[others]) / np.minimum(looks.dm_tolerance[rows], looks.dm_tolerance[others])
    points, other_points = looks.points[rows], looks.points[others]
    radius = np.maximum(np.linalg.norm(points, axis=1), np.linalg.norm(other_points, axis=1))
    in_space = np.linalg.norm(points - other_points, axis=1) / np.maximum(_SPACE_SHARE * radius, 1e-30)
    differences: Floats = np.nan_to_num(np.column_stack([in_period, in_dm, in_space]), nan=np.inf)
    return differences


def most_like(looks: Looks, row: int, count: int) -> list[tuple[int, bool]]:
    """The rows most like that one, each with whether it is alike in all three ways. Those that are come first."""
    others = np.delete(np.arange(len(looks.period_s)), row)
    differences = _differences(looks, np.full(len(others), row), others)
    is_alike = differences.max(axis=1) <= 1
    order = np.lexsort((np.minimum(differences, _FAR).sum(axis=1), ~is_alike))
    near = order[differences[order].min(axis=1) <= 1][:count]
    return list(zip(others[near].tolist(), is_alike[near].tolist(), strict=True))


def like_dismissed(looks: Looks, dismissed: Ints) -> dict[int, int]:
    """For each row that is like a dismissed one, the first such. `dismissed` is in the order of dismissal.

    A dismissed row counts only as like one that was dismissed before it, so it keeps the place at which it was seen.
    """
    found: dict[int, int] = {}
    is_open = np.ones(len(looks.period_s), bool)
    periods_s = looks.period_s[dismissed]
    # Each dismissal is compared only with the open rows of its period, so a flood of one signal stays cheap.
    by_period = np.argsort(looks.period_s)
    sorted_s = looks.period_s[by_period]
    starts = np.searchsorted(sorted_s, periods_s * np.exp(-_PERIOD_SHARE))
    ends = np.searchsorted(sorted_s, periods_s * np.exp(_PERIOD_SHARE), "right")
    for row, start, end in zip(dismissed.tolist(), starts.tolist(), ends.tolist(), strict=True):
        is_open[row] = False
        others = by_period[start:end][is_open[by_period[start:end]]]
        if len(others):
            alike = others[_differences(looks, np.full(len(others), row), others).max(axis=1) <= 1]
            is_open[alike] = False
            found.update(dict.fromkeys(alike.tolist(), row))
    return found
