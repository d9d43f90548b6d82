"""Log what has been stored, as a summary now and then."""

import logging
import time
from collections import Counter

from sifter.base.log import event
from sifter.base.text import printable
from sifter.monitoring.categories import cause_of
from sifter.monitoring.rounds import Round
from sifter.scoring.verdicts import VERDICTS

_PERIOD_S = 60.0
_MOST_NAMED = 20  # So many quarantined files are named in each period. The summary counts them all.
_KINDS = (*VERDICTS, "duplicate", "quarantined")

log = logging.getLogger(__name__)


class SummaryLog:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._due = 0.0

    def observe(self, done: Round) -> None:
        for file in done.skipped:
            self._counts["duplicate" if file.id else "quarantined"] += 1
            if not file.id and self._counts["quarantined"] <= _MOST_NAMED:
                path = printable(file.path)
                facts = event("quarantined", path=path, cause=cause_of(file.reason), reason=file.reason)
                log.warning("quarantined %s: %s", path, file.reason, extra=facts)
        if done.stored:
            verdicts = done.stored["outcomes"]["verdict"]
            self._counts.update({verdict: int((verdicts == verdict).sum()) for verdict in VERDICTS})
        if time.monotonic() >= self._due:
            self.sum_up()

    def sum_up(self) -> None:
        """What has been stored since the last summary, if anything."""
        if self._counts:
            counts = {kind: self._counts[kind] for kind in _KINDS}
            words = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
            log.info("stored %s", words, extra=event("stored", **counts))
            self._counts.clear()
            self._due = time.monotonic() + _PERIOD_S
