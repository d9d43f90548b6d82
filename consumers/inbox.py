"""Read a service's topics: nothing is passed over without a dead letter."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from kafka import OffsetAndMetadata, TopicPartition, errors

from sifter.consumers.deployment import STATE, TIMEOUT_MS, Deployment
from sifter.errors import SifterError
from sifter.monitoring.events import event
from sifter.producers.rows import Undecodable

Content = TypeVar("Content")

WAIT_S = 0.5
_MOST_MESSAGES = 16
_RECOMMIT_S = 3600.0  # Kafka forgets the offsets of a group that has been silent for a week.
_CHECK_S = 10.0
# A request costs the client and the broker as much as a message does. So a reader that has caught up lets a few
# messages gather, and commits for many at once.
_GATHER_S, _COMMIT_S = 0.15, 1.0

log = logging.getLogger(__name__)


class Letter(NamedTuple, Generic[Content]):
    partition: TopicPartition
    offset: int
    content: Content


class Inbox(Generic[Content]):
    """A `shared` inbox has the partitions that its group gives it, and any other has them all.

    It begins at `starts`, or else at the group's committed offsets.
    """

    def __init__(
        self,
        deployment: Deployment,
        group: str,
        decoders: Mapping[str, Callable[[bytes], Content]],
        shared: bool = False,
        starts: Mapping[TopicPartition, int] | None = None,
        on_expiry: Callable[[TopicPartition], None] = lambda _: None,
    ) -> None:
        self._deployment, self._on_expiry = deployment, on_expiry
        self._decoders = {deployment.topics[topic].name: decode for topic, decode in decoders.items()}
        self._consumer = deployment.consumer(group)
        self._committed: dict[TopicPartition, int] = {}
        self._committed_at = self._heard_at = time.monotonic()
        self._woke_at: float | None = None
        self.positions = dict(starts or {})  # The offset after the last message taken.
        partitions = [partition for topic in decoders for partition in deployment.topics[topic].partitions]
        if shared:
            self._consumer.subscribe(list(self._decoders))
            # Until it has heard of the partitions, it would deal none out.
            deployment.patiently(partial(self._consumer.end_offsets, partitions, TIMEOUT_MS))
        else:
            self._consumer.assign(partitions)
            for partition in partitions:
                if partition not in self.positions:
                    asked = partial(self._consumer.committed, partition, timeout_ms=TIMEOUT_MS)
                    self.positions[partition] = deployment.patiently(asked) or 0
                self._consumer.seek(partition, self.positions[partition])

    def take(self, wait_s: float = WAIT_S) -> list[Letter[Content]]:
        """The next few messages, each partition's in order."""
        letters = []
        early_s = 0 if self.lag else max(self._heard_at + _GATHER_S - time.monotonic(), 0)
        time.sleep(min(early_s, wait_s))
        polled = self._poll(wait_s - early_s) if early_s <= wait_s else {}
        self._woke_at = time.monotonic() if polled else None
        for partition, messages in polled.items():
            for message in messages:
                try:
                    content = self._decoders[partition.topic](message.value or b"")
                except Undecodable as error:
                    self._deployment.dead_letter(place(partition, message.offset), str(error), message.value or b"")
                else:
                    letters.append(Letter(partition, message.offset, content))
                self.positions[partition] = message.offset + 1
        return letters

    def busy_s(self) -> float:
        """The time since the last `take` had its messages, or 0 if it had none."""
        return 0.0 if self._woke_at is None else time.monotonic() - self._woke_at

    def pause(self, partitions: Collection[TopicPartition]) -> None:
        """Take nothing from these, and resume the rest."""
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
        assigned = self._consumer.assignment()
        ends = ((self._consumer.highwater(p) or 0) - at for p, at in self.positions.items() if p in assigned)
        return sum(max(behind, 0) for behind in ends)

    def _poll(self, wait_s: float) -> dict[TopicPartition, list[Any]]:
        messages = {}
        try:
            messages = self._consumer.poll(round(1000 * wait_s), _MOST_MESSAGES)
        except errors.NoOffsetForPartitionError as error:
            for partition in error.args[0]:
                self._consumer.seek(partition, 0)
        except errors.OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                self._pass_expired(partition, offset)
        except errors.RetriableError:
            time.sleep(wait_s)
        if messages:
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > _CHECK_S and not self._deployment.stop.is_set():
            self._deployment.ends(STATE)  # A poll cannot tell silence from a broker that is away.
            self._heard_at = time.monotonic()
        return messages

    def _pass_expired(self, partition: TopicPartition, offset: int) -> None:
        if (beginning := self._deployment.beginning(partition)) <= offset:
            raise SifterError(
                f"{place(partition, offset)} is past the topic's end, so Kafka has lost acknowledged messages: "
                "send the files again under another --name"
            )
        reason = f"{beginning - offset:,} messages expired before the {self._deployment.service} read them"
        self._deployment.dead_letter(place(partition, offset), reason, lost=True)
        self._consumer.seek(partition, beginning)
        self.positions[partition] = beginning
        self._on_expiry(partition)


def place(partition: TopicPartition, offset: int) -> str:
    return f"{partition.topic}[{partition.partition}]@{offset}"
