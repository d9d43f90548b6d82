"""Child processes that are restarted when killed, and never outlive their parent."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from sifter.base.errors import SifterError
from sifter.base.log import event
from sifter.spec.variables import environment_without_settings

_FAULTS = (1, 2)  # The exit statuses of a service that has said what is wrong. Starting it again would not mend that.
_MOST_STARTS, _WITHIN_S = 10, 60.0
_PR_SET_PDEATHSIG = 1

log = logging.getLogger(__name__)


class Child:
    def __init__(self, name: str, command: Sequence[str]) -> None:
        self.name, self._command = name, command
        self._starts: deque[float] = deque(maxlen=_MOST_STARTS)
        self._start()

    def status(self) -> int | None:
        """The child's exit status, or None while it runs. Raises if it has failed."""
        status = self._process.poll()
        if status in _FAULTS:
            raise SifterError(f"the {self.name} failed, for the reason above; a restart takes up where it stopped")
        return status

    def keep_running(self) -> None:
        status = self.status()
        if status is None:
            return
        if len(self._starts) == _MOST_STARTS and time.monotonic() - self._starts[0] < _WITHIN_S:
            raise SifterError(
                f"the {self.name} died {_MOST_STARTS} times in {_WITHIN_S:g} s, last with status {status}"
            )
        facts = event("restarted", child=self.name, status=status)
        log.warning("the %s died with status %d: starting it again", self.name, status, extra=facts)
        self._start()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def wait(self, deadline: float) -> None:
        """Kill it, with its own children, if it has not ended by that time on the monotonic clock."""
        try:
            self._process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            log.warning("the %s did not stop in time and is killed", self.name, extra=event("killed", child=self.name))
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _start(self) -> None:
        """A child has its own process group, so Ctrl-C reaches only the parent, which stops its children in order."""
        self._starts.append(time.monotonic())
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            env=environment_without_settings(),
            start_new_session=True,
            preexec_fn=partial(prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM)) if prctl else None,
        )


def stop_all(children: Iterable[Child], grace_s: float) -> None:
    children, deadline = list(children), time.monotonic() + grace_s
    for child in children:
        child.ask_to_stop()
    for child in children:
        child.wait(deadline)
