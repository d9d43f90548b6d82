"""A deployment has one clusterer and one merger at work. Any other stands by, to take over when that one ends.

The copies of a service join a consumer group that has a single partition to give out, and its holder leads.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaConsumer, errors
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from sifter.base.errors import Restart
from sifter.base.log import event
from sifter.wire.client import KafkaClient
from sifter.wire.consumer import POLL_S, subscribe
from sifter.wire.topics import STATE

_POLL_MS = 100

log = logging.getLogger(__name__)


def leaders_group(service: str) -> str:
    return f"{service}.leader"


class _LatestHolder(AbstractPartitionAssignor):  # type: ignore[misc]
    """Gives the partition to the member that held it last. Kafka's own assignors may move it to a newcomer."""

    name, version = "latest-holder", 0

    def __init__(self) -> None:
        self._held_in = 0  # This is the group's last generation in which this member held the partition.
        self.has_joined, self.holds = False, threading.Event()

    def metadata(self, topics: Any) -> Any:
        return ConsumerProtocolSubscription(self.version, list(topics), self._held_in.to_bytes(8))

    def assign(self, cluster: Any, members: Any) -> Any:
        holder = max(members, key=lambda member: member.metadata.user_data)
        partition = [(topic, [0]) for topic in holder.metadata.topics]
        return {m.member_id: ConsumerProtocolAssignment(self.version, partition * (m is holder), b"") for m in members}

    def on_assignment(self, assignment: Any, generation: int) -> None:
        if assignment.partitions():
            self._held_in = generation
            self.holds.set()
        else:
            self.holds.clear()
        self.has_joined = True


class Leadership:
    def __init__(self, kafka: KafkaClient) -> None:
        self._kafka, self._assignor, self._has_warned = kafka, _LatestHolder(), False
        self._error: errors.KafkaError | None = None

    def acquire(self) -> bool:
        """Whether this copy leads. If it does not, this takes as long as an idle poll."""
        leads, kafka = self._assignor.holds.wait(POLL_S), self._kafka
        self._check()
        if self._assignor.has_joined and not self._assignor.holds.is_set() and not self._has_warned:
            message = "the deployment %r has a %s at work, so this one stands by"
            log.warning(message, kafka.settings.prefix, kafka.service, extra=event("standing_by"))
            self._has_warned = True
        return leads

    def keep(self) -> None:
        """The leader calls this every round. It raises if another copy took over while this one was cut off."""
        self._check()
        if not self._assignor.holds.is_set():
            raise Restart(f"another {self._kafka.service} has taken over: started again, this one stands by")

    def _check(self) -> None:
        self._kafka.check_topics()
        if self._error:
            raise self._error

    @contextmanager
    def joined(self) -> Iterator["Leadership"]:
        """The member has a thread of its own, since kafka-python completes a rebalance only during a poll."""
        group, closing = leaders_group(self._kafka.service), threading.Event()
        member = self._kafka.make_consumer(
            group, partition_assignment_strategy=[self._assignor], auto_offset_reset="latest"
        )
        subscribe(self._kafka, member, [STATE])
        thread = threading.Thread(target=self._stay_in_group, args=[member, closing], daemon=True)
        thread.start()
        try:
            yield self
        finally:
            closing.set()
            thread.join(1)

    def _stay_in_group(self, member: KafkaConsumer, closing: threading.Event) -> None:
        while not closing.is_set() and not self._error:
            try:
                member.pause(*member.assignment())
                member.poll(_POLL_MS)
            except errors.RetriableError:
                closing.wait(POLL_S)
            except errors.KafkaError as error:
                self._error = error
