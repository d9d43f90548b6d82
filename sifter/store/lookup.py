"""Find the one candidate that a word on the command line names."""

import os
import sqlite3
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.formats.files import Reader
from sifter.store import candidates
from sifter.store.candidates import Stored
from sifter.store.sources import Grouping


def look_up(connection: sqlite3.Connection, folder: Path, grouping: Grouping, word: str) -> Stored:
    """By a file, wherever it is now; the path or name that it was read under; its id; or its source's id.

    A source's id names the source's best member.
    """
    if os.path.isfile(word):
        try:
            identity, _ = Reader().read(word)
        except SifterError as error:
            raise SifterError(f"{plain(word)}: {error}") from None
        found = candidates.find(connection, identity)
    else:
        found = find_by_id(connection, grouping, word)
        found = found or candidates.find_path(connection, word) or candidates.find_name(connection, word)
    if not found:
        raise SifterError(f"{plain(folder)} holds no candidate or source {plain(word)}")
    return found


def find_by_id(connection: sqlite3.Connection, grouping: Grouping, word: str) -> Stored | None:
    """By a candidate's id or its first digits. A source's id, or one that it had before, names its best member."""
    if not word.startswith(("S", "s")):
        return candidates.find(connection, word)
    listed = grouping.find(word)
    if not listed:  # The id may be cut short, or its source gone. Its digits are those of the source's founder.
        founder = candidates.find(connection, word)
        if not founder or founder.number not in (members := grouping.by_member()):
            return founder
        listed, _ = members[founder.number]
    return candidates.find(connection, listed.best.id)
