"""A deployment's Kafka topics, and how they are made. docs/messages.md describes what each holds."""

import logging
import random
from collections.abc import Iterable
from typing import NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType

from sifter.base.errors import SifterError
from sifter.base.log import event
from sifter.spec.run import Kafka

CANDIDATES = "candidates"
MANIFESTS = "manifests"
SCORES = "scores"
VOTES = "votes"
VERDICTS = "verdicts"
DEAD_LETTERS = "dead-letters"
STATE = "state"
SCORERS_GROUP = "scorers"
CLUSTERER_GROUP = "clusterer"

MAX_MESSAGE_BYTES = 1_000_000
_HOUR_MS = 3_600_000
_RESULT_HOURS = 30 * 24
_MOST_REPLICAS = 3
_CREATION_MS = 30_000
# Messages expire by the broker's clock. By its own, a producer that is days slow would have them deleted at once.
_BROKERS_CLOCK = {"message.timestamp.type": "LogAppendTime"}
# These override the broker's defaults. Candidates are mostly noise, which no compression shrinks.
_EVERY_TOPIC = _BROKERS_CLOCK | {"compression.type": "producer", "max.message.bytes": 1_048_588}

log = logging.getLogger(__name__)


class Topic(NamedTuple):
    name: str  # It begins with the deployment's prefix.
    id: str  # Kafka's own, which differs if a topic is deleted and made again.
    partitions: list[TopicPartition]


def ensure_topics(admin: KafkaAdminClient, settings: Kafka) -> dict[str, Topic]:
    """Make the topics that do not exist yet. Returns them all, by their names without the prefix."""
    plans = {f"{settings.prefix}.{topic}": plan for topic, plan in _plans(settings).items()}
    missing = plans.keys() - set(admin.list_topics())
    if missing:
        _create(admin, {name: plans[name] for name in sorted(missing)})
    if plans.keys() - missing:
        _use_brokers_clock(admin, plans.keys() - missing)
    admin.wait_for_topics(list(plans), _CREATION_MS)
    described = admin.describe_topics(list(plans))
    if not all(found["partitions"] for found in described):
        raise errors.UnknownTopicOrPartitionError  # This broker has yet to hear of them, and the caller asks again.
    return {
        found["name"].removeprefix(f"{settings.prefix}."): Topic(
            found["name"],
            str(found["topic_id"]),
            [TopicPartition(found["name"], number) for number in range(len(found["partitions"]))],
        )
        for found in described
    }


def find_change(admin: KafkaAdminClient, topics: Iterable[Topic]) -> str | None:
    """Says which of these topics has been deleted, made again or given more partitions, if any has."""
    known = {topic.name: topic for topic in topics}
    for found in admin.describe_topics(list(known)):
        topic, is_there = known[found["name"]], not found["error_code"]
        is_gone = found["error_code"] == errors.UnknownTopicOrPartitionError.errno
        if is_gone or (is_there and str(found["topic_id"]) != topic.id):
            return f"the topic {topic.name} has been deleted, or Kafka has lost its data"
        if len(found["partitions"]) > len(topic.partitions):
            return f"the topic {topic.name} has gained partitions"
    return None


def _create(admin: KafkaAdminClient, plans: dict[str, tuple[int, dict[str, object]]]) -> None:
    """Ask for three replicas, and for fewer only if the cluster has fewer brokers. Those that are down count too."""
    fewest = _fewest_replicas(admin)
    for replicas in range(_MOST_REPLICAS, fewest - 1, -1):
        safety = {"min.insync.replicas": max(replicas - 1, 1)}
        if replicas == 1:  # With no second copy, a message is safe only once it is on the disk.
            safety["flush.messages"] = 1
        wanted = {
            name: {
                "num_partitions": partitions,
                "replication_factor": replicas,
                "configs": {key: str(value) for key, value in (configs | _EVERY_TOPIC | safety).items()},
            }
            for name, (partitions, configs) in plans.items()
        }
        answer = admin.create_topics(wanted, _CREATION_MS, raise_errors=False)
        faults = {found["name"]: errors.for_code(found["error_code"]) for found in answer["topics"]}
        for name, fault in faults.items():
            if fault is errors.TopicAuthorizationFailedError:
                raise SifterError(f"Kafka's ACLs do not let this user see or create the topic {name}")
            if fault not in (errors.NoError, errors.TopicAlreadyExistsError, errors.InvalidReplicationFactorError):
                raise fault(name)
        if errors.InvalidReplicationFactorError not in faults.values():
            return
    raise errors.NotEnoughReplicasError  # The cluster is starting for the first time, and the caller waits for it.


def _fewest_replicas(admin: KafkaAdminClient) -> int:
    """As many as Kafka wants for its own topic of offsets, which tells of brokers that have never started yet."""
    name, brokers = "offsets.topic.replication.factor", admin.describe_cluster()["brokers"]
    broker = str(random.choice([found for found in brokers if not found.get("is_fenced")] or brokers)["broker_id"])
    found = admin.describe_configs([ConfigResource(ConfigResourceType.BROKER, broker, [name])], config_filter="all")
    config = found.get("broker", {}).get(broker, {}).get(name)  # The ACLs may hide it.
    return min(int(config["value"]), _MOST_REPLICAS) if config else 1


def _use_brokers_clock(admin: KafkaAdminClient, names: Iterable[str]) -> None:
    """Correct the topics that were made by hand, or by the first release."""
    ((key, value),) = _BROKERS_CLOCK.items()
    asked = [ConfigResource(ConfigResourceType.TOPIC, name, [key]) for name in names]
    found = admin.describe_configs(asked, config_filter="all").get("topic", {})
    wrong = [name for name, configs in found.items() if key in configs and configs[key]["value"] != value]
    if wrong:
        changes = [ConfigResource(ConfigResourceType.TOPIC, name, _BROKERS_CLOCK) for name in wrong]
        for name, result in admin.alter_configs(changes, raise_on_unknown=False)["topic"].items():
            if result != "OK":
                message = "%s expires by its producers' clocks, and cannot be changed: set its %s to %s"
                log.warning(message, name, key, value, extra=event("producers_clock", topic=name))


def _plans(settings: Kafka) -> dict[str, tuple[int, dict[str, object]]]:
    """Each topic's number of partitions, and its configuration."""

    def kept(hours: float) -> dict[str, object]:
        return {"retention.ms": round(hours * _HOUR_MS), "retention.bytes": -1, "cleanup.policy": "delete"}

    results = kept(max(_RESULT_HOURS, settings.retention_hours))
    return {
        CANDIDATES: (settings.partitions, kept(settings.retention_hours) | {"segment.bytes": 256 << 20}),
        MANIFESTS: (1, kept(_RESULT_HOURS + settings.retention_hours)),
        SCORES: (settings.partitions, results),
        VOTES: (1, results),
        VERDICTS: (1, results),
        DEAD_LETTERS: (1, results),
        STATE: (1, {"cleanup.policy": "compact", "segment.bytes": 8 << 20}),
    }


def describe_place(partition: TopicPartition, offset: int) -> str:
    return f"{partition.topic}[{partition.partition}]@{offset}"
