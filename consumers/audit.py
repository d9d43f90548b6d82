"""The merger's check that every file which a producer sent has reached the store.

A chunk's manifest is settled once the chunk can bring nothing more: its unit is stored, or it has expired, or the
clusterer is done with it and all votes up to then have been merged. Its candidates that have no verdict by then are
sent round again if Kafka still holds them, and are otherwise entered in the books as lost.

Files that were moved reach the store only this way. A chunk's scores may overtake the verdict on an earlier chunk, but
a manifest is settled after it, and in the producer's order.
"""

import logging
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from secrets import token_hex

from sifter.base.log import event
from sifter.store import arrivals, offsets, provisional
from sifter.store.writer import StoreWriter
from sifter.stream.batches import Batch, Candidates, Entry
from sifter.stream.chunks import REPLAY_MARK, Chunk, Cutter, Position
from sifter.wire.client import KafkaClient
from sifter.wire.manifests import Manifest, encode_manifest
from sifter.wire.rows import Undecodable, decode_chunk
from sifter.wire.sending import ChunkSender
from sifter.wire.topics import CANDIDATES, CLUSTERER_GROUP, VOTES, describe_place

_MOST_WAITING = 256
_SECOND_TRY = "retried"  # The name of a stream of candidates that are sent round again begins so. They get no third.

log = logging.getLogger(__name__)


class Audit:
    """Its changes to the store take effect with the merger's transaction."""

    def __init__(self, kafka: KafkaClient, store: StoreWriter, unit_size: int) -> None:
        self._kafka, self._store, self._unit_size = kafka, store, unit_size
        self._partitions = kafka.topics[CANDIDATES].partitions
        self.waiting: deque[tuple[int, Manifest]] = deque()  # Each has its offset in the manifests topic.
        # For each partition of the candidates topic, the offset before which no chunk will bring any more verdicts.
        self._passed_key = f"{kafka.topics[CANDIDATES].id} passed"
        self._passed = offsets.load(store.connection, self._passed_key)
        # The clusterer's committed offsets, with the end that the votes topic had just after they were read.
        self._clustered: tuple[dict[int, int], int] | None = None
        self._oldest_at_last_look: int | None = None

    @property
    def is_full(self) -> bool:
        return len(self.waiting) >= _MOST_WAITING

    def is_passed(self, partition: int, offset: int) -> bool:
        return offset < self._passed.get(partition, 0)

    def write_off_provisional(self) -> None:
        """For a store that has read nothing from these topics: the candidates that it awaits will not come by them."""
        files = (Entry(path, 0, 0) for path in provisional.take_all(self._store.connection))
        self._store.add_files([file.as_lost("it was on its way when Kafka's topics were replaced") for file in files])

    def look_for_passed_chunks(self) -> None:
        """Ask Kafka about the oldest manifest's chunk, if that has waited since the last call."""
        oldest = self.waiting[0][0] if self.waiting else None
        is_held_up, self._oldest_at_last_look = oldest is not None and oldest == self._oldest_at_last_look, oldest
        if not is_held_up:
            return
        self._pass({p.partition: offset for p, offset in self._kafka.beginnings(CANDIDATES).items()})
        if not self._clustered:
            committed = self._kafka.committed(CLUSTERER_GROUP)
            (votes_end,) = self._kafka.ends(VOTES).values()
            self._clustered = {p.partition: committed.get(p, 0) for p in self._partitions}, votes_end

    def settle(self, votes_merged: int, accounted: Mapping[int, int]) -> list[Entry]:
        """Settle the oldest manifests, given the offset of the first votes that are not merged.

        `accounted` has, for each partition, the offset before which the merger has taken every chunk's skipped files.
        Returns the files that this has added to the store.
        """
        if self._clustered and votes_merged >= self._clustered[1]:
            self._pass(self._clustered[0])
            self._clustered = None
        files: list[Entry] = []
        retries: dict[bool, Cutter] = {}  # Replayed candidates and fresh ones do not share a stream.
        sender = ChunkSender(self._kafka)
        while self.waiting and self._is_settled(self.waiting[0][1]):
            _, manifest = self.waiting.popleft()
            ids = [entry.id for entry in manifest.candidates]
            if manifest.unit > self._store.last_unit(manifest.stream):
                provisional.remove(self._store.connection, manifest.stream, manifest.unit, ids)
            unjudged = arrivals.without_verdict(self._store.connection, ids)
            added = arrivals.unlisted(self._store.connection, [file for file in manifest.skipped if not file.is_moved])
            if added and manifest.offset < accounted.get(manifest.partition, 0) and self._read(manifest):
                added = []  # The store has had these from the chunk itself, and has since taken them out of quarantine.
            added += [file for file in manifest.skipped if file.is_moved]
            candidates = self._fetch(manifest, unjudged) if unjudged else None
            if candidates:
                is_replay = REPLAY_MARK in manifest.stream
                name = f"{_SECOND_TRY}{REPLAY_MARK * is_replay}{token_hex(6)}"
                cutter = retries.setdefault(is_replay, Cutter(name, self._unit_size, Position(), lambda _: True))
                for chunk in cutter.add(Batch(candidates)):
                    sender.send(chunk)
            elif unjudged:
                added += self._report_lost(manifest, unjudged)
            if added:  # A file that was moved twice must be followed one step at a time.
                self._store.add_files(added)
                files += added
        for chunk in (chunk for cutter in retries.values() for chunk in cutter.flush()):
            sender.send(chunk)
        sender.finish()
        return files

    def _is_settled(self, manifest: Manifest) -> bool:
        is_stored = manifest.unit <= self._store.last_unit(manifest.stream)
        return is_stored or self.is_passed(manifest.partition, manifest.offset)

    def _pass(self, reached: dict[int, int]) -> None:
        self._passed = {number: max(offset, self._passed.get(number, 0)) for number, offset in reached.items()}
        offsets.save(self._store.connection, self._passed_key, self._passed)

    def _fetch(self, manifest: Manifest, ids: set[str]) -> Candidates | None:
        """These candidates of the manifest's chunk, if they can have a second try."""
        chunk = None if manifest.stream.startswith(_SECOND_TRY) else self._read(manifest)
        if not chunk:
            return None
        facts = event("retried", stream=manifest.stream, unit=manifest.unit, candidates=len(ids))
        log.warning("%d candidates missed their unit's verdicts, and go round again", len(ids), extra=facts)
        return chunk.candidates.take([row for row, entry in enumerate(chunk.candidates.entries) if entry.id in ids])

    def _read(self, manifest: Manifest) -> Chunk | None:
        """The manifest's chunk, unless it has expired or is damaged."""
        for message in self._kafka.read(self._partitions[manifest.partition], manifest.offset, manifest.offset + 1):
            with suppress(Undecodable):  # The scorer and the clusterer have reported such a message.
                return decode_chunk(message.value or b"")
        return None

    def _report_lost(self, manifest: Manifest, ids: set[str]) -> list[Entry]:
        """The dead letter holds their manifest, from which their producer learns what to read again."""
        lost = [entry for entry in manifest.candidates if entry.id in ids]
        place = describe_place(self._partitions[manifest.partition], manifest.offset)
        message = encode_manifest(manifest._replace(candidates=lost, skipped=[]))
        self._kafka.dead_letter(place, f"{len(lost)} candidates have no verdict, and are lost", message, lost=True)
        return [entry.as_lost("its message expired or was damaged in Kafka") for entry in lost]
