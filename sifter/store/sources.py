"""A result folder's sources. They are worked out again whenever its candidates or its knowledge have changed."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from sifter import __version__
from sifter.base.errors import SifterError
from sifter.base.text import printable
from sifter.sources.interference import Learnt
from sifter.sources.naming import KnownPulsars, Match
from sifter.sources.pointings import PointingIndex
from sifter.sources.queue import KNOWN, Member, Source, build_queue
from sifter.store.detections import read_passed, read_rejects
from sifter.store.documents import read_document, write_document
from sifter.store.knowledge import KNOWLEDGE, load_knowledge

GROUPING = "grouping.json"
_VERSION = 2


class Best(NamedTuple):
    """What the queue shows of a source's best member."""

    id: str
    path: str
    verdict: str
    period_s: float | None
    dm: float | None
    snr: float | None
    mjd: float | None
    beam: int | None
    outlier: int
    time_series: int | None


class Listed(NamedTuple):
    id: str  # A source is named after its best member, so its id changes if a better one arrives.
    best: Best
    source: Source

    @property
    def known_pulsar(self) -> str | None:
        return self.source.matches[0].name if self.source.status == KNOWN else None


class Grouping(NamedTuple):
    stamp: str  # It identifies the candidates and the knowledge that the grouping was made from.
    candidates: int
    sources: list[Listed]  # Best first.
    learnt: list[Learnt]
    catalogues: list[str]
    pointed: int | None = None  # How many candidates have their position from the pointing table, if there is one.

    def by_member(self) -> dict[int, tuple[Listed, Member]]:
        """Each member and its source, by the member's number in the store."""
        return {member.number: (listed, member) for listed in self.sources for member in listed.source.members}


def source_id(best_id: str) -> str:
    return f"S{best_id[:12]}"


def folder_of(connection: sqlite3.Connection) -> Path:
    (path,) = connection.execute("SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'").fetchone()
    return Path(os.fsdecode(path)).parent


def stamp(connection: sqlite3.Connection, folder: Path) -> str:
    """Changes with the model, the candidates or the knowledge."""
    queries = (
        "SELECT value FROM settings WHERE name = 'model'",
        # Whatever is stored takes a new number. The rest tells this store from one that was made again in its place.
        """SELECT number, id, stream, seen_ns FROM candidates LEFT JOIN files USING (path, id)
           WHERE number = (SELECT max(number) FROM candidates)""",
    )
    state = [connection.execute(query).fetchall() for query in queries]
    digest = xxhash.xxh3_64(repr((__version__, _VERSION, state)).encode())
    with suppress(OSError):  # `load_knowledge` will say what is wrong.
        digest.update((folder / KNOWLEDGE).read_bytes())
    return digest.hexdigest()


def saved_grouping(connection: sqlite3.Connection, folder: Path) -> Grouping | None:
    """The last one made, which may lag behind the store; None if there is none for this store."""
    try:
        content = read_document(folder / GROUPING, _VERSION)
    except SifterError:
        return None
    if not content:
        return None
    last = content["last"]  # This is the newest candidate that the grouping saw. Another store would not have it.
    if last and last != _candidate(connection, last[0]):
        return None
    sources = [
        Listed(name, Best(*best), Source._make([*values, [Member(*m) for m in members], [Match(*m) for m in matches]]))
        for name, best, (*values, members, matches) in content["sources"]
    ]
    learnt = [Learnt(*row) for row in content["learnt"]]
    return Grouping._make(content[name] for name in Grouping._fields)._replace(sources=sources, learnt=learnt)


def current_grouping(connection: sqlite3.Connection, folder: Path) -> Grouping:
    """Up to date with the store, even while a run is adding to it."""
    with snapshot(connection):
        now, saved = stamp(connection, folder), saved_grouping(connection, folder)
        if saved and saved.stamp == now:
            return saved
        grouping = _regroup(connection, folder, now)
        last = _candidate(connection, connection.execute("SELECT max(number) FROM candidates").fetchone()[0])
    with suppress(SifterError):  # It only saves time, and the folder may be someone else's.
        write_document(folder / GROUPING, _VERSION, {"last": last, **grouping._asdict()})
    return grouping


@contextmanager
def snapshot(connection: sqlite3.Connection) -> Iterator[None]:
    """Every query in the block sees the same candidates."""
    connection.execute("SAVEPOINT snapshot")
    try:
        yield
    finally:
        connection.execute("RELEASE snapshot")


def _candidate(connection: sqlite3.Connection, number: int | None) -> list[Any] | None:
    row = connection.execute("SELECT number, id, model FROM candidates WHERE number = ?", (number,)).fetchone()
    return list(row) if row else None


def _regroup(connection: sqlite3.Connection, folder: Path, now: str) -> Grouping:
    catalogues, birdies, pointings = load_knowledge(folder)
    index = PointingIndex(pointings) if pointings else None
    known = KnownPulsars(pulsar for pulsars in catalogues.values() for pulsar in pulsars)
    sources, learnt = build_queue(read_passed(connection, index), read_rejects(connection, index), known, birdies)
    query = f"SELECT {', '.join(Best._fields)} FROM candidates WHERE number = ?"
    listed = []
    for source in sources:
        identity, path, *values = connection.execute(query, (source.members[0].number,)).fetchone()
        listed.append(Listed(source_id(identity), Best(identity, printable(path), *values), source))
    (count,) = connection.execute("SELECT count(*) FROM candidates").fetchone()
    return Grouping(now, count, listed, learnt, list(catalogues), index.hits if index else None)
