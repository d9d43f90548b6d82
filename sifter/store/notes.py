"""Reviewers' notes. A note is kept with the candidate that was on show, and is on whichever source holds that."""

import sqlite3
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.store import candidates, reviews
from sifter.store.sources import Grouping

MAX_NOTE_LENGTH = 500


class Note(NamedTuple):
    reviewer: str
    text: str
    utc: str
    action: str  # To undo this action removes the note.


def add_note(folder: Path, reviewer: str, identity: str, text: str, action: str | None = None) -> str:
    """Returns the action, by which the note can be removed."""
    text = " ".join(text.split())
    if not 0 < len(text) <= MAX_NOTE_LENGTH:
        raise SifterError(f"a note must be 1 to {MAX_NOTE_LENGTH} characters long")
    return reviews.record(folder, "notes", reviewer, [{"candidate": identity, "text": text}], action)


def notes_by_source(connection: sqlite3.Connection, folder: Path, grouping: Grouping) -> dict[str, list[Note]]:
    """Oldest first. The notes on a candidate that is in no source go by its own id."""
    query = "SELECT candidate, reviewer, text, utc, action FROM notes WHERE NOT undone ORDER BY number"
    rows = reviews.read(folder, query)
    if not rows:
        return {}
    members, located = grouping.by_member(), candidates.locate(connection, {row[0] for row in rows})
    found = defaultdict(list)
    for identity, *note in rows:
        number, _ = located.get(identity, (-1, ""))
        found[members[number][0].id if number in members else identity].append(Note(*note))
    return dict(found)
