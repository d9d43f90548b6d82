"""The CNN paper's augmentation: new pulsars made by mixing three."""

import math

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats, Ints, Records
from sifter.formats.fold import Fold, Header
from sifter.reduction.record import RECORD, reduce


def mix_pulsars(rng: Generator, records: Records, pulsars: Ints, count: int) -> Records:
    """`count` new records, from the rows `pulsars` of `records`.

    The reduction has already put every pulse in the middle, which is the paper's first step. Each mixture is
    reduced again, under its heaviest parent's header, so that its evidence is its own.
    """
    parents = pulsars[(np.isfinite(records["bandwidth_mhz"]) & records["dm_curve"].any(axis=1))[pulsars]]
    mixed = np.zeros(count if len(parents) else 0, RECORD)
    for row in range(len(mixed)):
        three, weights = records[rng.choice(parents, 3, replace=len(parents) < 3)], rng.dirichlet(np.ones(3))
        header = Header(*(float(three[name][weights.argmax()]) for name in Header._fields))
        time_phase, freq_phase = mix_planes(three["planes"], weights)
        band_mhz = header.centre_mhz + header.bandwidth_mhz * np.linspace(-0.5, 0.5, len(freq_phase))
        mixed[row : row + 1] = reduce(Fold(header, time_phase, freq_phase, band_mhz, math.nan))
    return mixed


def mix_planes(planes: Floats, weights: Floats) -> Floats:
    """Eq. 1 and 2: the weighted sum of (3, 2, rows, bins) planes, with weights that add up to one."""
    return np.tensordot(weights, planes, axes=1)
