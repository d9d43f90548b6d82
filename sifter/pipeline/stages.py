"""The stages between a candidate's record and its verdict. Every way of running calls these.

Each result depends on its own row alone, except that `vote` depends on the whole window.
"""

import numpy as np

from sifter.base.arrays import Floats, Records
from sifter.clustering.hybrid import ShareRows, all_rows
from sifter.clustering.votes import VOTE, vote_in_window
from sifter.pipeline.windows import Rows, VotedUnit, Window, WindowAssembler, WindowVotes
from sifter.scoring import verdicts
from sifter.scoring.branches import fuse as fuse
from sifter.scoring.branches import score as score
from sifter.scoring.bundle import Bundle


def vote(bundle: Bundle, window: Window, share: ShareRows = all_rows) -> WindowVotes:
    """Cluster a window together with the model's references, which then vote on each candidate."""
    units = [points for points in (window.earlier, window.later) if len(points)]
    votes = np.zeros(0, VOTE)
    if units:
        votes = vote_in_window(np.concatenate(units), bundle.references, bundle.clustering, bundle.voting, share)
    return WindowVotes(window.number, votes[: len(window.earlier)], votes[len(window.earlier) :])


def merge(
    bundle: Bundle, cnn_log_odds: Floats, first_votes: Records, second_votes: Records, records: Records
) -> Records:
    """Each candidate's OUTCOME, from its score and its votes in the two windows that held it."""
    return verdicts.merge(bundle.merging, cnn_log_odds, first_votes, second_votes, records)


def judge(bundle: Bundle, records: Records) -> Records:
    """All four stages on records held in memory, with the verdicts that a run on them in this order would give."""
    first_votes, second_votes = vote_on_all(bundle, fuse(bundle, records))
    return merge(bundle, score(bundle, records), first_votes, second_votes, records)


def vote_on_all(bundle: Bundle, points: Floats) -> tuple[Records, Records]:
    """Every point's first and second vote, with the points taken as a whole stream that ends in a flush."""
    assembler = WindowAssembler[None]()
    voted: list[VotedUnit[None]] = []
    units = [*np.split(points, range(bundle.unit_size, len(points), bundle.unit_size)), points[:0]]
    for number, unit in enumerate(units):
        assembler.add(number, 0, Rows(len(unit), None, unit), closes=True)
        for window in iter(assembler.next_window, None):
            assembler.add_votes(vote(bundle, window))
        voted += assembler.voted_units()
    return np.concatenate([unit.first_votes for unit in voted]), np.concatenate([unit.second_votes for unit in voted])
