"""Keep a folder's sources up to date for the page while a night is running, without making the reviewer wait."""

import threading
import time
from concurrent.futures import Future, wait
from pathlib import Path
from typing import NamedTuple

from sifter.sources.pointings import PointingIndex
from sifter.sources.queue import Member
from sifter.store.database import connect
from sifter.store.knowledge import load_knowledge
from sifter.store.sources import Grouping, Listed, current_grouping, saved_grouping, stamp

_REST = 5  # After each regrouping, rest this many times as long: the run needs the cores.
_SHORT_S = 0.2  # A regrouping this short needs no rest.


class View(NamedTuple):
    grouping: Grouping
    members: dict[int, tuple[Listed, Member]]
    pointings: PointingIndex


class LiveSources:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with connect(folder) as connection:
            self.view = self._look(saved_grouping(connection, folder) or Grouping("", 0, [], [], []))
        self._lock = threading.Lock()
        self._work: Future[None] | None = None
        self._rested_at = 0.0

    def refresh(self, wait_s: float = 0.0) -> bool:
        """Start to regroup if the folder has changed, and wait so long for it. Returns whether the view is behind."""
        with connect(self._folder) as connection:
            now = stamp(connection, self._folder)
        with self._lock:
            if self._work and self._work.done():
                finished, self._work = self._work, None
                finished.result()
            if not self._work and now != self.view.grouping.stamp and time.monotonic() >= self._rested_at:
                self._work = Future()
                threading.Thread(target=self._regroup, args=(self._work,), daemon=True).start()
            work = self._work
        if work and wait([work], wait_s).done:
            work.result()
        return now != self.view.grouping.stamp

    def _regroup(self, work: Future[None]) -> None:
        started = time.monotonic()
        try:
            with connect(self._folder) as connection:
                self.view = self._look(current_grouping(connection, self._folder))
        except Exception as error:  # The next request raises it.
            work.set_exception(error)
        else:
            self._rested_at = time.monotonic() + _REST * (time.monotonic() - started - _SHORT_S)
            work.set_result(None)

    def _look(self, grouping: Grouping) -> View:
        return View(grouping, grouping.by_member(), PointingIndex(load_knowledge(self._folder).pointings))
