"""Hold an archive to its limits of age and size. The store's sole writer does this, as it knows what is needed."""

import logging
import math
import os
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.base.folders import is_gone
from sifter.base.log import event
from sifter.spec.run import RunSpec
from sifter.store import arrivals
from sifter.store.database import DATABASE
from sifter.store.needs import needed_ids
from sifter.store.writer import StoreWriter
from sifter.wire.archive_index import KEPT, place_of
from sifter.wire.archive_users import users_of
from sifter.wire.rows import Undecodable

_PERIOD_S = 300.0
_LONGEST_S = 5.0  # A running service prunes for so long at a time, and then stores verdicts for as long.
_DAY_S = 86_400

log = logging.getLogger(__name__)


class Pruner:
    """The oldest parts go first. The rows of labelled folds, and of every member of a listed source, are kept.

    A part stays whole while any of its candidates has no verdict in this store.
    """

    def __init__(self, spec: RunSpec, store: StoreWriter) -> None:
        self._spec, self._store, self._due = spec, store, -math.inf

    def prune_if_due(self) -> None:
        """A running service calls this between its transactions, as often as it likes."""
        if time.monotonic() >= self._due:
            is_done = self.prune(_LONGEST_S)
            self._due = time.monotonic() + (_PERIOD_S if is_done else _LONGEST_S)

    def prune(self, longest_s: float = math.inf) -> bool:
        """Returns whether it had the time to finish. A fault is logged, since sifting matters more than pruning."""
        results = self._spec.results
        if not results.archive or (results.archive_days is None and results.archive_gb is None):
            return True
        try:
            return self._prune(results.archive, longest_s)
        except (SifterError, OSError) as error:
            log.error("cannot prune %s: %s", results.archive, error, extra=event("unpruned", error=str(error)))
            return True

    def _prune(self, folder: Path, longest_s: float) -> bool:
        from sifter.wire.archive import candidate_ids, prune_part  # A merger with no limits need not load Parquet.

        results, connection = self._spec.results, self._store.connection
        oldest_s = -math.inf if results.archive_days is None else time.time() - results.archive_days * _DAY_S
        most_bytes = math.inf if results.archive_gb is None else results.archive_gb * 1e9
        parts = sorted(_parts(folder))
        total_bytes = sum(size for *_, size in parts)
        whole = deque(part for part in parts if not part[1].name.startswith(KEPT))
        needs, deadline, pruned = None, math.inf, 0
        while whole and (whole[0][0] < oldest_s or total_bytes > most_bytes) and time.monotonic() < deadline:
            _, path, size = whole.popleft()
            ids = candidate_ids(path)
            if arrivals.without_verdict(connection, ids):
                continue
            if needs is None:
                needs, deadline = self._needs(folder), time.monotonic() + longest_s
            try:
                total_bytes -= size - prune_part(path, [i for i in ids if i in needs])
            except Undecodable as error:
                log.error("%s, so it is not pruned", error, extra=event("unpruned", error=str(error)))
            else:
                pruned += 1
        if pruned:
            facts = event("pruned", parts=pruned, bytes=total_bytes)
            log.info("pruned %d parts of %s, which now holds %.1f GB", pruned, folder, total_bytes / 1e9, extra=facts)
        return time.monotonic() < deadline

    def _needs(self, archive: Path) -> set[str]:
        """Those of this result folder, and of any other that has used the archive and is still there."""
        users = users_of(archive) | {self._spec.out.absolute()}
        return set().union(*(needed_ids(user) for user in users if not is_gone(str(user / DATABASE))))


def _parts(folder: Path) -> Iterator[tuple[float, Path, int]]:
    """When each part was written, its path and its size."""
    for name in os.listdir(folder) if folder.exists() else ():
        if place_of(name):
            status = (folder / name).stat()
            yield status.st_mtime, folder / name, status.st_size
