"""The merger's reports of lost files, as their producer reads them from the dead letters."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial

from kafka import KafkaConsumer, OffsetAndMetadata

from sifter.stream.batches import Entry
from sifter.wire.client import TIMEOUT_MS, KafkaClient
from sifter.wire.manifests import decode_manifest
from sifter.wire.rows import Undecodable
from sifter.wire.topics import DEAD_LETTERS


class LossReports:
    """A consumer group for each stream remembers which reports have been acted on."""

    def __init__(self, kafka: KafkaClient, stream: str) -> None:
        self._kafka, self._stream, self._group = kafka, stream, f"producer.{stream}"
        (self._partition,) = kafka.topics[DEAD_LETTERS].partitions
        self._offset = 0

    @contextmanager
    def take(self) -> Iterator[list[Entry]]:
        """The stream's files that have newly been reported lost. They come again unless the block completes."""
        (end,) = self._kafka.ends(DEAD_LETTERS).values()
        if end and not self._offset:
            self._offset = self._kafka.committed(self._group).get(self._partition, 0)
        files = []
        for message in self._kafka.read(self._partition, self._offset, end) if end > self._offset else ():
            with suppress(Undecodable):  # Other dead letters hold other things.
                manifest = decode_manifest(message.value or b"")
                files += manifest.candidates if manifest.stream == self._stream else []
        yield files
        self._offset = end
        if files:
            place = {self._partition: OffsetAndMetadata(end, "", -1)}
            self._kafka.retry(partial(self._committer.commit, place, TIMEOUT_MS))

    @cached_property
    def _committer(self) -> KafkaConsumer:
        consumer = self._kafka.make_consumer(self._group)
        consumer.assign([self._partition])
        return consumer
