"""What the terminal shows of a run."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from sifter.formats.names import printable
from sifter.store import results
from sifter.store.database import connect
from sifter.store.reports import QUARANTINE_CSV, VERDICTS_CSV

_TOP = 10
_QUARANTINED_SHOWN = 5
_REDRAW_S = 0.1
_LOG_EVERY_S = 10.0


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total). In a log, the bar is a line now and then."""
    if not sys.stderr.isatty():
        yield _throttle(_LOG_EVERY_S, lambda done, total: print(f"{label}: {done:,} of {total:,}", file=sys.stderr))
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # No refresh thread: workers are forked while the bar is up.
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as bar:
        task = bar.add_task(label, total=None)
        bar.refresh()
        yield _throttle(_REDRAW_S, lambda done, total: bar.update(task, completed=done, total=total, refresh=True))


def _throttle(interval_s: float, show: Callable[[int, int], None]) -> Callable[[int, int], None]:
    last = time.monotonic()

    def sometimes(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= interval_s:
            last = time.monotonic()
            show(done, total)

    return sometimes


def print_summary(folder: Path) -> None:
    """The books, the best candidates and where the tables are."""
    with connect(folder) as connection:
        books = results.books(connection)
        best = list(results.ranked(connection, _TOP))
        bad = list(islice(results.quarantined(connection), _QUARANTINED_SHOWN))
    print(
        f"{books.files:,} files: {books.accept:,} accept, {books.review:,} review, {books.reject:,} reject, "
        f"{books.duplicates:,} duplicate, {books.quarantined:,} quarantined"
    )
    if best:
        print(f"\n{'verdict':<8}{'score':>6}{'period (ms)':>13}{'DM':>8}{'S/N':>8}  file")
    for row in best:
        dm = "" if row.dm is None else f"{row.dm:.1f}"
        print(f"{row.verdict:<8}{row.score:>6.3f}{row.period_s * 1e3:>13.4f}{dm:>8}{row.snr:>8.1f}  {_name(row.path)}")
    print(f"\nRanked list: {printable(str(folder / VERDICTS_CSV))}")
    if bad:
        print(f"Quarantined: {printable(str(folder / QUARANTINE_CSV))}")
    for path, reason in bad:
        print(f"  {_name(path)}: {reason}")


def _name(path: str) -> str:
    """A file's name, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in os.path.basename(path))
