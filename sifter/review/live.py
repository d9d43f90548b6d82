"""Keep a folder's sources up to date for the page while a night is running, without making the reviewer wait."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import NamedTuple

from sifter.sources.nights import night_of
from sifter.sources.pointings import PointingIndex
from sifter.sources.queue import Member
from sifter.store import candidates
from sifter.store.candidates import Stored
from sifter.store.database import Connection, connect
from sifter.store.knowledge import load_knowledge
from sifter.store.review_order import Comparable, read_looks
from sifter.store.sources import Grouping, Listed, current_grouping, saved_grouping, stamp

_REST = 5  # After each regrouping, rest this many times as long: the run needs the cores.
_SHORT_S = 0.2  # A regrouping this short needs no rest.


Sighting = tuple[str | None, int | None]  # A night and a beam.


class View(NamedTuple):
    """A grouping, with all that the page works out from it."""

    grouping: Grouping
    members: dict[int, tuple[Listed, Member]]
    sightings: dict[str, set[Sighting]]  # Of all its members, by the source's id.
    comparables: list[Comparable]
    pointings: PointingIndex
    other_names: Mapping[str, Sequence[str]]

    def source_of(self, candidate: Stored) -> Listed | None:
        return self.members[candidate.number][0] if candidate.number in self.members else None

    def names(self, listed: Listed) -> list[str]:
        """Every name of the pulsars that a source is, or may be."""
        return [name for it in listed.source.matches for name in (it.name, *self.other_names.get(it.name, ()))]


def sighting(mjd: float | None, telescope: str, beam: int | None) -> Sighting:
    return night_of(mjd, telescope), beam


class LiveSources:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with connect(folder) as connection:
            self.view = self._look(connection, saved_grouping(connection, folder) or Grouping("", 0, [], [], []))
        self._lock = threading.Lock()
        self._work: Future[None] | None = None
        self._rested_at = 0.0

    def refresh(self, wait_s: float = 0.0, urgent: bool = False) -> bool:
        """Start to regroup if the folder has changed, and wait so long for it. Returns whether the view is behind.

        An `urgent` change is one that a reviewer waits to see, so it cuts the rest short.
        """
        with connect(self._folder) as connection:
            now = stamp(connection, self._folder)
        with self._lock:
            if self._work and self._work.done():
                finished, self._work = self._work, None
                finished.result()
            is_rested = urgent or time.monotonic() >= self._rested_at
            if not self._work and now != self.view.grouping.stamp and is_rested:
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
                self.view = self._look(connection, current_grouping(connection, self._folder))
        except Exception as error:  # The next request raises it.
            work.set_exception(error)
        else:
            self._rested_at = time.monotonic() + _REST * (time.monotonic() - started - _SHORT_S)
            work.set_result(None)

    def _look(self, connection: Connection, grouping: Grouping) -> View:
        members, sightings = grouping.by_member(), defaultdict(set)
        for number, *observed in candidates.observations(connection, members):
            sightings[members[number][0].id].add(sighting(*observed))
        knowledge = load_knowledge(self._folder)
        comparables = read_looks(connection, grouping)
        return View(
            grouping, members, sightings, comparables, PointingIndex(knowledge.pointings), knowledge.other_names
        )
