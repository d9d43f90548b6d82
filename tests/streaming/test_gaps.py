"""A stream's windows when many of its units never come."""

import numpy as np
import pytest
from streaming.rig import made_batch

from sifter.clustering.votes import VOTE
from sifter.consumers.windows import Windows
from sifter.stream import Cutter, Position

LATE = 10**9


@pytest.mark.parametrize("rounds_a_window", [1, 3])
def test_a_gap_in_mid_chain_is_passed_over_however_slow_the_votes(rounds_a_window):
    windows, given_up, judged = Windows("model", "stream"), [], []
    early, late = (Cutter("stream", 2, Position(unit), lambda _: True) for unit in (0, LATE))
    for offset, piece in enumerate(early.add(made_batch("ab")) + late.add(made_batch("c")) + late.end_chain()):
        if part := windows.add(0, offset, piece):
            part.points = np.zeros((part.count, 1), np.float32)
    for number in range(50):
        if missing := windows.missing():
            given_up.append(missing)
            windows.give_up(missing)
        if number % rounds_a_window == 0 and (window := windows.next_window()):
            windows.add_votes(window[0], *(np.zeros(len(points), VOTE) for points in window[1]))
        judged += [(votes.unit, len(votes.offsets)) for votes in windows.finished()]
    assert given_up == [range(1, 2), range(2, LATE)]
    assert judged == [(0, 2), (1, 0), (LATE, 1), (LATE + 1, 0)]
