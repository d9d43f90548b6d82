"""One service's connection to Kafka: it publishes, reads ranges of offsets, and waits for a broker that is away."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors

from sifter.base.errors import Restart, SifterError
from sifter.base.log import event
from sifter.spec.run import Kafka
from sifter.wire.security import REFUSALS, user_settings
from sifter.wire.topics import DEAD_LETTERS, MAX_MESSAGE_BYTES, Topic, ensure_topics, find_change

Result = TypeVar("Result")
Delivery = Any  # This is kafka-python's future for a message that is on its way.

TIMEOUT_MS = 5_000
_SESSION_MS = 10_000  # Kafka takes so long to notice that a member of a group was killed.
_FETCH_BYTES = 4 << 20
# Small messages that are published together share a request, which costs more than they do. A large one goes at once.
_BATCH_BYTES, _LINGER_MS = 400_000, 2
_GIVE_UP_S = 10.0  # A service that is told to stop waits so long for a broker that is down.
_LOOK_S = 2.0  # So often the topics are looked at, in case they have changed.
_TRANSIENT_ERRORS = (errors.RetriableError, errors.UnrecognizedBrokerVersion)

log = logging.getLogger(__name__)


@contextmanager
def connect_to_kafka(settings: Kafka, service: str, stop: threading.Event) -> Iterator["KafkaClient"]:
    """Makes any topic that is missing. Kafka's refusals, here or in the block, become `SifterError`."""
    try:
        with ExitStack() as closers:
            kafka = KafkaClient(settings, service, stop, closers)
            try:
                yield kafka
            except (errors.KafkaError, SifterError):
                kafka.check_topics_now()  # Topics that were replaced a moment ago show as all manner of faults.
                raise
    except errors.KafkaError as error:
        hint = "; docs/streaming.md lists the ACLs" if isinstance(error, errors.AuthorizationError) else ""
        raise SifterError(f"Kafka at {settings.servers} refused the {service}: {error}{hint}") from None


