"""Log what has been stored, as a summary now and then."""

import logging
import time
from collections import Counter

from sifter.base.log import event
from sifter.base.text import printable
from sifter.monitoring.categories import cause_of
from sifter.monitoring.rounds import Round
from sifter.scoring.verdicts import VERDICTS
from sifter.stream.batches import LOST, Entry

_PERIOD_S = 60.0
_MOST_NAMED = 20  # So many quarantined files, and so many lost ones, are named in each period. All are counted.
_RARE = ("moved", "lost")  # The text of a summary leaves these out if there are none.
_KINDS = (*VERDICTS, "duplicate", "quarantined", *_RARE)

log = logging.getLogger(__name__)


def _kind_of(file: Entry) -> str:
    if file.id:
        return "moved" if file.is_moved else "duplicate"
    return "lost" if file.is_lost else "quarantined"


def _name(file: Entry) -> None:
    path, reason = printable(file.path), file.reason.removeprefix(LOST)
    if file.is_lost:
        log.error("lost %s: %s", path, reason, extra=event("lost", path=path, reason=reason))
    else:
        facts = event("quarantined", path=path, cause=cause_of(reason), reason=reason)
        log.warning("quarantined %s: %s", path, reason, extra=facts)


class SummaryLog:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._due = 0.0

    def observe(self, done: Round) -> None:
        for file in done.skipped:
            kind = _kind_of(file)
            self._counts[kind] += 1
            if not file.id and self._counts[kind] <= _MOST_NAMED:
                _name(file)
        if done.stored:
            verdicts = done.stored["outcomes"]["verdict"]
            self._counts.update({verdict: int((verdicts == verdict).sum()) for verdict in VERDICTS})
        if time.monotonic() >= self._due:
            self.sum_up()

    def sum_up(self) -> None:
        """What has been stored since the last summary, if anything."""
        if self._counts:
            counts = {kind: self._counts[kind] for kind in _KINDS}
            words = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count or kind not in _RARE)
            log.info("stored %s", words, extra=event("stored", **counts))
            self._counts.clear()
            self._due = time.monotonic() + _PERIOD_S
