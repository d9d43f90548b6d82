"""Copy the candidates topic into an archive."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from kafka import TopicPartition

from sifter.base.errors import SifterError
from sifter.base.folders import check_writable, locked
from sifter.monitoring.rounds import Round
from sifter.spec.run import Kafka
from sifter.wire.archive import ArchiveWriter, part_name
from sifter.wire.client import connect_to_kafka
from sifter.wire.consumer import Consumer
from sifter.wire.rows import decode_chunk
from sifter.wire.state import announce_archive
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
        consumer = Consumer(kafka, f"archiver.{_identity(folder)}", {CANDIDATES: decode_chunk})
        open_parts: dict[str, _OpenPart] = {}
        while not stop.is_set() and (follow or any(consumer.positions[p] < end for p, end in ends.items())):
            taken = given = 0
            for partition, offset, chunk in consumer.poll():
                open_parts.setdefault(part_name(chunk), _OpenPart(partition, offset)).candidates += len(
                    chunk.candidates
                )
                taken += len(chunk.candidates)
                if writer.add(chunk):
                    given += open_parts.pop(part_name(chunk)).candidates
            # The oldest open part of each partition comes last, so its offset is the one that is committed.
            consumer.commit({part.partition: part.first_offset for part in sorted(open_parts.values(), reverse=True)})
            held = sum(part.candidates for part in open_parts.values())
            yield Round(taken, given, held, consumer.lag, consumer.busy_s())


def _identity(folder: Path) -> str:
    """The name of this archive's consumer group. A new folder has a new one, and so starts from the beginning."""
    path = folder / ".identity"
    try:
        if not path.exists() or not path.read_text():
            path.write_text(token_hex(6))
        return path.read_text()
    except OSError as error:
        raise SifterError(f"cannot write {path}: {error.strerror}") from None
