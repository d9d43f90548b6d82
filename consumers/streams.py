"""One stream as the dispatcher follows it: its windows, and where its units lie in the candidates topic."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from kafka import TopicPartition

from sifter.pipeline.windows import Rows, WindowAssembler
from sifter.stream.chunks import Chunk, Position
from sifter.wire.consumer import Message
from sifter.wire.messages import Votes
from sifter.wire.sending import position_after


@dataclass
class UnitPlace:
    """A unit lies in one partition, perhaps among the chunks of other streams."""

    partition: int = 0
    first_offset: int = 0
    end: int = 0  # This is the offset after its last chunk so far.


@dataclass
class Gap:
    """A unit is missing although a later one has begun."""

    later_unit: int
    noticed_at: float
    topic_ends: dict[TopicPartition, int] | None = None  # The missing chunks lie before these offsets, or nowhere.


class FollowedStream:
    """It resumes after the `last` votes that were published for the stream."""

    def __init__(self, name: str, last: Votes | None = None) -> None:
        self.name = name
        # Each chunk's payload is its offset, by which the merger will fetch its records.
        self.windows: WindowAssembler[int] = WindowAssembler(last.unit + 1, last.points) if last else WindowAssembler()
        self.places: dict[int, UnitPlace] = {}  # Only the units that lack their votes are here.
        self._latest_units: dict[int, int] = {}  # The highest unit that has been seen in each partition.
        self._gap: Gap | None = None
        self.position = Position()  # Where its producer's next chunk would begin.
        self.silent_s = 0.0  # For so long the dispatcher has listened, and nothing of this stream has come.

    def add(self, message: Message[Chunk]) -> Rows[int] | None:
        """Returns the rows that now need their points, if the chunk brought new candidates."""
        (_, partition), offset, chunk = message
        self._latest_units[partition] = max(chunk.unit, self._latest_units.get(partition, 0))
        self.position, self.silent_s = max(self.position, position_after(chunk)), 0.0
        if self.windows.expects(chunk.unit):
            place = self.places.setdefault(chunk.unit, UnitPlace(partition, offset))
            if place.partition != partition:  # The topic gained partitions in mid-unit. The merger retries this chunk.
                return None
            place.end = offset + 1
        rows = Rows(len(chunk.candidates), offset)
        return rows if self.windows.add(chunk.unit, chunk.candidates_before, rows, chunk.closes) else None

    def lacking(self, chunk: Chunk) -> int:
        """If the chunk is about to close its unit, how many of the candidates before it have not come."""
        if not (chunk.closes and self.windows.expects(chunk.unit)):
            return 0
        unit = self.windows.units.get(chunk.unit)
        return max(chunk.candidates_before - (unit.size if unit else 0), 0)

    def is_past(self, partition: int, unit: int) -> bool:
        """Whether the partition has brought a later unit, after which it will bring nothing of this one."""
        return self._latest_units.get(partition, 0) > unit

    def gap(self, missing_unit: int) -> Gap:
        """What is known of the gap that holds this unit. It is noticed now if it is a new one."""
        if not self._gap or missing_unit >= self._gap.later_unit:
            self._gap = Gap(max(self.windows.units), time.monotonic())
        return self._gap

    def votes(self, model: str) -> Iterator[Votes]:
        """The units that have both their votes. Each is forgotten when the next is asked for."""
        for unit in self.windows.voted_units():
            place = self.places.pop(unit.number, UnitPlace())
            offsets = np.array([rows.payload for rows in unit.rows for _ in range(rows.count)], np.int64)
            where = self.name, unit.number, place.partition, place.end
            yield Votes(model, *where, offsets, unit.points, unit.first_votes, unit.second_votes)
