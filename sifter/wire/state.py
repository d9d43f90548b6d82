"""The compacted `state` topic, which holds what the services must know of each other and of the past.

Its keys are the names of streams, with each stream's latest votes; `#model`; `#successor`; and `#archive`, followed
by a path.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sifter.base.errors import SifterError
from sifter.base.log import event
from sifter.spec.run import Kafka
from sifter.wire.client import KafkaClient, connect_to_kafka
from sifter.wire.succession import is_retired, succeeds
from sifter.wire.topics import SCORERS_GROUP, STATE

_MODEL_KEY, _SUCCESSOR_KEY, _ARCHIVE_KEY = b"#model", b"#successor", b"#archive"
_LOOK_S, _CHECK_S = 0.5, 5.0

log = logging.getLogger(__name__)


@contextmanager
def join_deployment(settings: Kafka, service: str, model: str, stop: threading.Event) -> Iterator[KafkaClient]:
    """Connect to Kafka as a service that runs a model.

    A deployment belongs to the model of its first service, until a newer shipped model succeeds that one.
    """
    with connect_to_kafka(settings, service, stop) as kafka:
        owner = _claim(kafka, model)
        deadline = time.monotonic() + kafka.leave_s
        while succeeds(model, owner):
            if not kafka.has_members(SCORERS_GROUP):
                kafka.publish(STATE, model.encode(), key=_SUCCESSOR_KEY)
                log.info("model %s takes over from %s", model, owner, extra=event("succeeded", earlier=owner))
            elif time.monotonic() > deadline or stop.wait(_LOOK_S):
                raise SifterError(
                    f"the deployment {settings.prefix!r} is still running model {owner} and this {service} has "
                    f"{model}: stop all its services, and then start them again"
                )
            owner = _claim(kafka, model)  # The scorers may be new ones, which have taken over meanwhile.
        _check_owner(kafka, owner, model)
        yield kafka


def _claim(kafka: KafkaClient, model: str) -> str:
    """The deployment's model, which becomes this one if it has none."""
    messages = [message for message in _read(kafka) if message.key in (_MODEL_KEY, _SUCCESSOR_KEY)]
    claims = [message.value for message in messages if message.key == _MODEL_KEY]
    if not claims:
        kafka.publish(STATE, model.encode(), key=_MODEL_KEY)
        return _claim(kafka, model)
    if claims[-1] != claims[0]:  # Two services raced, and compaction would keep the loser's claim.
        kafka.publish(STATE, claims[0], key=_MODEL_KEY)
    successors = [message.value for message in messages if message.key == _SUCCESSOR_KEY]
    return _as_text(successors[-1] if successors else claims[0])


def _as_text(claim: bytes | None) -> str:
    return (claim or b"").decode(errors="replace")


def _check_owner(kafka: KafkaClient, owner: str, model: str) -> None:
    if owner != model:
        raise SifterError(
            f"the deployment {kafka.settings.prefix!r} runs model {owner} and this {kafka.service} has {model}: "
            "give every service the same --model, or choose another --name"
        )


class SuccessorWatch:
    """Stops a clusterer whose model has been succeeded while it ran.

    The other services need none. A scorer keeps a successor out, and a merger stops at its first message.
    """

    def __init__(self, kafka: KafkaClient, model: str) -> None:
        self._kafka, self._model = kafka, model
        self._offset, self._checked_at = 0, time.monotonic()

    def check(self) -> None:
        if not is_retired(self._model) or self._kafka.stop.is_set() or time.monotonic() - self._checked_at < _CHECK_S:
            return
        owner = self._model
        for message in _read(self._kafka, self._offset):
            self._offset = message.offset + 1
            if message.key == _SUCCESSOR_KEY:
                owner = _as_text(message.value)
        self._checked_at = time.monotonic()
        _check_owner(self._kafka, owner, self._model)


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
