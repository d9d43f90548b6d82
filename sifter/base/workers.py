"""Spread a job over the machine's cores, with its results in order and a bounded amount in flight."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

from threadpoolctl import threadpool_limits

from sifter.base.errors import SifterError
from sifter.base.idle import IDLE, Idle

State = TypeVar("State")
Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_AHEAD = 4  # So many tasks for each worker are started before the oldest result is waited for.

_state: Any = None  # In a worker process, this is the state that each task is given.


def available_cores() -> int:
    """The cores that this process may use, which under Slurm or taskset is not the machine's count."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Workers(Generic[State]):
    """Runs `function(state, task)` on a pool of processes, or in this process if there is to be one worker.

    The first task always runs in this process, so that the workers, which are forked for the second, inherit its
    compiled code. A job of one task starts no process.
    """

    def __init__(self, count: int | None, state: State) -> None:
        self.count = count or available_cores()
        self._state = state
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        self._limits = threadpool_limits(1)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._limits.restore_original_limits()
        if isinstance(error, BrokenProcessPool):
            raise SifterError(
                "a worker process was killed, perhaps for lack of memory; run the command again"
            ) from None

    def map(self, function: Callable[[State, Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """The results of the tasks, in order."""
        return (result for result in self.map_live(function, tasks) if result is not IDLE)

    def map_live(
        self, function: Callable[[State, Task], Result], tasks: Iterable[Task | Idle]
    ) -> Iterator[Result | Idle]:
        """As `map`, for an input that may fall idle. `IDLE` is passed on after the results of all earlier tasks."""
        pending: deque[Future[Result]] = deque()
        has_run = False
        for task in tasks:
            if task is not IDLE:
                if has_run and self.count > 1 and not self._pool:
                    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
                    with _ctrl_c_deferred():
                        self._pool = ProcessPoolExecutor(self.count, context, _start_worker, (self._state,))
                        self._pool.submit(int)  # The first task forks the workers.
                pending.append(self.submit(function, task))
                has_run = True
            while pending and (task is IDLE or len(pending) > _TASKS_AHEAD * self.count or pending[0].done()):
                yield pending.popleft().result()
            if task is IDLE:
                yield IDLE
        while pending:
            yield pending.popleft().result()

    def submit(self, function: Callable[[State, Task], Result], task: Task) -> Future[Result]:
        """The task runs here and now, unless the workers have started."""
        if self._pool:
            return self._pool.submit(_call, function, task)
        done: Future[Result] = Future()
        done.set_result(function(self._state, task))
        return done


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """A KeyboardInterrupt in mid-fork is swallowed, or kills a worker that has not begun to ignore it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = []
    handler = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def _start_worker(state: object) -> None:
    global _state
    _state = state
    # The parent handles Ctrl-C, and a SIGTERM that is sent to its process group, and then stops the workers in order.
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)


def _call(function: Callable[[Any, Task], Result], task: Task) -> Result:
    return function(_state, task)
