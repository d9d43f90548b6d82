"""Pair a stream's units into windows, and collect each unit's two votes. Every way of running uses this.

Through Kafka, chunks may come twice, in any order of units, or never, and the windows may be voted on in any order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from sifter.base.arrays import Floats, Records
from sifter.clustering.votes import VOTE

Payload = TypeVar("Payload")

NO_POINTS = np.empty((0, 0), np.float32)


class Window(NamedTuple):
    """The points of two neighbouring units, either of which may be empty."""

    number: int  # A window has the number of its later unit.
    earlier: Floats
    later: Floats


class WindowVotes(NamedTuple):
    """A VOTE for each point of a window."""

    number: int
    earlier: Records
    later: Records


@dataclass
class Rows(Generic[Payload]):
    """The candidates of one chunk. Their window waits until the caller has filled in `points`."""

    count: int
    payload: Payload  # Whatever the caller wants back with the votes.
    points: Floats | None = None


class VotedUnit(NamedTuple, Generic[Payload]):
    number: int
    rows: list[Rows[Payload]]
    points: Floats
    first_votes: Records
    second_votes: Records


@dataclass
class _Unit(Generic[Payload]):
    rows: dict[int, Rows[Payload]] = field(default_factory=dict)  # The key is the first one's row in the unit.
    is_closed: bool = False
    is_given_out: bool = False  # Whether the window in which it is the later unit has been given out.
    first_votes: Records | None = None
    second_votes: Records | None = None

    @property
    def size(self) -> int:
        return sum(rows.count for rows in self.rows.values())

    @property
    def is_fused(self) -> bool:
        return self.is_closed and all(rows.points is not None for rows in self.rows.values())

    @property
    def points(self) -> Floats:
        points = [rows.points for _, rows in sorted(self.rows.items()) if rows.points is not None]
        return np.concatenate(points) if points else NO_POINTS


class WindowAssembler(Generic[Payload]):
    """To resume a stream, give the number of its first unit without votes, and the points of the unit before that."""

    def __init__(self, oldest: int = 0, last_points: Floats = NO_POINTS) -> None:
        self.oldest = oldest  # The number of the oldest unit that lacks its votes.
        self.units: dict[int, _Unit[Payload]] = {}
        self._last_points = last_points

    def expects(self, number: int) -> bool:
        """Whether that unit can take more chunks."""
        return number >= self.oldest and not (number in self.units and self.units[number].is_closed)

    def add(self, number: int, first_row: int, rows: Rows[Payload], closes: bool) -> bool:
        """Add a chunk of that unit. Returns whether it brought candidates that had not come before."""
        if not self.expects(number):
            return False
        unit = self.units.setdefault(number, _Unit())
        unit.is_closed = closes
        if not rows.count or first_row in unit.rows:
            return False
        unit.rows[first_row] = rows
        return True

    def next_window(self) -> Window | None:
        """A window whose units are complete and fused, and which has not been given out before."""
        for number, unit in sorted(self.units.items()):
            earlier = self.units.get(number - 1)
            earlier_is_ready = earlier.is_fused if earlier else number == self.oldest
            if earlier_is_ready and unit.is_fused and not unit.is_given_out:
                unit.is_given_out = True
                return Window(number, earlier.points if earlier else self._last_points, unit.points)
        return None

    def add_votes(self, votes: WindowVotes) -> None:
        if votes.number in self.units:
            self.units[votes.number].first_votes = votes.later
        if votes.number - 1 in self.units:
            self.units[votes.number - 1].second_votes = votes.earlier

    def voted_units(self) -> Iterator[VotedUnit[Payload]]:
        """The units that have both their votes, in order. Each is forgotten when the next is asked for."""
        while self.oldest in self.units:
            unit = self.units[self.oldest]
            second_votes = unit.second_votes if unit.rows else np.empty(0, VOTE)  # An empty unit waits for no other.
            if unit.first_votes is None or second_votes is None:
                return
            rows = [rows for _, rows in sorted(unit.rows.items())]
            yield VotedUnit(self.oldest, rows, unit.points, unit.first_votes, second_votes)
            self._last_points = self.units.pop(self.oldest).points
            self.oldest += 1

    @property
    def held_candidates(self) -> int:
        return sum(unit.size for unit in self.units.values())

    @property
    def open_windows(self) -> int:
        """How many windows have begun and have not been voted on."""
        return sum(unit.first_votes is None for unit in self.units.values())

    def missing(self) -> range:
        """The oldest unit that is incomplete although a later one has begun, or an empty range if there is none.

        Absent units that follow an empty one are in no window that has a candidate, so they are given all together.
        """
        for number in range(self.oldest, max(self.units, default=0)):
            unit, earlier = self.units.get(number), self.units.get(number - 1)
            follows_empty_unit = not (earlier.size if earlier else len(self._last_points))
            if not unit and follows_empty_unit:
                return range(number, min(self.units))
            if not (unit and unit.is_closed):
                return range(number, number + 1)
        return range(0)

    def give_up(self, missing: range) -> None:
        """Close one unit with the chunks that it has, or pass over several absent ones."""
        if len(missing) > 1:
            self.oldest = missing.stop
        else:
            self.units.setdefault(missing.start, _Unit()).is_closed = True
