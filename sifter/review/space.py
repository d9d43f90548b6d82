"""A flat view of the fused space."""

import numpy as np

from sifter.base.arrays import Floats
from sifter.store import candidates
from sifter.store.candidates import Placed
from sifter.store.database import Connection
from sifter.store.sources import Grouping

_SOURCES, _OUTLIERS, _REJECTS = 1500, 300, 2500


def sample_night(connection: Connection, grouping: Grouping) -> Placed:
    """The first sources' best members, the brightest outliers, and a random sample of rejects.

    Each model has its own fused space, so only the newest model's candidates are placed.
    """
    model = candidates.newest_model(connection)
    best = candidates.numbered(connection, (listed.source.members[0].number for listed in grouping.sources[:_SOURCES]))
    sample = [candidate for candidate in best.values() if candidate.model == model]
    sample += candidates.sample_outliers(connection, _OUTLIERS, model)
    sample += candidates.sample_rejects(connection, _REJECTS, model)
    return candidates.place(connection, sample)


def flatten(placed: Placed) -> Floats:
    """(candidates, 2): first the direction in which scores rise, then the one of most spread across it."""
    if len(placed.points) < 2:
        return np.zeros((len(placed.points), 2))
    points = placed.points - placed.points.mean(axis=0)
    scores = np.array([candidate.score for candidate in placed.candidates])
    rising = (scores - scores.mean()) @ points
    length = float(np.linalg.norm(rising))
    if not length:
        rising, length = np.eye(len(rising))[0], 1.0
    along = points @ (rising / length)
    across = points - np.outer(along, rising / length)
    widest = np.linalg.eigh(across.T @ across)[1][:, -1]
    return np.column_stack([along, across @ (widest * np.sign(widest[abs(widest).argmax()]))])
