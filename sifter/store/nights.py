"""Which nights a store holds, and which candidates are of one night."""

import json
import sqlite3
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.sources.nights import format_night, night_number, noon_offset

LAST = "last"  # This stands for the newest night.
_STEP_DAYS = 1 / 96  # The list of nights looks at one candidate in each quarter of an hour that has any.
_MJD_ZERO = date(1858, 11, 17)
_MJD_RANGE = 3, 1e6  # A header with a time outside this has none.
_NIGHTS_NAMED = 5


class Night(NamedTuple):
    date: str  # That of its evening, as YYYY-MM-DD.
    condition: str  # SQL that is true of the night's rows in `candidates`. It has no parameters, and no user's text.


def list_nights(connection: sqlite3.Connection) -> list[str]:
    """Earliest first. The time that this takes grows with the nights, and not with the candidates."""
    first = "SELECT mjd, telescope FROM candidates WHERE mjd >= ? AND mjd < ? ORDER BY mjd LIMIT 1"
    numbers, from_mjd = set(), float(_MJD_RANGE[0])
    while row := connection.execute(first, (from_mjd, _MJD_RANGE[1])).fetchone():
        mjd, telescope = row
        number = night_number(mjd, telescope)
        numbers.add(number)
        end_mjd = number + 1 + noon_offset(telescope)
        from_mjd = end_mjd if mjd < end_mjd < mjd + _STEP_DAYS else mjd + _STEP_DAYS
    return list(filter(None, map(format_night, sorted(numbers))))


def find_night(connection: sqlite3.Connection, text: str) -> Night:
    """The night that a user names, by its date or as `last`. Raises `SifterError` if it has no candidates."""
    text = text.strip()
    if text.lower() == LAST:
        nights = list_nights(connection)
        if not nights:
            raise SifterError("there is no last night: no candidate here has a time")
        return select_night(connection, nights[-1])
    try:
        night = select_night(connection, date.fromisoformat(text).isoformat())
    except ValueError:
        raise SifterError(
            f"'{plain(text[:40])}' is not a night: give its evening's date as YYYY-MM-DD, or last"
        ) from None
    if not connection.execute(f"SELECT 1 FROM candidates WHERE {night.condition} LIMIT 1").fetchone():
        nights = list_nights(connection)
        nearest = sorted(nights, key=lambda other: abs(date.fromisoformat(other) - date.fromisoformat(night.date)))
        others = f" The nearest that have any: {', '.join(sorted(nearest[:_NIGHTS_NAMED]))}." if nights else ""
        raise SifterError(f"the night of {night.date} has no candidates.{others}")
    return night


def select_night(connection: sqlite3.Connection, night: str) -> Night:
    """`night` is a date. Each telescope's night begins at its own noon, on that date in Greenwich too."""
    number = (date.fromisoformat(night) - _MJD_ZERO).days
    query = "SELECT DISTINCT telescope FROM candidates WHERE mjd >= ? AND mjd < ?"
    telescopes = [name for (name,) in connection.execute(query, (number, number + 2))] or [""]
    starts = {name: number + noon_offset(name) for name in telescopes}
    earliest, latest = min(starts.values()), max(starts.values())
    condition = f"mjd >= {earliest!r} AND mjd < {latest + 1!r}"
    if earliest != latest:
        cases = " ".join(f"WHEN CAST(x'{name.encode().hex()}' AS TEXT) THEN {mjd!r}" for name, mjd in starts.items())
        start = f"CASE telescope {cases} ELSE {earliest!r} END"
        condition += f" AND mjd >= {start} AND mjd < 1 + {start}"
    return Night(night, f"({condition})")


def numbers_in(connection: sqlite3.Connection, night: Night, numbers: Iterable[int]) -> set[int]:
    """Which of the candidates with these numbers are of the night."""
    query = f"SELECT number FROM json_each(?) CROSS JOIN candidates ON number = value WHERE {night.condition}"
    return {number for (number,) in connection.execute(query, (json.dumps(list(numbers)),))}
