"""What the store's writer does between units in a long run: keep the tables current, and check on the store."""

import logging
import time
from collections.abc import Callable

from sifter.base.errors import SifterError
from sifter.base.log import event
from sifter.store.writer import StoreWriter

UPDATE_S = 30.0  # So often the tables are brought up to date while verdicts keep coming.
PAUSE_S = 2.0  # They are written sooner once no verdict has come for this long,
_MOST_TIME_SHARE = 0.1  # if that takes no more than this share of the time.

log = logging.getLogger(__name__)


class Upkeep:
    """The embedded run and the merger both ask `is_due` at each round, outside any transaction."""

    def __init__(self, store: StoreWriter, clock: Callable[[], float] = time.monotonic) -> None:
        self._store, self._clock = store, clock
        self._looked_at = self._updated_at = clock()
        self._update_took_s = 0.0
        self._number_at_look = self._number_at_update = store.last_number()
        self.fault: str | None = None  # Why the tables could not be written when that was last tried.

    def is_due(self) -> bool:
        """Whether to `update` now. This raises `Restart` if the store was removed or replaced."""
        self._store.check_in_place()
        now = self._clock()
        if now - self._looked_at < PAUSE_S:
            return False
        number, waited_s = self._store.last_number(), now - self._updated_at
        has_paused = number == self._number_at_look and number != self._number_at_update
        self._looked_at, self._number_at_look = now, number
        return waited_s >= UPDATE_S or (has_paused and self._update_took_s <= _MOST_TIME_SHARE * waited_s)

    def update(self) -> None:
        """Sifting goes on if this fails, since the tables can be made again from the store."""
        started = self._clock()
        try:
            self._store.update_tables()
            self.fault = None
        except SifterError as error:
            self.fault = f"the tables cannot be brought up to date: {error}"
            log.error("%s", self.fault, extra=event("tables_stale", error=str(error)))
        self._updated_at, self._number_at_update = self._clock(), self._store.last_number()
        self._update_took_s = self._updated_at - started