class KafkaClient:
    def __init__(self, settings: Kafka, service: str, stop: threading.Event, closers: ExitStack) -> None:
        self.settings, self.service, self.stop = settings, service, stop
        self._closers, self._user_settings = closers, user_settings(settings.client_file)
        self._change: str | None = None
        self._has_logged_in = False
        self.topics = self.retry(self.find_topics, settings.wait_s)
        self._has_logged_in = True
        self._producer = self.retry(self._make_producer)
        closing = threading.Event()
        closers.callback(closing.set)
        threading.Thread(target=self._watch_topics, args=[closing], daemon=True).start()

    def check_topics(self) -> None:
        """Raise if the topics are no longer those that this service began with, as after a broker lost its disk."""
        if self._change:
            raise Restart(f"{self._change}, so the {self.service} must be started again")

    def check_topics_now(self) -> None:
        with suppress(errors.KafkaError), self._admin() as admin:
            self._change = find_change(admin, self.topics.values())
        self.check_topics()

    def _watch_topics(self, closing: threading.Event) -> None:
        """This has a thread of its own, since a request to a deleted topic is retried for ever."""
        while not closing.wait(_LOOK_S) and not self._change:
            with suppress(errors.KafkaError), self._admin() as admin:  # An error means that the broker is away.
                self._change = find_change(admin, self.topics.values())
                while not self._change and not closing.wait(_LOOK_S):
                    self._change = find_change(admin, self.topics.values())

    def retry(self, request: Callable[[], Result], wait_s: float = float("inf")) -> Result:
        """Repeat a request for as long as the broker is away, and say so in the log."""
        started, has_warned, servers = time.monotonic(), False, self.settings.servers
        while True:
            self.check_topics()
            try:
                result = request()
                break
            except _TRANSIENT_ERRORS as error:
                cause, waited_s = type(error).__name__, time.monotonic() - started
            refusal = REFUSALS.since(started, is_first_login=not self._has_logged_in)
            if refusal:
                raise SifterError(f"cannot log in to Kafka at {servers}: {refusal}")
            if waited_s >= wait_s and cause == errors.NotEnoughReplicasError.__name__:
                raise SifterError(f"Kafka at {servers} has too few brokers for its replicas: start the others")
            if waited_s >= wait_s:
                raise SifterError(
                    f"no Kafka broker answers at {servers} ({cause}): start one (`make kafka`), "
                    "or check the address and the TLS and SASL settings"
                )
            if self.stop.is_set() and waited_s >= _GIVE_UP_S:
                raise SifterError(f"stopped while Kafka at {servers} was away; a restart loses nothing")
            if not has_warned and waited_s > 1:
                log.warning("waiting for Kafka at %s (%s)", servers, cause, extra=event("broker_away"))
                has_warned = True
            time.sleep(0.2)
        if has_warned:
            log.warning("Kafka at %s is back", servers, extra=event("broker_back"))
        return result

    def publish(self, topic: str, *messages: bytes, key: bytes | None = None, partition: int = 0) -> None:
        """Returns once Kafka has acknowledged the messages."""
        for delivery in [self.send(topic, message, key, partition) for message in messages]:
            self.wait_for(delivery)

    def send(
        self,
        topic: str,
        message: bytes,
        key: bytes | None = None,
        partition: int = 0,
        headers: Sequence[tuple[str, bytes]] = (),
    ) -> Delivery:
        """Put a message on its way. `partition` is taken modulo the topic's partitions.

        The idempotent producer sends a message again for as long as it takes, and keeps the messages in order.
        """
        name, _, partitions = self.topics[topic]
        # kafka-python's `send` can only time out before it has queued the message, so repeating it doubles nothing.
        return self.retry(partial(self._producer.send, name, message, key, list(headers), partition % len(partitions)))

    def wait_for(self, delivery: Delivery) -> tuple[int, int]:
        """The message's partition and offset, once Kafka has acknowledged it."""
        found = self.retry(partial(_wait_for, delivery))
        return found.partition, found.offset

    def dead_letter(self, origin: str, reason: str, message: bytes = b"", lost: bool = False) -> None:
        """Report a message that cannot be used or, with `lost`, candidates that will get no verdict."""
        log.error("%s: %s", origin, reason, extra=event("dead_letter", source=origin, reason=reason, lost=lost))
        texts = {"service": self.service, "source": origin, "reason": reason, "lost": str(lost).lower()}
        headers = [(name, text.encode(errors="replace")) for name, text in texts.items()]
        self.wait_for(self.send(DEAD_LETTERS, message[:MAX_MESSAGE_BYTES], headers=headers))

    def ends(self, topic: str) -> dict[TopicPartition, int]:
        """The offset after the last message of each partition."""
        return self.retry(lambda: dict(self._reader.end_offsets(self.topics[topic].partitions, TIMEOUT_MS)))

    def beginnings(self, topic: str) -> dict[TopicPartition, int]:
        """The offset of each partition's oldest message that has not expired."""
        return self.retry(lambda: dict(self._reader.beginning_offsets(self.topics[topic].partitions, TIMEOUT_MS)))

    def beginning(self, partition: TopicPartition) -> int:
        return int(self.retry(lambda: self._reader.beginning_offsets([partition], TIMEOUT_MS))[partition])

    def read(self, partition: TopicPartition, start: int = 0, end: int | None = None) -> Iterator[Any]:
        """The messages that Kafka still holds from `start` up to `end`, or to the present end."""
        reader = self._reader
        if end is None:
            end = self.retry(lambda: reader.end_offsets([partition], TIMEOUT_MS))[partition]
        reader.assign([partition])
        reader.seek(partition, start)

        def fetch() -> Any:
            messages = reader.poll(TIMEOUT_MS).get(partition)
            if not messages:
                raise errors.KafkaTimeoutError
            return messages

        while start < end:
            try:
                messages = self.retry(fetch)
            except errors.OffsetOutOfRangeError:
                beginning = self.beginning(partition)
                if beginning <= start:
                    return
                start = beginning
                reader.seek(partition, start)
            else:
                yield from (message for message in messages if message.offset < end)
                start = messages[-1].offset + 1

    def find_topics(self) -> dict[str, Topic]:
        """The topics as they are now. `topics` has them as they were when this service started."""
        with self._admin() as admin:
            return ensure_topics(admin, self.settings)

    def has_members(self, group: str) -> bool:
        """Whether any consumer has joined this group of the deployment, and has not left it or timed out."""
        name = f"{self.settings.prefix}.{group}"

        def ask() -> bool:
            with self._admin() as admin, suppress(errors.GroupIdNotFoundError):
                return bool(admin.describe_groups([name])[name]["members"])
            return False

        return self.retry(ask)

    @property
    def leave_s(self) -> float:
        """After so long, a member that was killed has surely left its group."""
        return 1.5 * float(self._user_settings.get("session_timeout_ms", _SESSION_MS)) / 1000

    def committed(self, group: str) -> dict[TopicPartition, int]:
        """The offsets that this group of the deployment has committed."""
        name = f"{self.settings.prefix}.{group}"

        def ask() -> dict[TopicPartition, int]:
            with self._admin() as admin:
                return {partition: at.offset for partition, at in admin.list_group_offsets({name: None})[name].items()}

        return self.retry(ask)

    def make_consumer(self, group: str | None = None, **settings: object) -> KafkaConsumer:
        """The consumer commits only when told to, and never moves its own position."""
        settings = (
            {"session_timeout_ms": _SESSION_MS, "heartbeat_interval_ms": 2_000}
            | {"fetch_max_bytes": _FETCH_BYTES, "max_partition_fetch_bytes": _FETCH_BYTES}
            | self._common_settings()
            | self._user_settings
            | {"enable_auto_commit": False, "auto_offset_reset": "none", "allow_auto_create_topics": False}
            | {"group_id": group and f"{self.settings.prefix}.{group}", "metrics_enabled": False}
            | settings
        )
        consumer = self.retry(lambda: KafkaConsumer(**settings))
        self._closers.callback(consumer.close, autocommit=False, timeout_ms=1000)
        return consumer

    def _admin(self) -> KafkaAdminClient:
        """Each use has a new one, since it would go on asking a controller or a coordinator that has died."""
        return KafkaAdminClient(**self._common_settings(), request_timeout_ms=2 * TIMEOUT_MS)

    @cached_property
    def _reader(self) -> KafkaConsumer:
        return self.make_consumer(fetch_max_wait_ms=10)

    def _make_producer(self) -> KafkaProducer:
        producer = KafkaProducer(
            **self._common_settings(),
            enable_idempotence=True,
            delivery_timeout_ms=float("inf"),
            batch_size=_BATCH_BYTES,
            linger_ms=_LINGER_MS,
            max_block_ms=TIMEOUT_MS,
            request_timeout_ms=TIMEOUT_MS,
            allow_auto_create_topics=False,
            metrics_enabled=False,
        )
        self._closers.callback(_close_producer, producer)
        return producer

    def _common_settings(self) -> dict[str, object]:
        """Of the user's settings, those that end in `_ms` are for consumer groups alone."""
        return {name: value for name, value in self._user_settings.items() if not name.endswith("_ms")} | {
            "bootstrap_servers": str(self.settings.servers).split(","),
            "client_id": f"{self.settings.prefix}.{self.service}",
            "bootstrap_timeout_ms": 3_000,
            "reconnect_backoff_max_ms": 1_000,
        }


def _wait_for(delivery: Delivery) -> Any:
    """Raises a time-out while the message is on its way. A delivery that has failed is not worth waiting for again."""
    try:
        return delivery.get(TIMEOUT_MS / 1000)
    except errors.KafkaError as error:
        if delivery.failed():
            raise errors.KafkaError(f"a message could not be delivered: {error}") from None
        raise


def _close_producer(producer: KafkaProducer) -> None:
    with suppress(errors.KafkaTimeoutError):  # Only messages that were never acknowledged can be left.
        producer.close(1)
