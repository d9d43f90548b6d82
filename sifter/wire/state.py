"""The compacted `state` topic, which holds what the services must know of each other and of the past.

Its keys are the names of streams, with each stream's latest votes; `#model`; and `#archive`, followed by a path.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sifter.base.errors import SifterError
from sifter.spec.run import Kafka
from sifter.wire.client import KafkaClient, connect_to_kafka
from sifter.wire.topics import STATE

_MODEL_KEY, _ARCHIVE_KEY = b"#model", b"#archive"


@contextmanager
def join_deployment(settings: Kafka, service: str, model: str, stop: threading.Event) -> Iterator[KafkaClient]:
    """Connect to Kafka as a service that runs a model. A deployment belongs to the model of its first service."""
    with connect_to_kafka(settings, service, stop) as kafka:
        claims = _claims(kafka)
        if not claims:
            kafka.publish(STATE, model.encode(), key=_MODEL_KEY)
            claims = _claims(kafka)
        if claims[-1] != claims[0]:  # Two services raced, and compaction would keep the loser's claim.
            kafka.publish(STATE, claims[0], key=_MODEL_KEY)
        owner = claims[0].decode(errors="replace")
        if owner != model:
            raise SifterError(
                f"the deployment {settings.prefix!r} runs model {owner} and this {service} has {model}: "
                "give every service the same --model, or choose another --name"
            )
        yield kafka


def _claims(kafka: KafkaClient) -> list[bytes]:
    return [message.value for message in _read(kafka) if message.key == _MODEL_KEY]


def _read(kafka: KafkaClient, start: int = 0) -> Iterator[Any]:
    return kafka.read(kafka.topics[STATE].partitions[0], start)


def votes_messages(kafka: KafkaClient) -> Iterator[Any]:
    """The message of each stream's latest votes, perhaps after earlier ones that are not yet compacted away."""
    return (message for message in _read(kafka) if not (message.key or b"").startswith(b"#"))


def announce_archive(kafka: KafkaClient, folder: Path) -> None:
    """Tell the merger of an archive that holds this deployment's candidates."""
    path = os.fsencode(folder.absolute())
    kafka.publish(STATE, path, key=_ARCHIVE_KEY + path)


class AnnouncedArchives:
    def __init__(self, kafka: KafkaClient) -> None:
        self._kafka, self._offset = kafka, 0

    def take(self) -> list[Path]:
        """The archives that were announced since the last call."""
        folders = []
        for message in _read(self._kafka, self._offset):
            self._offset = message.offset + 1
            if message.value and message.key == _ARCHIVE_KEY + message.value:
                folders.append(Path(os.fsdecode(message.value)))
        return folders
