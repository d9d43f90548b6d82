"""Run a whole deployment on this machine, as `sifter run --kafka` does."""

import logging
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sifter.bundle import load_bundle
from sifter.consumers import archiver
from sifter.consumers.children import Child, stop_all
from sifter.consumers.deployment import CANDIDATES, DEAD_LETTERS, Deployment, join
from sifter.consumers.launch import commands, find_mpiexec
from sifter.consumers.settings import Kafka, Team
from sifter.errors import SifterError
from sifter.monitoring.events import event
from sifter.monitoring.settings import Monitoring
from sifter.monitoring.targets import forget_own
from sifter.producers.archive import ArchiveWriter
from sifter.producers.inputs import Files, Input, Tally, archives_of, is_watched
from sifter.producers.intake import check_input
from sifter.store.database import connect, sole_writer
from sifter.store.journal import open_journal, remove_journal
from sifter.store.ledger import Ledger
from sifter.store.reports import write_reports

_LOOK_S = 0.1
_DRAIN_S = 30.0  # How long a watch that is told to stop waits for its last verdicts.
_GRACE_S = 30.0  # For the services to stop,
_TABLES_S = 3e-4  # and for each verdict, since the merger writes the tables then.

log = logging.getLogger(__name__)


def run(
    source: Input,
    out: Path,
    model: Path | None,
    kafka: Kafka,
    team: Team,
    archive: Path | None,
    monitoring: Monitoring,
    stop: threading.Event,
    on_progress: Callable[[Tally], None] = lambda _: None,
) -> Tally:
    """Ends when a finite input has drained, or when `stop` is set. The tally's `read` counts the verdicts stored."""
    tally, identity = check_input(source), load_bundle(model).identity
    find_mpiexec()
    with sole_writer(out, "supervisor.lock"), connect(out, create=True) as connection:
        with sole_writer(out), connection:
            ledger = Ledger(connection, identity)
            earlier_verdicts = ledger.last_number()
            forget_own(out)
            kafka = replace(kafka, name=kafka.name or _own_name(connection))
            if archive:
                ArchiveWriter(archive)  # A folder that cannot be made is refused before anything starts.
            for folder in archives_of(source, archive):
                ledger.add_archive(folder)
            if isinstance(source, Files):
                ledger.release_folders(source.paths)
        with join(kafka, "supervisor", identity, stop) as deployment:
            log.info("the deployment's name is %s", kafka.name, extra=event("deployed", name=kafka.name))
            journal = out / f"journal-{kafka.name}.sqlite"
            ((letters, earlier_letters),) = deployment.ends(DEAD_LETTERS).items()
            with open_journal(journal, deployment.topics[CANDIDATES].id, out) as opened:
                opened.start()
            children: dict[str, Child] = {}
            try:
                for name, command in commands(kafka, team, model, source, journal, out, archive, monitoring).items():
                    children[name] = Child(name, command)
                overseer = _Overseer(deployment, ledger, journal, children, is_watched(source))
                drained = overseer.until_drained(tally, on_progress)
            finally:
                grace_s = _GRACE_S + _TABLES_S * (earlier_verdicts + tally.read)
                stop_all(children.values(), grace_s)
            for child in children.values():
                child.status()
            forget_own(out)
            if archive and drained:
                for _ in archiver.rounds(kafka, archive, False, threading.Event()):
                    pass
            with sole_writer(out):
                write_reports(connection, out)
            if not drained:
                raise SifterError("stopped before every verdict was stored: run the same command again to finish")
            remove_journal(journal)  # The next run goes by the store, and so sends again whatever was lost.
            reports = [dict(letter.headers) for letter in deployment.read(letters, earlier_letters)]
    if losses := [report for report in reports if report.get("lost") == b"true"]:
        first = f"{losses[0]['source'].decode()}: {losses[0]['reason'].decode()}"
        raise SifterError(
            f"messages were lost from Kafka ({first}; all reports are in {letters.topic}): "
            "run the same command again to sift the files that have no verdict"
        )
    return tally


def _own_name(connection: sqlite3.Connection) -> str:
    """A deployment's name that is this result folder's alone, and the same at each run."""
    connection.execute("INSERT OR IGNORE INTO settings VALUES ('name', ?)", (f"sifter-{secrets.token_hex(4)}",))
    return str(connection.execute("SELECT value FROM settings WHERE name = 'name'").fetchone()[0])


class _Overseer:
    def __init__(
        self, deployment: Deployment, ledger: Ledger, journal: Path, children: dict[str, Child], watched: bool
    ) -> None:
        self._deployment, self._ledger, self._journal = deployment, ledger, journal
        self._children, self._watched = children, watched

    def until_drained(self, tally: Tally, on_progress: Callable[[Tally], None]) -> bool:
        """Keep the services running. False if stopped before all that the producer sent was stored."""
        stop, producer = self._deployment.stop, self._children["producer"]
        before, deadline, last_units = self._ledger.last_number(), None, None
        while last_units is None or any(self._ledger.last_unit(s) < unit for s, unit in last_units.items()):
            time.sleep(_LOOK_S)
            if stop.is_set():
                if deadline is None:
                    deadline = time.monotonic() + _DRAIN_S * self._watched
                    producer.ask_to_stop()
                if time.monotonic() >= deadline:
                    return False
            if last_units is None and producer.status() is not None:
                if not self._watched or stop.is_set():
                    last_units = self._last_units(tally)
                if last_units is None:
                    if stop.is_set():
                        return False
                    producer.keep_running()
            for child in self._children.values():
                if child is not producer:
                    child.keep_running()
            tally.read = self._ledger.last_number() - before
            on_progress(tally)
        tally.read = self._ledger.last_number() - before
        return True

    def _last_units(self, tally: Tally) -> dict[str, int] | None:
        """Of each stream, if the producer came to its end."""
        with open_journal(self._journal, self._deployment.topics[CANDIDATES].id) as journal:
            tally.quarantined = journal.quarantined()
            return {stream: at.unit - 1 for stream, at in journal.positions().items()} if journal.finished else None
