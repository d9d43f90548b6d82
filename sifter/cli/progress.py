"""Show how far a long job has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from sifter.base.progress import OnProgress

_REDRAW_S = 0.1
_LOG_EVERY_S = 10.0


@contextmanager
def progress_of_tasks() -> Iterator[OnProgress]:
    """One bar for tasks that follow each other. In a log, the bar is a line now and then."""
    if not sys.stderr.isatty():
        yield _throttle(_LOG_EVERY_S, _log)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # No refresh thread: workers are forked while the bar is up.
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as bar:
        line = bar.add_task("", total=None)

        def draw(task: str, done: int, total: int) -> None:
            bar.update(line, description=task, completed=done, total=total or None, refresh=True)

        yield _throttle(_REDRAW_S, draw)


@contextmanager
def progress_bar(task: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total)."""
    with progress_of_tasks() as show:
        yield partial(show, task)


def _log(task: str, done: int, total: int) -> None:
    print(f"{task}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)


def _throttle(interval_s: float, show: OnProgress) -> OnProgress:
    last = time.monotonic()

    def sometimes(task: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= interval_s or not (done or total):  # The start of a task that cannot be counted.
            last = time.monotonic()
            show(task, done, total)

    return sometimes
