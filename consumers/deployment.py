"""Reach Kafka, make a deployment's topics, and publish to them."""

import logging
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors

from sifter.consumers.settings import SECURITY_KEYS, Kafka
from sifter.errors import SifterError
from sifter.monitoring.events import event

Result = TypeVar("Result")

CANDIDATES, SCORES, VOTES, VERDICTS, DEAD_LETTERS, STATE = (
    "candidates",
    "scores",
    "votes",
    "verdicts",
    "dead-letters",
    "state",
)
MAX_MESSAGE_BYTES = 1_000_000  # Under a broker's default limit of 1,048,588.
TIMEOUT_MS = 5_000
_FETCH_BYTES = 4 << 20
# Small messages that are published together share a request, which costs more than they do. A large one goes at once.
_BATCH_BYTES, _LINGER_MS = 400_000, 2
_MODEL_KEY = b"#model"
_HOUR_MS = 3_600_000
_RESULT_HOURS = 30 * 24
_MOST_REPLICAS = 3
_GIVE_UP_S = 10.0  # A service that is told to stop waits so long for a broker that is down.
_PASSING = (errors.RetriableError, errors.UnrecognizedBrokerVersion)

log = logging.getLogger(__name__)


class Topic(NamedTuple):
    name: str
    id: str
    partitions: list[TopicPartition]


class Deployment:
    """One service's way to the topics."""

    def __init__(self, settings: Kafka, service: str, stop: threading.Event, clients: ExitStack) -> None:
        self.settings, self.service, self.stop = settings, service, stop
        self._clients, self._given = clients, settings.client_settings()
        self.topics = self.patiently(self._make_topics, settings.wait_s)
        self.patiently(lambda: self._producer)  # Connect now, and not when the first candidate waits.

    def patiently(self, action: Callable[[], Result], wait_s: float = float("inf")) -> Result:
        """Repeat an action for as long as the broker is away."""
        started, warned, servers = time.monotonic(), False, self.settings.servers
        while True:
            try:
                result = action()
            except _PASSING as error:
                waited_s = time.monotonic() - started
                if waited_s >= wait_s:
                    raise SifterError(
                        f"no Kafka broker answers at {servers} ({type(error).__name__}): start one (`make kafka`), "
                        "or check the address and the TLS and SASL settings"
                    ) from None
                if self.stop.is_set() and waited_s >= _GIVE_UP_S:
                    raise SifterError(f"stopped while Kafka at {servers} was away; a restart loses nothing") from None
                if not warned and waited_s > 1:
                    log.warning(
                        "waiting for Kafka at %s (%s)", servers, type(error).__name__, extra=event("broker_away")
                    )
                    warned = True
                time.sleep(0.2)
            else:
                if warned:
                    log.warning("Kafka at %s is back", servers, extra=event("broker_back"))
                return result

    def consumer(self, group: str | None = None, **settings: object) -> KafkaConsumer:
        """It commits only when told to, and never moves its own position."""
        settings = (
            {"session_timeout_ms": 10_000, "heartbeat_interval_ms": 2_000}
            | {"fetch_max_bytes": _FETCH_BYTES, "max_partition_fetch_bytes": _FETCH_BYTES}
            | self._client_settings()
            | self._given
            | {"enable_auto_commit": False, "auto_offset_reset": "none", "allow_auto_create_topics": False}
            | {"group_id": group and f"{self.settings.name}.{group}", "metrics_enabled": False}
            | settings
        )
        consumer = self.patiently(lambda: KafkaConsumer(**settings))
        self._clients.callback(consumer.close, autocommit=False, timeout_ms=1000)
        return consumer

    def publish(
        self,
        topic: str,
        *messages: bytes,
        key: bytes | None = None,
        partition: int = 0,
        headers: Sequence[tuple[str, bytes]] = (),
    ) -> None:
        """Returns once Kafka has acknowledged them, so no later call overtakes them. They may overtake each other."""
        name, partitions = self.topics[topic].name, self.topics[topic].partitions

        def send() -> None:
            sent = [self._producer.send(name, m, key, list(headers), partition % len(partitions)) for m in messages]
            for future in sent:
                future.get(TIMEOUT_MS / 1000)

        self.patiently(send)

    def dead_letter(self, source: str, reason: str, message: bytes = b"", lost: bool = False) -> None:
        """Report a message that cannot be used, or with `lost` candidates that will get no verdict."""
        log.error("%s: %s", source, reason, extra=event("dead_letter", source=source, reason=reason, lost=lost))
        texts = {"service": self.service, "source": source, "reason": reason, "lost": str(lost).lower()}
        headers = [(name, text.encode(errors="replace")) for name, text in texts.items()]
        self.publish(DEAD_LETTERS, message[:MAX_MESSAGE_BYTES], headers=headers)

    def ends(self, topic: str) -> dict[TopicPartition, int]:
        return self.patiently(lambda: dict(self._reader.end_offsets(self.topics[topic].partitions, TIMEOUT_MS)))

    def count_partitions(self, topic: str) -> int:
        """As of now, where `topics` is as of this service's start."""
        return len(self.patiently(self._make_topics)[topic].partitions)

    def beginning(self, partition: TopicPartition) -> int:
        return int(self.patiently(lambda: self._reader.beginning_offsets([partition], TIMEOUT_MS))[partition])

    def read(self, partition: TopicPartition, start: int = 0, end: int | None = None) -> Iterator[Any]:
        """The messages that Kafka still holds from `start` up to `end`, or to the present end."""
        reader = self._reader
        if end is None:
            end = self.patiently(lambda: reader.end_offsets([partition], TIMEOUT_MS))[partition]
        reader.assign([partition])
        reader.seek(partition, start)

        def fetch() -> Any:
            if found := reader.poll(TIMEOUT_MS).get(partition):
                return found
            raise errors.KafkaTimeoutError

        while start < end:
            try:
                messages = self.patiently(fetch)
            except errors.OffsetOutOfRangeError:
                if (beginning := self.beginning(partition)) <= start:
                    return
                reader.seek(partition, start := beginning)
            else:
                yield from (message for message in messages if message.offset < end)
                start = messages[-1].offset + 1

    def state(self) -> Iterator[Any]:
        """Each stream's latest votes, perhaps after earlier ones."""
        return (message for message in self.read(self.topics[STATE].partitions[0]) if message.key != _MODEL_KEY)

    def claim(self, model: str) -> None:
        """A deployment belongs to the model of its first service."""

        def owners() -> list[bytes]:
            return [m.value for m in self.read(self.topics[STATE].partitions[0]) if m.key == _MODEL_KEY]

        if not (claims := owners()):
            self.publish(STATE, model.encode(), key=_MODEL_KEY)
            claims = owners()
        if (owner := claims[0].decode(errors="replace")) != model:
            self.publish(STATE, claims[0], key=_MODEL_KEY)  # Compaction keeps the last, which may be ours after a race.
            raise SifterError(
                f"the deployment {self.settings.name!r} runs model {owner} and this {self.service} has {model}: "
                "give every service the same --model, or choose another --name"
            )

    @cached_property
    def _producer(self) -> KafkaProducer:
        producer = KafkaProducer(
            **self._client_settings(),
            acks="all",
            enable_idempotence=False,  # Every reader knows a message that it has seen.
            retries=0,
            batch_size=_BATCH_BYTES,
            linger_ms=_LINGER_MS,
            max_block_ms=TIMEOUT_MS,
            delivery_timeout_ms=TIMEOUT_MS,
            request_timeout_ms=TIMEOUT_MS - 500,
            allow_auto_create_topics=False,
            metrics_enabled=False,
        )
        self._clients.callback(_close_producer, producer)
        return producer

    @cached_property
    def _reader(self) -> KafkaConsumer:
        return self.consumer(fetch_max_wait_ms=10)

    def _client_settings(self) -> dict[str, object]:
        return {key: value for key, value in self._given.items() if key in SECURITY_KEYS} | {
            "bootstrap_servers": self.settings.servers.split(","),
            "client_id": f"{self.settings.name}.{self.service}",
            "bootstrap_timeout_ms": 3_000,
            "reconnect_backoff_max_ms": 1_000,
        }

    def _make_topics(self) -> dict[str, Topic]:
        plans = _plans(self.settings)
        names = {f"{self.settings.name}.{topic}": topic for topic in plans}
        with KafkaAdminClient(**self._client_settings()) as admin:
            for name in sorted(names.keys() - set(admin.list_topics())):
                replicas = min(_MOST_REPLICAS, len(admin.describe_cluster()["brokers"]))
                partitions, configs = plans[names[name]]
                configs = configs | {"min.insync.replicas": max(replicas - 1, 1)}
                if replicas == 1:  # With no second copy, only the disk can vouch for a message.
                    configs["flush.messages"] = 1
                plan = {"num_partitions": partitions, "replication_factor": replicas}
                with suppress(errors.TopicAlreadyExistsError):
                    admin.create_topics({name: plan | {"configs": {k: str(v) for k, v in configs.items()}}})
            admin.wait_for_topics(list(names), 30_000)
            return {
                names[found["name"]]: Topic(
                    found["name"],
                    str(found["topic_id"]),
                    [TopicPartition(found["name"], number) for number in range(len(found["partitions"]))],
                )
                for found in admin.describe_topics(list(names))
            }


