"""Send a stream's chunks to the candidates topic, each followed by its manifest."""

import time

import xxhash

from sifter.stream.batches import Candidates
from sifter.stream.chunks import Chunk, Position
from sifter.wire.client import Delivery, KafkaClient
from sifter.wire.manifests import Manifest, encode_manifest
from sifter.wire.rows import encode_chunk
from sifter.wire.topics import CANDIDATES, MANIFESTS

_HEARTBEAT_S = 2.0


def position_after(chunk: Chunk) -> Position:
    if chunk.closes:
        return Position(chunk.unit + 1, 0, 0, not chunk.is_flush)
    return Position(chunk.unit, chunk.candidates_before + len(chunk.candidates), chunk.files_before + chunk.files, True)


class ChunkSender:
    def __init__(self, kafka: KafkaClient) -> None:
        self._kafka = kafka
        self._last_manifest: Delivery | None = None
        self._unflushed: dict[str, tuple[Position, float]] = {}  # Each has the time of its last message.

    def send(self, chunk: Chunk, message: bytes | None = None) -> None:
        """Returns once Kafka has acknowledged the chunk. `message` is its encoding, if the caller has that at hand.

        The manifest is waited for with the next chunk, or by `finish`, so that it adds no round trip.
        """
        partition, offset = self._publish(chunk, message or encode_chunk(chunk))
        self.finish()
        manifest = Manifest(chunk.stream, chunk.unit, partition, offset, chunk.candidates.entries, chunk.skipped)
        self._last_manifest = self._kafka.send(MANIFESTS, encode_manifest(manifest), key=chunk.stream.encode())

    def finish(self) -> None:
        """Wait until Kafka has acknowledged every manifest."""
        if self._last_manifest:
            self._kafka.wait_for(self._last_manifest)
            self._last_manifest = None

    def send_heartbeats(self) -> None:
        """An empty chunk tells the clusterer that a stream which has paused in mid-unit still has its producer."""
        for stream, (position, sent_at) in list(self._unflushed.items()):
            if time.monotonic() - sent_at >= _HEARTBEAT_S:
                chunk = Chunk(stream, *position[:3], Candidates(), [], False)
                self._publish(chunk, encode_chunk(chunk))

    def _publish(self, chunk: Chunk, message: bytes) -> tuple[int, int]:
        """A unit's chunks go to one partition and the next unit's to the next, so a stream keeps many scorers busy."""
        key = chunk.stream.encode()
        delivery = self._kafka.send(CANDIDATES, message, key=key, partition=xxhash.xxh32_intdigest(key) + chunk.unit)
        place = self._kafka.wait_for(delivery)
        if chunk.is_flush:
            self._unflushed.pop(chunk.stream, None)
        else:
            self._unflushed[chunk.stream] = position_after(chunk), time.monotonic()
        return place
