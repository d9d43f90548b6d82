"""The stages between a reduced candidate and its verdict. Every way of running calls these.

Each result depends on its own row alone, except that `vote` depends on the whole window.
"""

from itertools import pairwise

import numpy as np

from sifter import verdicts
from sifter.arrays import Floats, Records
from sifter.bundle import Bundle
from sifter.clustering.fusion import two_views
from sifter.clustering.hybrid import ShareRows, all_rows
from sifter.clustering.votes import VOTE, judge_window


def score(bundle: Bundle, records: Records) -> Floats:
    """(records,) the CNN's log-odds that each is a pulsar; NaN for the rows of a feature table."""
    bundle.check_kind(records)
    return bundle.cnn(records)[:, 0] if bundle.cnn else np.full(len(records), np.nan, np.float32)


def fuse(bundle: Bundle, records: Records) -> Floats:
    """(records, dimensions) points in the fused space."""
    bundle.check_kind(records)
    return bundle.fusion.apply(np.hstack(two_views(records, bundle.encoder, bundle.fused_statistics)))


def vote(bundle: Bundle, earlier: Floats, later: Floats, share: ShareRows = all_rows) -> tuple[Records, Records]:
    """Judge the window of two neighbouring units' points, either of which may be empty. Returns each unit's votes."""
    units = [points for points in (earlier, later) if len(points)]
    votes = np.zeros(0, VOTE)
    if units:
        votes = judge_window(np.concatenate(units), bundle.references, bundle.clustering, bundle.voting, share)
    return votes[: len(earlier)], votes[len(earlier) :]


def merge(bundle: Bundle, cnn_log_odds: Floats, first: Records, second: Records, snr: Floats) -> Records:
    """Each candidate's OUTCOME, from its votes in the two windows that held it."""
    return verdicts.merge(bundle.merging, cnn_log_odds, first, second, snr)


def judge(bundle: Bundle, records: Records) -> Records:
    """All four stages on records held in memory, with the verdicts that a run on them in this order would give."""
    first, second = vote_twice(bundle, fuse(bundle, records))
    return merge(bundle, score(bundle, records), first, second, records["snr"])


def vote_twice(bundle: Bundle, points: Floats) -> tuple[Records, Records]:
    """Every point's votes in its first and in its second window."""
    units = [points[:0], *np.split(points, range(bundle.unit_size, len(points), bundle.unit_size)), points[:0]]
    second, first = zip(*(vote(bundle, *window) for window in pairwise(units)), strict=True)
    return np.concatenate(first), np.concatenate(second)
