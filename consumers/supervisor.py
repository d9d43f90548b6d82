"""Run a whole deployment on this machine, as `sifter run --kafka` does."""

import logging
import math
import os
import secrets
import threading
import time
from collections.abc import Callable

from sifter.base.errors import Restart, SifterError, UsageError
from sifter.base.folders import check_writable, locked
from sifter.base.log import event
from sifter.consumers.children import Child, stop_all
from sifter.consumers.launch import command_lines
from sifter.monitoring.targets import forget_own
from sifter.pipeline.pruning import Pruner
from sifter.pipeline.results import ResultFolder
from sifter.producers.choice import open_producer
from sifter.producers.protocol import InputCounts
from sifter.scoring.bundle import Bundle
from sifter.spec.run import RunSpec
from sifter.store import offsets
from sifter.store.books import count_lost
from sifter.store.database import connect, sole_writer
from sifter.store.journal import open_journal, remove_journal
from sifter.store.overview import overview
from sifter.store.properties import KAFKA_NAME, set_property, stored_property
from sifter.store.writer import StoreWriter
from sifter.wire.client import KafkaClient
from sifter.wire.leadership import leaders_group
from sifter.wire.state import join_deployment
from sifter.wire.topics import CANDIDATES, DEAD_LETTERS, MANIFESTS

_LOOK_S = 0.1
_DRAIN_S = 30.0  # A watch that is told to stop waits so long for its last verdicts.
_GRACE_S = 30.0  # The services are given so long to stop.
_GRACE_PER_VERDICT_S = 3e-4  # The merger needs more, since it writes the tables as it stops.

log = logging.getLogger(__name__)


def sift(
    spec: RunSpec, bundle: Bundle, stop: threading.Event, on_progress: Callable[[InputCounts], None]
) -> InputCounts:
    """Ends when a finite input has drained, or when `stop` is set. The count of files `read` is of verdicts stored."""
    if spec.metrics.file:
        raise UsageError("with --kafka each service has its own file in DIR/targets: leave out --metrics-file")
    counts, folder = open_producer(spec, bundle).counts, ResultFolder(spec, bundle.identity)
    if spec.results.archive:
        check_writable(spec.results.archive, "an archive")
    own_name = stored_property(spec.out, KAFKA_NAME) or f"sifter-{secrets.token_hex(4)}"
    name = spec.kafka.name or own_name
    journal = spec.out / f"journal-{name}.sqlite"
    spec = spec.changed({"kafka.name": name, "input.journal": journal})
    while True:
        try:
            _run_deployment(spec, bundle, folder, own_name, stop, counts, on_progress)
            break
        except Restart as error:
            if stop.is_set():
                raise
            log.warning("%s: starting every service again", error, extra=event("redeployed"))
            spec = spec.changed({"kafka.wait_s": math.inf})
    if counts.shortfall:
        raise SifterError(counts.shortfall)
    return counts


def _run_deployment(
    spec: RunSpec,
    bundle: Bundle,
    folder: ResultFolder,
    own_name: str,
    stop: threading.Event,
    counts: InputCounts,
    on_progress: Callable[[InputCounts], None],
) -> None:
    lines, journal, name = command_lines(spec), spec.input.journal, spec.kafka.name
    assert journal
    with (
        join_deployment(spec.kafka, "supervisor", bundle.identity, stop) as kafka,
        locked(spec.out / "supervisor.lock"),
    ):
        _refuse_second_merger(kafka)
        log.info("the deployment's name is %s", name, extra=event("deployed", name=name))
        with folder.open() as store, open_journal(journal, kafka.topics[CANDIDATES].id, spec.out) as new_journal:
            set_property(store.connection, KAFKA_NAME, own_name)
            new_journal.start()
            if spec.results.archive:
                from sifter.pipeline.backfill import backfill  # This and the archiver load Parquet.

                backfill(spec, store, stop)
        (earlier_dead_letters,) = kafka.ends(DEAD_LETTERS).values()
        # From here the merger is the store's writer, and the supervisor only watches it.
        with connect(spec.out) as connection:
            store = StoreWriter(spec.out, connection, bundle.identity)
            is_drained = _Services(spec, kafka, store, counts).run(lines, on_progress)
            if spec.results.archive and is_drained:
                from sifter.consumers import archiver

                for _ in archiver.rounds(spec.kafka, spec.results.archive, False, threading.Event()):
                    pass
            with sole_writer(spec.out):
                store.write_tables()
                Pruner(spec, store).prune()
            lost = count_lost(connection)
        if not is_drained:
            raise SifterError("stopped before every verdict was stored: run the same command again to finish")
        report = _first_loss_report(kafka, earlier_dead_letters)
        # What the first release sent has no manifests. If it is lost, the journal alone knows, as files in flight.
        has_lost = report and (lost or overview(spec.out).books.in_flight)
        remove_journal(journal)  # The next run goes by the store, and so sends again whatever was lost.
        if has_lost:
            raise SifterError(
                f"messages were lost from Kafka ({report}; all reports are in {kafka.topics[DEAD_LETTERS].name}): "
                "run the same command again to sift the files that have no verdict"
            )


