"""A result folder's sources.

The folder's sole writer keeps them in the store. Whoever finds them behind its candidates, its knowledge or its
reviewers' splits works out the rest in memory, and gets the same sources with the same ids.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from sifter import __version__
from sifter.base.arrays import Records, join_rows
from sifter.base.errors import SifterError
from sifter.base.text import printable
from sifter.scoring.verdicts import ACCEPT
from sifter.sources import identity
from sifter.sources.history import History, Seen
from sifter.sources.identity import Given, Identity
from sifter.sources.interference import Learnt
from sifter.sources.naming import KnownPulsars, Match
from sifter.sources.queue import KNOWN, NEW, Member, Source, build_queue
from sifter.store.detections import read_numbered
from sifter.store.knowledge import KNOWLEDGE, load_knowledge
from sifter.store.ledger import update_ledger
from sifter.store.properties import MODEL, MOVES, get_property, set_property
from sifter.store.splits import split_ids

_VERSION = 4  # Raise this when the ledger or the sources would come out differently.
_QUEUE = "queue"  # This property has the sources' order. A trigger deletes it when a candidate is replaced.
_FIRST_SOURCED = "first sourced"  # The candidates before this number were stored in format 1.
_AS_NEW, _AS_CONFIRMED = 1, 2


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
    id: str  # It never changes.
    best: Best
    source: Source
    earlier_ids: Sequence[str] = ()  # Those of the sources that have joined this one.

    @property
    def known_pulsar(self) -> str | None:
        return self.source.matches[0].name if self.source.status == KNOWN else None


class Grouping(NamedTuple):
    stamp: str  # It identifies the candidates, the knowledge and the splits that the grouping was made from.
    candidates: int
    sources: list[Listed]  # Best first.
    learnt: list[Learnt]
    catalogues: list[str]
    pointed: int | None = None  # How many candidates have their position from the pointing table, if there is one.

    def by_member(self) -> dict[int, tuple[Listed, Member]]:
        """Each member and its source, by the member's number in the store."""
        return {member.number: (listed, member) for listed in self.sources for member in listed.source.members}

    def find(self, name: str) -> Listed | None:
        """By its id, or by that of a source that has joined it."""
        name = name.capitalize()
        return next((listed for listed in self.sources if name == listed.id or name in listed.earlier_ids), None)


def folder_of(connection: sqlite3.Connection) -> Path:
    (path,) = connection.execute("SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'").fetchone()
    return Path(os.fsdecode(path)).parent


def basis(folder: Path) -> str:
    """Changes with the release or the knowledge."""
    digest = xxhash.xxh3_64(repr((__version__, _VERSION)).encode())
    with suppress(OSError):  # `load_knowledge` will say what is wrong.
        digest.update((folder / KNOWLEDGE).read_bytes())
    return digest.hexdigest()


def stamp(connection: sqlite3.Connection, folder: Path) -> str:
    """Changes with the model, the candidates, their paths, the knowledge or the splits."""
    # Whatever is stored takes a new number. The rest tells this store from one that was made again in its place.
    last = connection.execute("SELECT number, id, stream FROM candidates ORDER BY number DESC LIMIT 1").fetchall()
    properties = [get_property(connection, name) for name in (MODEL, MOVES)]
    return xxhash.xxh3_64_hexdigest(repr((basis(folder), last, properties, _splits(folder))).encode())


def saved_grouping(connection: sqlite3.Connection, folder: Path) -> Grouping | None:
    """As the sole writer last saved it, which may lag behind the store; None if there is none."""
    with snapshot(connection):
        summary = json.loads(get_property(connection, _QUEUE) or "{}")
        if summary.pop("version", None) != _VERSION:
            return None
        contents = dict(connection.execute("SELECT id, content FROM sources WHERE content IS NOT NULL"))
        decoded = [_decode(name, contents[name]) for name in summary["sources"]]
        sources = _with_best_members(connection, decoded)
    return Grouping(**summary)._replace(sources=sources, learnt=[Learnt(*row) for row in summary["learnt"]])


def current_grouping(connection: sqlite3.Connection, folder: Path) -> Grouping:
    """Up to date with the store, even while a run is adding to it. This writes nothing."""
    with snapshot(connection):
        return _saved_if_current(connection, folder) or _regroup(connection, folder, saves=False)


def update_sources(connection: sqlite3.Connection, folder: Path) -> Grouping:
    """As `current_grouping`, but what has changed is saved. Only the folder's sole writer calls this."""
    return _saved_if_current(connection, folder) or _regroup(connection, folder, saves=_has_sources(connection))


@contextmanager
def snapshot(connection: sqlite3.Connection) -> Iterator[None]:
    """Every query in the block sees the same candidates."""
    connection.execute("SAVEPOINT snapshot")
    try:
        yield
    finally:
        connection.execute("RELEASE snapshot")


def _has_sources(connection: sqlite3.Connection) -> bool:
    """A store of format 1 has no place for them until it is upgraded."""
    return bool(connection.execute("PRAGMA user_version").fetchone()[0] > 1)


