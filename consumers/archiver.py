"""Copy the candidates topic into an archive."""

import threading
from collections.abc import Iterator
from pathlib import Path
from secrets import token_hex

from kafka import TopicPartition

from sifter.consumers.deployment import CANDIDATES, join
from sifter.consumers.inbox import Inbox
from sifter.consumers.settings import Kafka
from sifter.errors import SifterError
from sifter.monitoring.rounds import Round
from sifter.producers.archive import ArchiveWriter, part_name
from sifter.producers.rows import decode_piece
from sifter.store.database import sole_writer


def rounds(kafka: Kafka, folder: Path, follow: bool, stop: threading.Event) -> Iterator[Round]:
    """Unless it is to `follow` the topic, it ends at the present end. A unit is archived when it is complete."""
    with join(kafka, "archiver", None, stop) as deployment:
        writer = ArchiveWriter(folder)
        with sole_writer(folder, ".lock"):
            inbox = Inbox(deployment, f"archiver.{_identity(folder)}", {CANDIDATES: decode_piece})
            ends = deployment.ends(CANDIDATES)
            unwritten: dict[str, tuple[TopicPartition, int, int]] = {}  # A part's first message, and its candidates.
            while not stop.is_set() and (follow or any(inbox.positions[p] < end for p, end in ends.items())):
                taken = given = 0
                for partition, offset, piece in inbox.take():
                    _, first, count = unwritten.pop(part_name(piece), (partition, offset, 0))
                    taken, count = taken + len(piece.candidates), count + len(piece.candidates)
                    if writer.add(piece):
                        given += count
                    else:
                        unwritten[part_name(piece)] = partition, first, count
                inbox.commit({partition: first for partition, first, _ in sorted(unwritten.values(), reverse=True)})
                held = sum(count for *_, count in unwritten.values())
                yield Round(taken, given, held, inbox.lag, inbox.busy_s())


def _identity(folder: Path) -> str:
    """Kept in the folder, so that a new archive starts from the topic's beginning even under an old one's name."""
    path = folder / ".identity"
    try:
        if not path.exists() or not path.read_text():
            path.write_text(token_hex(6))
        return path.read_text()
    except OSError as error:
        raise SifterError(f"cannot write {path}: {error.strerror}") from None
