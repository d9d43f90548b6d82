"""A stream's windows when many of its units never come."""

import numpy as np
import pytest
from streaming.rig import made_batch

from sifter.clustering.votes import VOTE
from sifter.pipeline.windows import Rows, WindowAssembler, WindowVotes
from sifter.stream.chunks import Cutter, Position

LATE = 10**9


@pytest.mark.parametrize("rounds_a_window", [1, 3])
def test_a_gap_in_mid_chain_is_passed_over_however_slow_the_votes(rounds_a_window):
    windows, given_up, judged = WindowAssembler(), [], []
    early, late = (Cutter("stream", 2, Position(unit), lambda _: True) for unit in (0, LATE))
    for chunk in early.add(made_batch("ab")) + late.add(made_batch("c")) + late.flush():
        count = len(chunk.candidates)
        windows.add(chunk.unit, chunk.candidates_before, Rows(count, None, np.zeros((count, 1))), chunk.closes)
    for number in range(50):
        if missing := windows.missing():
            given_up.append(missing)
            windows.give_up(missing)
        if number % rounds_a_window == 0 and (window := windows.next_window()):
            windows.add_votes(WindowVotes(window.number, *(np.zeros(len(points), VOTE) for points in window[1:])))
        judged += [(unit.number, len(unit.points)) for unit in windows.voted_units()]
    assert given_up == [range(1, 2), range(2, LATE)]
    assert judged == [(0, 2), (1, 0), (LATE, 1), (LATE + 1, 0)]