def _splits(folder: Path) -> list[str]:
    try:
        return sorted(split_ids(folder))
    except SifterError:  # Damaged labels must not stop a run. Whatever reads the labels themselves reports them.
        return []


def _saved_if_current(connection: sqlite3.Connection, folder: Path) -> Grouping | None:
    is_current = json.loads(get_property(connection, _QUEUE) or "{}").get("stamp") == stamp(connection, folder)
    return saved_grouping(connection, folder) if is_current else None


def _regroup(connection: sqlite3.Connection, folder: Path, saves: bool) -> Grouping:
    now, knowledge, splits = stamp(connection, folder), load_knowledge(folder), json.dumps(_splits(folder))
    known = KnownPulsars(knowledge.pulsars)
    ledger, pointed = update_ledger(connection, knowledge, known, basis(folder), saves)
    query = "SELECT number FROM candidates WHERE id IN (SELECT value FROM json_each(?))"
    split = read_numbered(connection, [number for (number,) in connection.execute(query, (splits,))], knowledge)
    sources, learnt = build_queue(ledger, known, knowledge.birdies, split)

    first_sourced = float(get_property(connection, _FIRST_SOURCED) or "inf")
    members = _members_for_naming(sources, join_rows([ledger.detections(), split]), first_sourced)
    identities = identity.identify(members, _given_ids(connection))
    listed = _with_best_members(connection, list(zip(identities, sources, strict=True)))
    (count,) = connection.execute("SELECT coalesce(sum(candidates), 0) FROM verdict_counts").fetchone()
    grouping = Grouping(
        now, count, listed, learnt, list(knowledge.catalogues), pointed if knowledge.pointings else None
    )
    if saves:
        _save(connection, grouping, members)
    return grouping


def _members_for_naming(sources: list[Source], detections: Records, first_sourced: float) -> list[list[identity.Fold]]:
    units = np.where(detections["number"] < first_sourced, -1, detections["unit"])
    columns = (detections["id"].astype(str), detections["number"], units, detections["passed"])
    folds = {row[1]: identity.Fold._make(row) for row in zip(*(column.tolist() for column in columns), strict=True)}
    return [[folds[member.number] for member in source.members] for source in sources]


def _given_ids(connection: sqlite3.Connection) -> Iterator[Given]:
    query = "SELECT id, content IS NOT NULL, members FROM sources ORDER BY number"
    for name, is_current, members in connection.execute(query) if _has_sources(connection) else ():
        yield Given(name, bool(is_current), members.split())


def _with_best_members(connection: sqlite3.Connection, sources: list[tuple[Identity, Source]]) -> list[Listed]:
    """The best members are read afresh, since a candidate's path follows its file."""
    query = f"SELECT number, {', '.join(Best._fields)} FROM candidates WHERE number IN (SELECT value FROM json_each(?))"
    rows = connection.execute(query, (json.dumps([source.members[0].number for _, source in sources]),))
    bests = {number: Best(name, printable(path), *values) for number, name, path, *values in rows}
    return [Listed(name, bests[source.members[0].number], source, earlier) for (name, earlier), source in sources]


def _decode(name: str, content: str) -> tuple[Identity, Source]:
    earlier_ids, *values, members, matches, (detections,) = json.loads(content)
    lists: list[Any] = [[Member(*row) for row in members], [Match(*row) for row in matches]]
    return Identity(name, earlier_ids), Source._make([*values, *lists, History([Seen(*row) for row in detections])])


def _save(connection: sqlite3.Connection, grouping: Grouping, members: list[list[identity.Fold]]) -> None:
    """Write the sources that have changed, and no others."""
    stored = {row[0]: row[1:] for row in connection.execute("SELECT id, announced, content FROM sources")}
    changed = []
    for listed, folds in zip(grouping.sources, members, strict=True):
        content, announced = json.dumps([listed.earlier_ids, *listed.source]), 0
        for name in stored.keys() & {listed.id, *listed.earlier_ids}:
            announced |= stored[name][0]
        if content != stored.get(listed.id, (0, None))[1]:
            announced |= _announcements(listed)
            changed.append((listed.id, announced, content, " ".join(f.id[: identity.DIGITS] for f in folds)))
    current = [listed.id for listed in grouping.sources]
    gone = {name for name, (_, content) in stored.items() if content} - set(current)
    summary = grouping._replace(sources=[])._asdict() | {"sources": current, "version": _VERSION}
    with connection:
        connection.executemany("UPDATE sources SET content = NULL WHERE id = ?", ((name,) for name in gone))
        connection.executemany(
            """INSERT INTO sources (id, announced, content, members) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT (id) DO UPDATE SET announced = ?2, content = ?3, members = ?4""",
            changed,
        )
        set_property(connection, _QUEUE, json.dumps(summary))


def _announcements(listed: Listed) -> int:
    """A source is new if it is neither known nor interference, and has an accept or is lifted by its detections."""
    source = listed.source
    if source.status != NEW or not (listed.best.verdict == ACCEPT or source.evidence):
        return 0
    return _AS_NEW | _AS_CONFIRMED * source.history.confirmed
