"""Form one stream's windows from pieces that come twice, in any order of units, or not at all."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from sifter.arrays import Floats, Records
from sifter.clustering.votes import VOTE
from sifter.consumers.jobs import Vote
from sifter.consumers.messages import Votes
from sifter.stream import Piece

_NO_POINTS = np.empty((0, 0), np.float32)


@dataclass
class Part:
    """A piece's candidates. Their records are let go once they are fused."""

    offset: int
    count: int
    records: Records | None
    points: Floats | None = None


@dataclass
class Unit:
    partition: int = 0
    first_offset: int | None = None  # None if no piece of it came.
    end: int = 0
    parts: dict[int, Part] = field(default_factory=dict)  # By the count of candidates before each.
    closed: bool = False
    voting: bool = False  # Whether the window that it ends has been given out.
    first: Records | None = None
    second: Records | None = None

    @property
    def size(self) -> int:
        return sum(part.count for part in self.parts.values())

    @property
    def is_fused(self) -> bool:
        return self.closed and all(part.points is not None for part in self.parts.values())

    @property
    def points(self) -> Floats:
        points = [part.points for _, part in sorted(self.parts.items()) if part.points is not None]
        return np.concatenate(points) if points else _NO_POINTS


class Windows:
    """It takes up after the `last` votes that were published for the stream."""

    def __init__(self, model: str, stream: str, last: Votes | None = None) -> None:
        self.model, self.stream = model, stream
        self.next = last.unit + 1 if last else 0  # The oldest unit that lacks its votes.
        self.units: dict[int, Unit] = {}
        self.latest: dict[int, int] = {}  # The last unit seen in each partition.
        self._last_points = last.points if last else _NO_POINTS

    def add(self, partition: int, offset: int, piece: Piece) -> Part | None:
        """Returns what is to be fused."""
        self.latest[partition] = max(piece.unit, self.latest.get(partition, 0))
        if piece.unit < self.next or (unit := self.units.setdefault(piece.unit, Unit(partition, offset))).closed:
            return None
        unit.end, unit.closed = offset + 1, piece.closes
        if not piece.candidates or piece.candidates_before in unit.parts:
            return None
        part = unit.parts[piece.candidates_before] = Part(offset, len(piece.candidates), piece.columns[0])
        return part

    def lacking(self, piece: Piece) -> int:
        """If the piece is about to close its unit, how many of the candidates before it have not come."""
        unit = self.units.get(piece.unit, Unit())
        return (
            piece.candidates_before - unit.size if piece.closes and piece.unit >= self.next and not unit.closed else 0
        )

    def missing(self) -> range:
        """The oldest unit that is incomplete although a later one has begun.

        No window needs the absent units that follow an empty one. They are given together, once that one is let go.
        """
        for number in range(self.next, max(self.units, default=0)):
            unit, earlier = self.units.get(number), self.units.get(number - 1)
            if not unit and not (earlier.size if earlier else len(self._last_points)):
                return range(number, min(self.units))
            if not (unit and unit.closed):
                return range(number, number + 1)
        return range(0)

    def give_up(self, missing: range) -> None:
        """Judge one unit with the pieces that it has, or pass over several."""
        if len(missing) > 1:
            self.next = missing.stop
        else:
            self.units.setdefault(missing.start, Unit()).closed = True

    def next_window(self) -> tuple[int, Vote] | None:
        """A window that is ready and not yet given out, by the number of its later unit."""
        for number, unit in sorted(self.units.items()):
            earlier = self.units.get(number - 1)
            if not unit.voting and unit.is_fused and (earlier.is_fused if earlier else number == self.next):
                unit.voting = True
                return number, Vote(earlier.points if earlier else self._last_points, unit.points)
        return None

    def add_votes(self, number: int, second: Records, first: Records) -> None:
        """The outcome of that window."""
        if later := self.units.get(number):
            later.first = first
        if earlier := self.units.get(number - 1):
            earlier.second = second

    def finished(self) -> Iterator[Votes]:
        """The units that have both their votes, in order. Each is let go when the next is asked for."""
        while (unit := self.units.get(self.next)) and unit.first is not None:
            second = unit.second if unit.parts else np.empty(0, VOTE)
            if second is None:
                return
            parts = [part for _, part in sorted(unit.parts.items())]
            offsets = np.repeat(np.array([p.offset for p in parts], np.int64), [p.count for p in parts] or 0)
            place = self.stream, self.next, unit.partition, unit.end
            yield Votes(self.model, *place, offsets, unit.points, unit.first, second)
            self._last_points = self.units.pop(self.next).points
            self.next += 1

    def needs(self, partition: int) -> bool:
        """Whether that partition may yet bring something for the oldest open window."""
        return self.latest.get(partition, 0) <= self.next + 1
