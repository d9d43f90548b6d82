"""A fold's cube of profiles, and its sums over frequency and over time."""

from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats
from sifter.base.compiling import compiled


class Cube(NamedTuple):
    """Every profile as it was folded, with the shifts that align them at the file's best period and DM.

    Profile (i, j) is aligned by moving it `subint_shifts[i] - subband_shifts[j]` bins towards later phases. The shifts
    are exact, and finite. Sums round each of them to whole bins, as prepfold does.
    """

    profiles: Floats  # (sub-integrations, sub-bands, bins) in double precision. A flat profile holds no data.
    subint_shifts: Floats
    subband_shifts: Floats


def sum_planes(cube: Cube, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The time-phase and frequency-phase planes. `weights` has one for each profile, and zero leaves it out."""
    return _sum_planes(*cube, np.ones(cube.profiles.shape[:2]) if weights is None else weights)


@compiled
def _sum_planes(cube: Floats, subint_shifts: Floats, subband_shifts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """One pass. Each profile is added whole, at its offset, to rows of twice the length, which wrap at the end."""
    subints, subbands, bins = cube.shape
    wide = np.zeros((subints + subbands, 2 * bins))
    earlier = np.zeros(subbands, np.int64)
    for j in range(subbands):
        earlier[j] = int(np.floor(subband_shifts[j] + 0.5)) % bins
    for i in range(subints):
        later = int(np.floor(subint_shifts[i] + 0.5)) % bins
        for j in range(subbands):
            start = later - earlier[j]
            offset = np.uint64(start + bins if start < 0 else start)  # Unsigned indices need no wrap-around test.
            weight = weights[i, j]
            for b in range(bins if weight else 0):
                value, to = weight * cube[i, j, b], offset + np.uint64(b)
                wide[i, to] += value
                wide[subints + j, to] += value
    rows = np.empty((subints + subbands, bins))
    for row in range(subints + subbands):
        for b in range(bins):
            rows[row, b] = wide[row, b] + wide[row, bins + b]
    return rows[:subints], rows[subints:]
