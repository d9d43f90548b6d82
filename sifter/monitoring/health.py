"""Whether a service is stuck, and how its stages have done lately."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sifter import __version__
from sifter.monitoring.categories import latencies_s
from sifter.monitoring.rounds import Round

_MARK_S, _MARKS = 5.0, 24  # Rates are over the last two minutes, which hold several units at FAST's rate.
_LONGEST_UPDATE_S = 1800.0  # After a new catalogue, an update of the tables goes through every candidate of the season.


@dataclass
class _Stage:
    free_at: float  # When it last moved on, or had nothing to do.
    last: Round = field(default_factory=Round)
    taken: int = 0
    given: int = 0
    busy_s: float = 0.0
    moved_at: float | None = None
    marks: deque[tuple[float, int, float]] = field(default_factory=lambda: deque(maxlen=_MARKS))


class Health:
    """One thread reports the rounds, and any thread may ask for the state."""

    def __init__(self, service: str, model: str, stuck_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.service, self.model = service, model
        self._stuck_s, self._clock, self._lock = stuck_s, clock, threading.Lock()
        self._stages: dict[str, _Stage] = {}
        self._round_at, self._is_updating = clock(), False
        self._latency_s: float | None = None

    def observe(self, name: str, done: Round) -> None:
        with self._lock:
            last_round_at = self._round_at
            now = self._round_at = self._clock()
            if self._is_updating:  # The time spent on the tables does not count against work that waits.
                for waiting in self._stages.values():
                    waiting.free_at += now - last_round_at
            self._is_updating = done.updates_tables
            stage = self._stages.get(name) or self._stages.setdefault(name, _Stage(now))
            if done.updates_tables:
                return
            if not stage.marks or now - stage.marks[-1][0] >= _MARK_S:
                stage.marks.append((now, stage.given, stage.busy_s))
            if done.moved or done.lag < stage.last.lag or not (done.lag or done.awaits_answer):
                stage.free_at = now
            if done.moved:
                stage.moved_at = now
            stage.last = done
            stage.taken += done.taken
            stage.given += done.given
            stage.busy_s += done.busy_s
            latencies = latencies_s(done) if done.stored else ()
            if len(latencies):
                self._latency_s = float(np.median(latencies))

    def fault(self) -> str | None:
        """Why it is stuck, if it is. Having nothing to do is no fault."""
        with self._lock:
            now = self._clock()
            if now - self._round_at > max(self._stuck_s, _LONGEST_UPDATE_S * self._is_updating):
                return f"no round of work has ended for {now - self._round_at:.0f} s"
            for name, stage in self._stages.items():
                if stage.last.fault:
                    return stage.last.fault
                waited_s = self._round_at - stage.free_at
                if waited_s > self._stuck_s:
                    return f"work has waited at the {name} stage for {waited_s:.0f} s, and none was done"
            return None

    def report(self) -> dict[str, Any]:
        """The health endpoint's answer."""
        fault = self.fault()
        with self._lock:
            return {
                "service": self.service,
                "state": "stuck" if fault else "ok" if self._stages else "starting",
                "fault": fault,
                "model": self.model,
                "version": __version__,
                "latency_s": self._latency_s,
                "stages": {name: _describe(stage, self._clock()) for name, stage in self._stages.items()},
            }


def _describe(stage: _Stage, now: float) -> dict[str, float | None]:
    since, given, busy_s = stage.marks[0]
    span_s = max(now - since, _MARK_S)
    return {
        "in": stage.taken,
        "out": stage.given,
        "held": stage.last.held,
        "lag": stage.last.lag,
        "out_per_s": (stage.given - given) / span_s,
        "busy_share": min((stage.busy_s - busy_s) / span_s / stage.last.workers, 1.0),
        "since_progress_s": None if stage.moved_at is None else now - stage.moved_at,
    }
