"""Keep the ledger, from which sources are built, in the store."""

import json
import sqlite3
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Records
from sifter.sources.detections import DETECTION, SIGHTING
from sifter.sources.evidence import Coincidence
from sifter.sources.grouping import OFFER
from sifter.sources.interference import Learnt
from sifter.sources.ledger import PAGE, Ledger, Page
from sifter.sources.naming import KnownPulsars, Match
from sifter.sources.sightings import Cap, Sightings
from sifter.store.detections import DetectionReader
from sifter.store.knowledge import Knowledge
from sifter.store.properties import get_property, set_property

_MARK = "ledger"  # A trigger deletes this property when a candidate is replaced.


class _Mark(NamedTuple):
    basis: str  # It identifies the code and the knowledge that the ledger was made with.
    last_number: int = 0
    pointed: int = 0


class Updated(NamedTuple):
    ledger: Ledger
    pointed: int  # How many candidates have their position from the pointing table.


def update_ledger(
    connection: sqlite3.Connection, knowledge: Knowledge, known: KnownPulsars, basis: str, saves: bool
) -> Updated:
    """The stored ledger, with the candidates that it lacks. One that has another `basis` is begun again.

    Only the folder's sole writer `saves` it, a page at a time. For anyone else the additions stay in memory.
    """
    mark = _Mark(*json.loads(get_property(connection, _MARK) or '[""]'))
    if mark.basis == basis:
        ledger = _load(connection)
    else:
        mark, ledger = _Mark(basis), Ledger({}, Sightings({}, lambda part: _load_sightings(connection, part)))
        if saves:
            forget_ledger(connection)
    reader, earlier_pointed = DetectionReader(connection, knowledge), mark.pointed
    query = "SELECT min(number) FROM candidates WHERE number > ?"
    while (first := connection.execute(query, (mark.last_number,)).fetchone()[0]) is not None:
        new = reader.between(first, (first // PAGE + 1) * PAGE - 1)
        ledger.add(new, reader.numbered, known)
        mark = _Mark(basis, int(new["number"][-1]), earlier_pointed + reader.pointed)
        if saves:
            _save(connection, ledger, mark)
    return Updated(ledger, mark.pointed)


def forget_ledger(connection: sqlite3.Connection) -> None:
    """The next update then starts from the first candidate. Sources keep their ids."""
    with connection:
        connection.execute("DELETE FROM ledger")
        connection.execute("DELETE FROM sightings")
        connection.execute("DELETE FROM settings WHERE name IN (?, 'queue')", (_MARK,))


def _load(connection: sqlite3.Connection) -> Ledger:
    pages = {}
    for index, findings, detections, offers in connection.execute("SELECT * FROM ledger ORDER BY page"):
        leaders, matches, coincidences, learnt, echoes = json.loads(findings)
        pages[index] = Page(
            np.frombuffer(detections, DETECTION),
            np.frombuffer(offers, OFFER),
            leaders,
            {int(number): [Match(*match) for match in best] for number, best in matches.items()},
            [Coincidence(*coincidence) for coincidence in coincidences],
            [Learnt(*birdie) for birdie in learnt],
            {int(number): count for number, count in echoes.items()},
        )
    caps = {part: Cap(*json.loads(cap)) for part, cap in connection.execute("SELECT part, cap FROM sightings")}
    return Ledger(pages, Sightings(caps, lambda part: _load_sightings(connection, part)))


def _load_sightings(connection: sqlite3.Connection, part: int) -> Records:
    (rows,) = connection.execute("SELECT rows FROM sightings WHERE part = ?", (part,)).fetchone()
    return np.frombuffer(rows, SIGHTING)


def _save(connection: sqlite3.Connection, ledger: Ledger, mark: _Mark) -> None:
    """Only the page of the last candidate has changed."""
    index, sightings = mark.last_number // PAGE, ledger.sightings
    page = ledger.pages[index]
    findings = json.dumps([page.leaders, page.matches, page.coincidences, page.learnt, page.echoes])
    row = index, findings, page.detections.tobytes(), page.offers.tobytes()
    parts = ((part, json.dumps(sightings.caps[part]), rows.tobytes()) for part, rows in sightings.unsaved.items())
    with connection:
        connection.execute("INSERT OR REPLACE INTO ledger VALUES (?, ?, ?, ?)", row)
        connection.executemany("INSERT OR REPLACE INTO sightings VALUES (?, ?, ?)", parts)
        set_property(connection, _MARK, json.dumps(mark))
    sightings.unsaved.clear()
