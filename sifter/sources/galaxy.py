"""A source's place in the Galaxy, and its catalogued neighbours. None of this affects a verdict or a rank."""

import os
from collections.abc import Iterable
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from sifter.sources import sky
from sifter.sources.pulsar import Pulsar

_GALAXY_EDGE_PC = 25_000.0  # YMW16 gives this distance for any DM beyond the Galaxy's.
_DM_TO_DISTANCE, _DISTANCE_TO_DM, _GALACTIC_MODE = 1, 2, 1  # These are the model's own codes.
_LONGEST_PATH = 240  # The model crashes if the path of its tables overflows its buffer.


class Dispersion(NamedTuple):
    """What the YMW16 electron model makes of a DM in one direction."""

    distance_pc: float | None  # None if the DM is unknown, or beyond the Galaxy's.
    galaxy_dm: float  # The DM through the whole Galaxy.


class Neighbour(NamedTuple):
    pulsar: Pulsar
    separation_deg: float


class Neighbours:
    def __init__(self, pulsars: Iterable[Pulsar]) -> None:
        self._pulsars = [pulsar for pulsar in pulsars if np.isfinite(pulsar.ra_deg + pulsar.dec_deg)]
        ra_deg, dec_deg = np.array([(it.ra_deg, it.dec_deg) for it in self._pulsars]).reshape(-1, 2).T
        self._directions = sky.unit_vectors(ra_deg, dec_deg)

    def nearest(self, ra_deg: float, dec_deg: float, count: int) -> list[Neighbour]:
        apart_deg = sky.separation_deg(self._directions, sky.unit_vectors(*np.array([ra_deg, dec_deg])))
        rows = np.argsort(apart_deg, kind="stable")[:count]
        return [Neighbour(self._pulsars[row], float(apart_deg[row])) for row in rows]


def model_dispersion(longitude_deg: float, latitude_deg: float, dm: float | None) -> Dispersion | None:
    """None unless the `galaxy` extra is installed."""
    package = find_spec("pyymw16")
    if not package or not package.origin or len(os.fsencode(package.origin)) > _LONGEST_PATH:
        return None
    # The package's Python wrapper needs pkg_resources, which setuptools has dropped. Its compiled module does not.
    import ymw16

    tables = os.path.dirname(package.origin)

    def solve(value: float, direction: int) -> dict[str, float]:
        return dict(ymw16.dmdtau(longitude_deg, latitude_deg, value, 0, direction, _GALACTIC_MODE, 0, tables, ""))

    galaxy_dm = solve(_GALAXY_EDGE_PC, _DISTANCE_TO_DM)["DM"]
    return Dispersion(solve(dm, _DM_TO_DISTANCE)["dist"] if dm and 0 < dm < galaxy_dm else None, galaxy_dm)
