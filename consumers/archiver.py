"""Copy the candidates topic into an archive."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from kafka import TopicPartition

from sifter.base.errors import SifterError
from sifter.base.folders import check_writable, locked
from sifter.monitoring.rounds import Round
from sifter.spec.run import Kafka
from sifter.wire.archive import ArchiveWriter, part_place
from sifter.wire.archive_index import EXPECTED, Place, add_to_list
from sifter.wire.client import KafkaClient, connect_to_kafka
from sifter.wire.consumer import Consumer
from sifter.wire.messages import decode_votes
from sifter.wire.rows import Undecodable, decode_chunk
from sifter.wire.state import announce_archive, votes_messages
from sifter.wire.topics import CANDIDATES


@dataclass(order=True)
class _OpenPart:
    """A part of the archive that is not complete yet, and so not on the disk."""

    partition: TopicPartition
    first_offset: int
    candidates: int = 0


def rounds(settings: Kafka, folder: Path, follow: bool, stop: threading.Event) -> Iterator[Round]:
    """Unless it is to `follow` the topic, the archiver ends where the topic ended when it started."""
    check_writable(folder, "an archive")
    with connect_to_kafka(settings, "archiver", stop) as kafka, locked(folder / ".lock"):
        announce_archive(kafka, folder)
        writer, ends = ArchiveWriter(folder), kafka.ends(CANDIDATES)
        group = f"archiver.{_identity(folder)}"
        consumer = Consumer(kafka, group, {CANDIDATES: decode_chunk}, on_loss=lambda _: _expect_streams(kafka, folder))
        open_parts: dict[Place, _OpenPart] = {}
        while not stop.is_set() and (follow or any(consumer.positions[p] < end for p, end in ends.items())):
            taken = given = 0
            for partition, offset, chunk in consumer.poll():
                place = part_place(chunk)
                open_parts.setdefault(place, _OpenPart(partition, offset)).candidates += len(chunk.candidates)
                taken += len(chunk.candidates)
                if writer.add(chunk):
                    given += open_parts.pop(place).candidates
            # The oldest open part of each partition comes last, so its offset is the one that is committed.
            consumer.commit({part.partition: part.first_offset for part in sorted(open_parts.values(), reverse=True)})
            held = sum(part.candidates for part in open_parts.values())
            yield Round(taken, given, held, consumer.lag, consumer.busy_s())


def _expect_streams(kafka: KafkaClient, folder: Path) -> None:
    """Messages were missed. Listing the last voted unit of every stream lets a replay find all the units it lacks."""
    last_units = {}
    for message in votes_messages(kafka):
        with suppress(Undecodable):
            votes = decode_votes(message.value or b"")
            last_units[votes.stream] = votes.unit
    for stream, unit in last_units.items():
        add_to_list(folder / EXPECTED, Place(stream, unit), time.time_ns())


def _identity(folder: Path) -> str:
    """The name of this archive's consumer group. A new folder has a new one, and so starts from the beginning."""
    path = folder / ".identity"
    try:
        if not path.exists() or not path.read_text():
            path.write_text(token_hex(6))
        return path.read_text()
    except OSError as error:
        raise SifterError(f"cannot write {path}: {error.strerror}") from None
