"""Cluster a window's candidates together with labelled references, and let the references vote."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints, Records
from sifter.clustering.hybrid import OUTLIER, ClusterSettings, ShareRows, all_rows, cluster
from sifter.clustering.neighbours import as_columns, nearest

VOTE = np.dtype([("score", "<f8"), ("outlier", "?"), ("cluster", "<i4")])
_USUAL_VOTERS = 24
_PSEUDO_VOTES = 0.1  # Given to each side, so that a unanimous vote is still short of certain.


class References(NamedTuple):
    points: Floats  # (references, dimensions) in the fused space.
    is_pulsar: Bools


@dataclass(frozen=True)
class VoteSettings:
    """`voters` nearest references vote, and those in the candidate's own cluster count `mate_weight` times.

    So the company that a candidate keeps changes its odds by at most that factor either way. With no voters the
    score is the paper's: the share of its cluster that is reference pulsars.
    """

    voters: int | None = _USUAL_VOTERS
    mate_weight: float = 3.0


def vote_in_window(
    points: Floats,
    references: References,
    clustering: ClusterSettings,
    voting: VoteSettings,
    share: ShareRows = all_rows,
) -> Records:
    """One VOTE for each of the window's (candidates, dimensions)."""
    known = len(references.points)
    labels = cluster(np.concatenate([references.points, points]), clustering, share).labels
    votes = np.zeros(len(points), VOTE)
    votes["cluster"] = own = labels[known:]
    votes["outlier"] = own == OUTLIER
    if voting.voters is None:
        pulsars = np.bincount(labels[:known] + 1, references.is_pulsar, minlength=labels.max() + 2)
        votes["score"] = np.where(own == OUTLIER, 0, pulsars[own + 1] / np.bincount(labels + 1)[own + 1])
        return votes

    votes["score"] = _nearest_votes(points, references, voting.voters, voting.mate_weight, labels, share)
    return votes


def vote_without_company(points: Floats, references: References, voting: VoteSettings) -> Records:
    """The VOTE of the nearest references alone, for a point that is in no window. It takes no clustering."""
    labels = np.zeros(len(references.points) + len(points), np.int32)
    votes = np.zeros(len(points), VOTE)
    votes["score"] = _nearest_votes(points, references, voting.voters or _USUAL_VOTERS, 1, labels, all_rows)
    return votes


def _nearest_votes(
    points: Floats, references: References, voters: int, mate_weight: float, labels: Ints, share: ShareRows
) -> Floats:
    """`labels` has the cluster of each reference, and then of each point."""
    known = len(references.points)
    pool, queries, own = as_columns(references.points), as_columns(points), labels[known:]

    def work(rows: Ints) -> Floats:
        indices, squared = nearest(pool, queries, rows, min(voters, known), False)
        weights = np.exp(-2.0 * squared / (squared[:, -1:].astype(np.float64) + 1e-30))
        weights *= np.where((labels[indices] == own[rows, None]) & (own[rows, None] != OUTLIER), mate_weight, 1)
        in_favour = (weights * references.is_pulsar[indices]).sum(axis=1)
        scores: Floats = (in_favour + _PSEUDO_VOTES) / (weights.sum(axis=1) + 2 * _PSEUDO_VOTES)
        return scores

    return share(work, len(points))