def _refuse_second_merger(kafka: KafkaClient) -> None:
    """This run's merger would stand by for as long as the other ran. One that was killed takes a while to leave."""
    deadline = time.monotonic() + kafka.leave_s
    while kafka.has_members(leaders_group("merger")):
        if time.monotonic() > deadline or kafka.stop.wait(5 * _LOOK_S):
            raise SifterError(
                f"the deployment {kafka.settings.prefix!r} has a merger at work: stop it, or choose another --name"
            )


def _first_loss_report(kafka: KafkaClient, first_offset: int) -> str | None:
    for message in kafka.read(kafka.topics[DEAD_LETTERS].partitions[0], first_offset):
        headers = {name: value.decode() for name, value in message.headers}
        if headers.get("lost") == "true":
            return f"{headers['source']}: {headers['reason']}"
    return None


class _Services:
    """The child processes of one run."""

    def __init__(self, spec: RunSpec, kafka: KafkaClient, store: StoreWriter, counts: InputCounts) -> None:
        self._spec, self._kafka, self._store, self._counts = spec, kafka, store, counts
        self._earlier_verdicts = store.last_number() - counts.read
        self._manifest_ends: list[int] = []
        self._children: dict[str, Child] = {}

    def run(self, lines: dict[str, list[str]], on_progress: Callable[[InputCounts], None]) -> bool:
        """Start the services, keep them running and stop them. Returns whether all that was sent has been stored."""
        forget_own(self._spec.out)
        try:
            for name, line in lines.items():
                self._children[name] = Child(name, line)
            is_drained = self._until_drained(on_progress)
        finally:
            verdicts = self._earlier_verdicts + self._counts.read
            stop_all(self._children.values(), _GRACE_S + _GRACE_PER_VERDICT_S * verdicts)
        for child in self._children.values():
            child.status()
        forget_own(self._spec.out)
        return is_drained

    def _until_drained(self, on_progress: Callable[[InputCounts], None]) -> bool:
        stop, producer, is_watched = self._kafka.stop, self._children["producer"], self._spec.watch.enabled
        deadline, is_sent = None, False
        while True:
            time.sleep(_LOOK_S)
            self._kafka.check_topics()
            self._store.check_in_place()
            if stop.is_set() and deadline is None:
                deadline = time.monotonic() + (_DRAIN_S if is_watched else 0)
                producer.ask_to_stop()
            if deadline is not None and time.monotonic() >= deadline:
                return False
            if any(child.status() == os.EX_TEMPFAIL for child in self._children.values()):
                self._kafka.check_topics_now()  # If they were replaced, the journal must begin anew from the store.
            if not is_sent and producer.status() is not None:
                is_sent = (not is_watched or stop.is_set()) and self._has_sent_everything()
                if not is_sent and stop.is_set():
                    return False
                if not is_sent:
                    producer.keep_running()
            for child in self._children.values():
                if child is not producer:
                    child.keep_running()
            is_drained = is_sent and self._is_audited()
            self._counts.read = self._store.last_number() - self._earlier_verdicts
            on_progress(self._counts)
            if is_drained:
                return True

    def _has_sent_everything(self) -> bool:
        """Whether the producer, which has ended, came to the end of its input."""
        assert self._spec.input.journal
        with open_journal(self._spec.input.journal, self._kafka.topics[CANDIDATES].id) as journal:
            self._counts.quarantined = journal.quarantined()
            return journal.is_finished

    def _is_audited(self) -> bool:
        """Whether the merger has settled the producer's manifests, and then those of any second tries that it sent."""
        settled = offsets.load(self._store.connection, self._kafka.topics[MANIFESTS].id).get(0, 0)
        while not self._manifest_ends or settled >= self._manifest_ends[-1]:
            if len(self._manifest_ends) == 2:
                return True
            self._manifest_ends += self._kafka.ends(MANIFESTS).values()
        return False
