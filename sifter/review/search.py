"""Search a whole store by what a reviewer types: a file, a path, an id, a pulsar's name or a period."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import NamedTuple

from sifter.review.live import View
from sifter.store import candidates
from sifter.store.candidates import Stored
from sifter.store.database import Connection
from sifter.store.paths import PathIndex

MOST_FOUND = 300
_NUMBER = re.compile(r"(?:p0?\s*=?\s*)?(\d{0,9}[.,]\d{1,20}|\d{1,9})\s*(ms|s|hz)?")
_ID = re.compile(r"s?([0-9a-f]{4,64})")
_DOPPLER_SHARE = 2e-4  # The Earth's motion changes a period by half of this.
_WIDEST_SHARE = 0.01  # However few digits are typed, a period must agree within this share.


class Found(NamedTuple):
    candidates: list[Stored]  # The surest kinds of match come first, and within each kind the highest score.
    is_whole: bool  # Whether these are all that match.
    quarantined: list[tuple[str, str]]  # The path and the reason of matching files that could not be read.


def search(connection: Connection, view: View, paths: PathIndex, typed: str) -> Found:
    text = typed.strip().strip("'\"")
    if not text or "\0" in text:
        return Found([], True, [])
    paths.update(connection)
    found: dict[str, Stored] = {}
    for kind in _kinds_of_match(connection, view, paths, text):
        for candidate in sorted(kind, key=lambda candidate: -candidate.score):
            found.setdefault(candidate.id, candidate)
        if len(found) > MOST_FOUND:
            break
    quarantined = candidates.quarantined_like(connection, text, MOST_FOUND)
    return Found(list(found.values())[:MOST_FOUND], len(found) <= MOST_FOUND, quarantined)


def _kinds_of_match(connection: Connection, view: View, paths: PathIndex, text: str) -> Iterator[list[Stored]]:
    """Each list is cut just past the most that is shown. Later kinds are not looked for once that many are found."""

    def with_ids(ids: Iterator[str]) -> list[Stored]:
        return candidates.with_ids(connection, islice(ids, MOST_FOUND + 1))

    lower, sources = text.lower(), view.grouping.sources
    periods_s = period_ranges(lower)
    hexadecimal = _ID.fullmatch(lower)
    if hexadecimal and len(hexadecimal[1]) >= candidates.SHORTEST_PREFIX:
        by_id = candidates.with_prefix(connection, hexadecimal[1], MOST_FOUND + 1)
        if lower.startswith("s"):
            yield with_ids(
                it.best.id
                for it in sources
                if any(own[1:].startswith(hexadecimal[1]) for own in (it.id, *it.earlier_ids))
            )
            yield with_ids(view.members[it.number][0].best.id for it in by_id if it.number in view.members)
        yield by_id

    yield with_ids(
        listed.best.id
        for listed in sources
        for period_s in (listed.best.period_s, listed.source.fundamental_s)
        if period_s and any(low <= period_s <= high for low, high in periods_s)
    )
    name = _bare_name(lower)
    if name.isdecimal() or (name and not periods_s):  # Digits alone may be the start of a name, as in 0329.
        yield with_ids(listed.best.id for listed in sources if any(name in _bare_name(it) for it in view.names(listed)))
    yield list(chain(*(candidates.with_period(connection, *limits, MOST_FOUND + 1) for limits in periods_s)))

    yield with_ids(listed.best.id for listed in sources if lower in listed.best.path.lower())
    moved = candidates.find_file(connection, text)
    yield [moved] if moved else []
    holding = with_ids(paths.holding(text))
    # The file with just that name must not be lost among the many whose paths hold it.
    exact = with_ids(paths.ending(f"/{text.lstrip('/')}")) if len(holding) > MOST_FOUND else []
    yield exact
    yield holding
    if not holding and "/" in text.strip("/"):  # The path may be another machine's.
        yield with_ids(paths.ending(f"/{text.rpartition('/')[2]}"))
    if hexadecimal:
        yield candidates.with_prefix(connection, hexadecimal[1], MOST_FOUND + 1)


def _bare_name(name: str) -> str:
    """A pulsar's name without `PSR`, spaces or a typeset minus."""
    return re.sub(r"^psr|[\s_]", "", name.lower()).replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")


def period_ranges(text: str) -> list[tuple[float, float]]:
    """The periods in seconds that a typed number may stand for. Without a unit it may be in ms or in s.

    Its last digit may have been rounded, or the later ones cut off.
    """
    number = _NUMBER.fullmatch(text)
    if not number:
        return []
    digits = Decimal(number[1].replace(",", "."))
    value, last_digit = float(digits), 10.0 ** int(digits.as_tuple().exponent)
    if not value:
        return []
    low = value * (1 - _DOPPLER_SHARE - min(last_digit / 2 / value, _WIDEST_SHARE))
    high = value * (1 + _DOPPLER_SHARE + min(last_digit / value, _WIDEST_SHARE))
    by_unit = {"ms": (low / 1e3, high / 1e3), "s": (low, high), "hz": (1 / high, 1 / low)}
    return [by_unit[unit] for unit in ([number[2]] if number[2] else ["ms", "s"])]
