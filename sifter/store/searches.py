"""What PulsarX's `.cands` files say of the stored candidates. One may come after its archives, or never."""

import os
import sqlite3

from sifter.formats import pulsarx
from sifter.formats.pulsarx import Search
from sifter.store.candidates import Stored
from sifter.store.properties import SEARCHED_TO, get_property, set_property

_BATCH = 1 << 14
_ARCHIVES = """SELECT number, id, path, file_period_s, file_dm FROM candidates
               WHERE number BETWEEN ? AND ? AND instr(path, CAST('fbf' AS BLOB))
                     AND file_period_s + file_dm IS NOT NULL
                     AND NOT EXISTS (SELECT 1 FROM searches WHERE id = candidates.id)
               ORDER BY path"""
_AWAIT = """INSERT INTO awaited_cands VALUES (?1, ?2, ?3, ?3)
            ON CONFLICT DO UPDATE SET first_number = min(first_number, ?3), last_number = max(last_number, ?3)"""


def search_of(connection: sqlite3.Connection, candidate: Stored) -> Search | None:
    """From the store, or else from a `.cands` that has come since the store last looked."""
    query = f"SELECT {', '.join(Search._fields)} FROM searches WHERE id = ?"
    stored = connection.execute(query, (candidate.id,)).fetchone()
    if stored:
        return Search._make(stored)
    if candidate.file_period_s is None or candidate.file_dm is None:
        return None
    return pulsarx.find_search(candidate.path, candidate.file_period_s, candidate.file_dm)


def take_in_searches(connection: sqlite3.Connection) -> bool:
    """Store what has become known, and return whether anything has. Only the folder's sole writer calls this.

    It looks at the new candidates, and at those whose `.cands` has changed since it last failed to describe them.
    """
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version < 2:  # Such a store holds no archives, and has no place for this.
        return False
    (last,) = connection.execute("SELECT coalesce(max(number), 0) FROM candidates").fetchone()
    seen = int(get_property(connection, SEARCHED_TO) or 0)
    found = 0
    with connection:
        for path, stamp, *numbers in connection.execute("SELECT * FROM awaited_cands").fetchall():
            if _stamp(path) != stamp:
                connection.execute("DELETE FROM awaited_cands WHERE path = ?", (path,))
                found += _look_up(connection, *numbers)
        found += _look_up(connection, seen + 1, last)
    if last != seen:
        set_property(connection, SEARCHED_TO, str(last))
    return found > 0


def has_awaited_come(connection: sqlite3.Connection) -> bool:
    """Whether a `.cands` has changed since it failed to describe some candidates."""
    awaited = connection.execute("SELECT * FROM awaited_cands").fetchall()
    return any(_stamp(path) != stamp for path, stamp, *_ in awaited)


def _look_up(connection: sqlite3.Connection, first: int, last: int) -> int:
    """Returns how many of the candidates with these numbers were found in a `.cands`. The others' are awaited."""
    found, cands_path, stamp, cands = 0, "", "", None
    for start in range(first, last + 1, _BATCH):
        rows = connection.execute(_ARCHIVES, (start, min(start + _BATCH - 1, last))).fetchall()
        for number, identity, path, period_s, dm in rows:
            name = pulsarx.parse_name(os.fsdecode(path))
            if not name:
                continue
            if name.cands_path != cands_path:
                # The stamp is taken first, so that a file that grows meanwhile is read again next time.
                cands_path, stamp, cands = name.cands_path, _stamp(name.cands_path), pulsarx.read_cands(name.cands_path)
            search = cands.search(name.row, period_s, dm) if cands else None
            if search:
                found += 1
                connection.execute(f"INSERT INTO searches VALUES (?{', ?' * len(search)})", (identity, *search))
                query = "UPDATE candidates SET telescope = ?1 WHERE number = ?2 AND telescope = '' AND ?1 != ''"
                connection.execute(query, (search.telescope, number))
            else:
                connection.execute(_AWAIT, (os.fsencode(cands_path), stamp, number))
    return found


def _stamp(path: str | bytes) -> str:
    """This changes when the file does, or when it becomes readable."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_ctime_ns}"
