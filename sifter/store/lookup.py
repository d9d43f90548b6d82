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
        found = candidates.find(connection, word)
        if found and word[0] in "Ss":
            listed, _ = grouping.by_member().get(found.number, (None, None))
            found = candidates.find(connection, listed.best.id) if listed else found
        found = found or candidates.find_path(connection, word) or candidates.find_name(connection, word)
    if not found:
        raise SifterError(f"{plain(folder)} holds no candidate or source {plain(word)}")
    return found