@contextmanager
def join(settings: Kafka, service: str, model: str | None, stop: threading.Event) -> Iterator[Deployment]:
    """Kafka's refusals, here or in the block, become `SifterError`."""
    try:
        with ExitStack() as clients:
            deployment = Deployment(settings, service, stop, clients)
            if model:
                deployment.claim(model)
            yield deployment
    except (errors.KafkaError, ssl.SSLError) as error:
        raise SifterError(f"Kafka at {settings.servers} refused the {service}: {error}") from None


def _plans(settings: Kafka) -> dict[str, tuple[int, dict[str, object]]]:
    """Each topic's partitions and settings."""

    def kept(hours: float) -> dict[str, object]:
        return {"retention.ms": round(hours * _HOUR_MS), "retention.bytes": -1, "cleanup.policy": "delete"}

    results = kept(max(_RESULT_HOURS, settings.retention_hours))
    return {
        CANDIDATES: (settings.partitions, kept(settings.retention_hours) | {"segment.bytes": 256 << 20}),
        SCORES: (settings.partitions, results),
        VOTES: (1, results),
        VERDICTS: (1, results),
        DEAD_LETTERS: (1, results),
        STATE: (1, {"cleanup.policy": "compact", "segment.bytes": 8 << 20}),
    }


def _close_producer(producer: KafkaProducer) -> None:
    with suppress(errors.KafkaTimeoutError):  # Only what was never acknowledged can be left.
        producer.close(1)
