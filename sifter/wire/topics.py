"""A deployment's Kafka topics, and how they are made. docs/messages.md describes what each holds."""

from contextlib import suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors

from sifter.spec.run import Kafka

CANDIDATES = "candidates"
SCORES = "scores"
VOTES = "votes"
VERDICTS = "verdicts"
DEAD_LETTERS = "dead-letters"
STATE = "state"
SCORERS_GROUP = "scorers"

MAX_MESSAGE_BYTES = 1_000_000  # This is under a broker's default limit of 1,048,588.
_HOUR_MS = 3_600_000
_RESULT_HOURS = 30 * 24
_MOST_REPLICAS = 3
_CREATION_MS = 30_000


class Topic(NamedTuple):
    name: str  # It begins with the deployment's prefix.
    id: str  # Kafka's own, which differs if a topic is deleted and made again.
    partitions: list[TopicPartition]


def ensure_topics(admin: KafkaAdminClient, settings: Kafka) -> dict[str, Topic]:
    """Make the topics that do not exist yet. Returns them all, by their names without the prefix."""
    plans = _plans(settings)
    names = {f"{settings.prefix}.{topic}": topic for topic in plans}
    for name in sorted(names.keys() - set(admin.list_topics())):
        replicas = min(_MOST_REPLICAS, len(admin.describe_cluster()["brokers"]))
        partitions, configs = plans[names[name]]
        configs = configs | {"min.insync.replicas": max(replicas - 1, 1)}
        if replicas == 1:  # With no second copy, a message is safe only once it is on the disk.
            configs["flush.messages"] = 1
        plan = {"num_partitions": partitions, "replication_factor": replicas}
        with suppress(errors.TopicAlreadyExistsError):
            admin.create_topics({name: plan | {"configs": {key: str(value) for key, value in configs.items()}}})
    admin.wait_for_topics(list(names), _CREATION_MS)
    return {
        names[found["name"]]: Topic(
            found["name"],
            str(found["topic_id"]),
            [TopicPartition(found["name"], number) for number in range(len(found["partitions"]))],
        )
        for found in admin.describe_topics(list(names))
    }


def _plans(settings: Kafka) -> dict[str, tuple[int, dict[str, object]]]:
    """Each topic's number of partitions, and its configuration."""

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


def describe_place(partition: TopicPartition, offset: int) -> str:
    return f"{partition.topic}[{partition.partition}]@{offset}"
