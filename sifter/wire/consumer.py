"""Consume and decode a service's topics. No message is passed over without a dead letter."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from sifter.base.errors import SifterError
from sifter.base.log import event
from sifter.wire.client import TIMEOUT_MS, KafkaClient
from sifter.wire.rows import Undecodable
from sifter.wire.topics import STATE, describe_place

Content = TypeVar("Content")

POLL_S, _SHORT_POLL_S = 0.5, 0.125
_MOST_MESSAGES = 16
_RECOMMIT_S = 3600.0  # Kafka forgets the offsets of a group that has been silent for a week.
_BROKER_CHECK_S = 10.0
# A request costs the client and the broker as much as a message does. So a consumer that has caught up lets a few
# messages gather, and commits for many at once.
_GATHER_S, _COMMIT_S = 0.15, 1.0

log = logging.getLogger(__name__)


class Message(NamedTuple, Generic[Content]):
    partition: TopicPartition
    offset: int
    content: Content


def subscribe(kafka: KafkaClient, consumer: KafkaConsumer, topics: Iterable[str]) -> None:
    """Join the consumer's group, for a share of these topics."""
    subscribed = [kafka.topics[topic] for topic in topics]
    consumer.subscribe([topic.name for topic in subscribed])
    # A group's leader assigns only the partitions that it has heard of, and this request makes it hear.
    kafka.retry(partial(consumer.end_offsets, [p for topic in subscribed for p in topic.partitions], TIMEOUT_MS))


class Consumer(Generic[Content]):
    """A `shared` consumer has the partitions that its group gives it, and any other has them all.

    It begins at `starts`, or else at the group's committed offsets. `on_loss` is called with the partition whenever
    messages have expired unread or cannot be decoded.
    """

    def __init__(
        self,
        kafka: KafkaClient,
        group: str,
        decoders: Mapping[str, Callable[[bytes], Content]],
        shared: bool = False,
        starts: Mapping[TopicPartition, int] | None = None,
        on_loss: Callable[[TopicPartition], None] = lambda _: None,
    ) -> None:
        self._kafka, self._on_loss = kafka, on_loss
        self._decoders = {kafka.topics[topic].name: decode for topic, decode in decoders.items()}
        self._consumer = kafka.make_consumer(group)
        self._committed: dict[TopicPartition, int] = {}
        self._committed_at = self._heard_at = time.monotonic()
        self._woke_at: float | None = None
        self.positions = dict(starts or {})  # Each is the offset after the last message that was taken.
        if shared:
            subscribe(kafka, self._consumer, decoders)
            return
        partitions = [partition for topic in decoders for partition in kafka.topics[topic].partitions]
        self._consumer.assign(partitions)
        for partition in partitions:
            if partition not in self.positions:
                committed = kafka.retry(partial(self._consumer.committed, partition, timeout_ms=TIMEOUT_MS))
                self.positions[partition] = committed or 0
            self._consumer.seek(partition, self.positions[partition])

    def poll(self, wait_s: float = POLL_S) -> list[Message[Content]]:
        """The next few messages, with each partition's in order."""
        self._kafka.check_topics()
        gather_s = 0 if self.lag else max(self._heard_at + _GATHER_S - time.monotonic(), 0)
        time.sleep(min(gather_s, wait_s))
        fetched = self._fetch(wait_s - gather_s) if gather_s <= wait_s else {}
        self._woke_at = time.monotonic() if fetched else None
        messages = []
        for partition, records in fetched.items():
            for record in records:
                value = record.value or b""
                try:
                    messages.append(Message(partition, record.offset, self._decoders[partition.topic](value)))
                except Undecodable as error:
                    self._kafka.dead_letter(describe_place(partition, record.offset), str(error), value)
                    self._on_loss(partition)
                self.positions[partition] = record.offset + 1
        return messages

    def busy_s(self) -> float:
        """The time since the last poll had its messages, or 0 if it had none."""
        return 0.0 if self._woke_at is None else time.monotonic() - self._woke_at

    def pause(self, partitions: Collection[TopicPartition]) -> None:
        """Take nothing from these partitions, and resume the rest."""
        self._consumer.resume(*self._consumer.paused().difference(partitions))
        self._consumer.pause(*partitions)

    def commit(self, held: Mapping[TopicPartition, int] | None = None) -> None:
        """Commit what has been taken, but not past the `held` offsets. If that fails, messages merely come again."""
        assigned = self._consumer.assignment()
        self.positions = {partition: at for partition, at in self.positions.items() if partition in assigned}
        offsets = self.positions | dict(held or {})
        if offsets == self._committed and time.monotonic() - self._committed_at < _RECOMMIT_S:
            return
        try:
            self._consumer.commit({p: OffsetAndMetadata(at, "", -1) for p, at in offsets.items()}, TIMEOUT_MS)
        except (errors.RetriableError, errors.CommitFailedError, errors.RebalanceInProgressError) as error:
            log.info("offsets were not committed this time: %s", type(error).__name__, extra=event("uncommitted"))
        else:
            self._committed, self._committed_at = offsets, time.monotonic()

    @property
    def commit_is_due(self) -> bool:
        return time.monotonic() - self._committed_at >= _COMMIT_S

    @property
    def lag(self) -> int:
        return self.lag_in(self._consumer.assignment())

    def lag_in(self, partitions: Collection[TopicPartition]) -> int:
        """How many messages wait in these partitions, as last heard."""
        ends = ((self._consumer.highwater(p) or 0) - at for p, at in self.positions.items() if p in partitions)
        return sum(max(behind, 0) for behind in ends)

    def _fetch(self, wait_s: float) -> dict[TopicPartition, list[Any]]:
        records = {}
        try:
            records = self._poll_until_stopped(wait_s)
        except errors.NoOffsetForPartitionError as error:
            for partition in error.args[0]:
                self._consumer.seek(partition, 0)
        except errors.OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                self._pass_expired(partition, offset)
        except errors.RetriableError:
            time.sleep(wait_s)
        if records:
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > _BROKER_CHECK_S and not self._kafka.stop.is_set():
            self._kafka.ends(STATE)  # A poll cannot tell a quiet topic from a broker that is away, but this can.
            self._heard_at = time.monotonic()
        return records

    def _poll_until_stopped(self, wait_s: float) -> dict[TopicPartition, list[Any]]:
        """A poll cannot be interrupted, so this makes short ones, and a service ends soon after it is told to."""
        deadline = time.monotonic() + wait_s
        while True:
            records = self._consumer.poll(round(1000 * min(wait_s, _SHORT_POLL_S)), _MOST_MESSAGES)
            wait_s = deadline - time.monotonic()
            if records or wait_s <= 0 or self._kafka.stop.is_set():
                return dict(records)

    def _pass_expired(self, partition: TopicPartition, offset: int) -> None:
        place, beginning = describe_place(partition, offset), self._kafka.beginning(partition)
        if beginning <= offset:
            raise SifterError(
                f"{place} is past the topic's end, so Kafka has lost acknowledged messages: "
                "send the files again under another --name"
            )
        reason = f"{beginning - offset:,} messages expired before the {self._kafka.service} read them"
        self._kafka.dead_letter(place, reason, lost=True)
        self._consumer.seek(partition, beginning)
        self.positions[partition] = beginning
        self._on_loss(partition)
