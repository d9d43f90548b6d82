"""Spread a job over the machine's cores, with its results in order and a bounded amount in flight."""

import fcntl
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar, cast

from threadpoolctl import threadpool_limits

from sifter.errors import SifterError

State = TypeVar("State")
Task = TypeVar("Task")
Result = TypeVar("Result")

_state: Any = None  # In a worker process, what every task there is given.


def available_cores() -> int:
    """The cores that this process may use, which under Slurm or taskset is not the machine's count."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Workers(Generic[State]):
    """Runs `function(state, task)`. One worker means this process.

    Otherwise the first task that is mapped still runs here, so that the workers, forked for the second, inherit its
    compiled code. A job of one task starts no process.
    """

    def __init__(self, count: int | None, state: State) -> None:
        self.count = available_cores() if count is None else count
        if self.count < 1:
            raise SifterError(f"workers must be at least 1, not {count}")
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
        """The results in order, with a few tasks a worker started beyond the one awaited."""
        return cast(Iterator[Result], self.follow(function, tasks))

    def follow(
        self, function: Callable[[State, Task], Result], tasks: Iterable[Task | None]
    ) -> Iterator[Result | None]:
        """As `map`, for tasks that come with lulls. None is a lull: it is passed on after all results before it."""
        pending: deque[Future[Result]] = deque()
        is_warm = False
        for task in tasks:
            if task is not None:
                if is_warm and self.count > 1 and not self._pool:
                    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
                    self._pool = ProcessPoolExecutor(self.count, context, _start_worker, (self._state,))
                    _widen_pipe(self._pool)
                pending.append(self.submit(function, task))
                is_warm = True
            while pending and (task is None or len(pending) > 4 * self.count or pending[0].done()):
                yield pending.popleft().result()
            if task is None:
                yield None
        while pending:
            yield pending.popleft().result()

    def submit(self, function: Callable[[State, Task], Result], task: Task) -> Future[Result]:
        """It runs here and now, unless the workers have started."""
        if self._pool:
            return self._pool.submit(_call, function, task)
        done: Future[Result] = Future()
        done.set_result(function(self._state, task))
        return done


def _widen_pipe(pool: Any) -> None:
    """So that a worker leaves a batch's results in one write, and not in ten that each wait for the parent."""
    with suppress(AttributeError, OSError):  # Only Linux can, and Python does not promise these names.
        fcntl.fcntl(pool._result_queue._reader, fcntl.F_SETPIPE_SZ, 1 << 20)


def _start_worker(state: object) -> None:
    global _state
    _state = state
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.setpgid(0, 0)  # And so is a SIGTERM sent to its process group.
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(function: Callable[[Any, Task], Result], task: Task) -> Result:
    return function(_state, task)
