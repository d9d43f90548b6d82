"""The loop that every service runs in."""

import gc
import weakref

import numpy as np

from sifter.consumers import service
from sifter.monitoring.rounds import Round
from sifter.spec.run import Metrics


def test_messages_held_only_by_cycles_are_let_go_however_few_they_are(monkeypatch):
    monkeypatch.setattr(service, "_COLLECT_S", 0)
    held = []

    def rounds():
        yield Round()
        for _ in range(3):
            cycle = [np.zeros(1 << 20)]
            cycle.append(cycle)
            message = weakref.ref(cycle[0])
            del cycle
            yield Round()
            held.append(message() is not None)

    try:
        service.serve("scorer", rounds(), Metrics(enabled=False))
    finally:
        gc.unfreeze()
    assert held == [False] * 3
