"""Find the parts that an archive should hold and does not."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from sifter.wire.archive_index import EXPECTED, KEPT, PRUNED, Place, read_list

NEVER = (1 << 63) - 1  # This is later than any time in nanoseconds.


class Span(NamedTuple):
    """What is known of a part that is there. A part that holds only a flush has no times."""

    first_ns: int | None
    last_ns: int | None
    ends_in_flush: bool


class Gap(NamedTuple):
    """A run of missing parts, whose files were read between these times."""

    stream: str
    first_unit: int
    last_unit: int | None  # It is unknown if the stream's end is missing from an archive that has no list of parts.
    start_ns: int
    end_ns: int

    def __str__(self) -> str:
        if self.last_unit is None:
            return f"the end of stream {self.stream}, from unit {self.first_unit} on"
        units = f"units {self.first_unit} to" if self.last_unit > self.first_unit else "unit"
        return f"{units} {self.last_unit} of stream {self.stream}"


def find_gaps(folder: Path, present: Mapping[Place, Span]) -> Iterator[Gap]:
    expected, pruned = read_list(folder / EXPECTED), read_list(folder / PRUNED)
    whole = {place: Span(time or None, time or None, False) for place, time in pruned.items()} | dict(present)
    for stream, places in groupby(sorted(expected.keys() | whole.keys()), lambda place: place.stream):
        if not stream.startswith(KEPT):
            yield from _gaps_of_stream(list(places), whole, expected)


def _gaps_of_stream(places: list[Place], whole: Mapping[Place, Span], expected: Mapping[Place, int]) -> Iterator[Gap]:
    """Every stream begins with unit 0, and numbers its units and their parts without a break."""
    stream, last_ns = places[0].stream, 0
    previous = Place(stream, -1)  # This is the last part so far that is accounted for,
    missing: list[Place] = []  # and these are the listed parts that are missing after it.

    def gap_to(last_unit: int, end_ns: int | None) -> Gap:
        first_unit = min(previous.unit + 1, missing[0].unit if missing else last_unit)
        listed_ns = max((expected[place] for place in missing), default=NEVER)
        return Gap(stream, first_unit, last_unit, last_ns, end_ns or listed_ns)

    for place in places:
        if place not in whole:
            missing.append(place)
            continue
        if missing or place not in (Place(stream, previous.unit + 1), previous._replace(part=previous.part + 1)):
            yield gap_to(place.unit if place.part else place.unit - 1, whole[place].first_ns)
        previous, missing, last_ns = place, [], whole[place].last_ns or last_ns
    if missing:
        yield gap_to(missing[-1].unit, None)
    elif not whole[previous].ends_in_flush and not any(place in expected for place in places):
        yield Gap(stream, previous.unit + 1, None, last_ns, NEVER)
