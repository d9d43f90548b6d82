"""The store's record of the files that were seen, and of where each candidate's file now is."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from sifter.base.folders import is_gone
from sifter.store.books_schema import BASE_NAME
from sifter.store.database import Connection
from sifter.store.properties import MOVES, SEARCHED_TO
from sifter.stream.batches import COPIES_CHECKED, LOST, Entry

_ADD = """INSERT INTO files VALUES (?1, ?2, ?3, ?4, ?5, ?6)
          ON CONFLICT DO UPDATE SET size = ?3, mtime_ns = ?4, reason = ?5, seen_ns = ?6"""
# A loss is dated when the store learns of it. It is no loss if the store has that file already.
_ADD_LOST = """INSERT INTO files SELECT ?1, '', ?2, ?3, ?4, ?5
               WHERE NOT EXISTS (SELECT 1 FROM files WHERE path = ?1 AND (id = '' OR (size, mtime_ns) = (?2, ?3)))"""
# The unread files that have this time, name and size. All that were unpacked together may share their time.
_NAMESAKES = f"""SELECT path FROM files INDEXED BY unread_by_time WHERE id = '' AND mtime_ns = ?1
                 AND {BASE_NAME.format("path")} = {BASE_NAME.format("?2")} AND size = ?3"""
_RELEASE = f"DELETE FROM files WHERE path = ? AND id = '' AND (seen_ns <= ? OR reason GLOB '{LOST}*')"


def add_files(connection: Connection, files: Sequence[Entry], judged: Sequence[Entry] = ()) -> None:
    """Add files that get no verdict of their own, and the `judged` ones, whose candidates have just been stored."""
    read = [file for file in (*files, *judged) if not file.is_lost]
    if read and connection.execute("SELECT 1 FROM files WHERE id = ''").fetchone():
        _release(connection, read)
    rows = ((os.fsencode(f.path), f.id, f.size, f.mtime_ns, None if f.id else f.reason, f.seen_ns) for f in read)
    connection.executemany(_ADD, rows)
    now = time.time_ns()
    connection.executemany(
        _ADD_LOST, ((os.fsencode(f.path), f.size, f.mtime_ns, f.reason, now) for f in files if f.is_lost)
    )
    for file in files:
        if file.id and file.is_lost:
            connection.execute("INSERT OR REPLACE INTO lost_ids VALUES (?, ?)", (file.id, os.fsencode(file.path)))
        elif file.id:
            _add_copy(connection, file)
    if judged:
        # A copy can be stored before the candidate that it repeats, since it does not wait for votes.
        query = """SELECT DISTINCT id, candidates.path FROM copies JOIN candidates USING (id)
                   WHERE id IN (SELECT value FROM json_each(?))"""
        for identity, path in connection.execute(query, (json.dumps([file.id for file in judged]),)).fetchall():
            connection.execute("DELETE FROM copies WHERE id = ? AND path = ?", (identity, path))
            _follow(connection, identity)


def _release(connection: Connection, read: Sequence[Entry]) -> None:
    """A file stops being quarantined or lost when it is read again, there or wherever it has been moved to.

    A folder does when a file from it is read. That is how a merger, which may not see the input at all, learns that
    a folder can be listed again.
    """
    latest = max(file.seen_ns for file in read)
    folders = [(path, latest) for path in _folders_above(read) if not _is_closed(path)]
    connection.executemany(_RELEASE, [(os.fsencode(file.path), file.seen_ns) for file in read] + folders)
    query = "DELETE FROM lost_ids WHERE id IN (SELECT value FROM json_each(?)) RETURNING path, 0"
    connection.executemany(_RELEASE, connection.execute(query, (json.dumps([file.id for file in read]),)).fetchall())
    query = "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM files WHERE id = '' AND mtime_ns = value)"
    times = {time_ns for (time_ns,) in connection.execute(query, (json.dumps([file.mtime_ns for file in read]),))}
    for file in (file for file in read if file.mtime_ns in times):
        for (path,) in connection.execute(_NAMESAKES, (file.mtime_ns, os.fsencode(file.path), file.size)).fetchall():
            is_namesake = os.path.basename(os.fsdecode(path)) == os.path.basename(file.path)
            if is_namesake and is_gone(path) and not is_gone(file.path):
                connection.execute("DELETE FROM files WHERE path = ? AND id = ''", (path,))


def _add_copy(connection: Connection, file: Entry) -> None:
    """A file with a known candidate's bytes is a duplicate, unless it is one of that candidate's files, moved."""
    path, own = os.fsencode(file.path), _own_path(connection, file.id)
    if path == own or not connection.execute("INSERT OR IGNORE INTO copies VALUES (?, ?)", (file.id, path)).rowcount:
        return
    earlier = [own, *_copies(connection, file.id)] if own else _copies(connection, file.id)
    if file.is_moved and file.moved_from in earlier:
        _move(connection, file.id, file.moved_from, path)
    elif not _has_left(connection, file.id, path):  # Otherwise this host does not see the input.
        moved_from = next((old for old in earlier if _has_left(connection, file.id, old)), None)
        if moved_from:
            _move(connection, file.id, moved_from, path)


def demote(connection: Connection, identity: str, path: bytes) -> None:
    """Make a file a duplicate, because another stream has brought its candidate with a better verdict."""
    connection.execute("INSERT OR IGNORE INTO copies VALUES (?, ?)", (identity, path))


def follow_files(connection: Connection, after: str = "", most: int = -1) -> str:
    """Let candidates whose own file has gone take a copy's place, as when files are copied first and removed later.

    It looks at the `most` candidates with copies whose ids come `after` that one. Returns the last, or '' at the end.
    """
    query = "SELECT DISTINCT id FROM copies WHERE id > ? ORDER BY id LIMIT ?"
    ids = [identity for (identity,) in connection.execute(query, (after, most))]
    for identity in ids:
        _follow(connection, identity)
    return str(ids[-1]) if len(ids) == most else ""


def _follow(connection: Connection, identity: str) -> None:
    own = _own_path(connection, identity)
    if own and _has_left(connection, identity, own):
        copy = next((path for path in _copies(connection, identity) if not _has_left(connection, identity, path)), None)
        if copy:
            _move(connection, identity, own, copy)


def _has_left(connection: Connection, identity: str, path: bytes) -> bool:
    """Whether the file that was read at this path has gone, or another has taken its name."""
    try:
        status = os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    as_read = connection.execute("SELECT size, mtime_ns FROM files WHERE path = ? AND id = ?", (path, identity))
    return bool(as_read.fetchone() != (status.st_size, status.st_mtime_ns))


def _move(connection: Connection, identity: str, old: bytes, new: bytes) -> None:
    """Forget the old path. If it was the candidate's own, the new one, which is among its copies, takes its place."""
    connection.execute("DELETE FROM files WHERE path = ? AND id = ?", (old, identity))
    query = "UPDATE candidates SET path = ? WHERE id = ? AND path = ? RETURNING number"
    moved = connection.execute(query, (new, identity, old)).fetchall()
    connection.execute("DELETE FROM copies WHERE id = ? AND path = ?", (identity, new if moved else old))
    for (number,) in moved:
        connection.execute("INSERT INTO settings VALUES (?, 1) ON CONFLICT DO UPDATE SET value = value + 1", (MOVES,))
        # Its `.cands` may be found beside it now.
        query = "UPDATE settings SET value = min(value + 0, ?) WHERE name = ?"
        connection.execute(query, (number - 1, SEARCHED_TO))


def _own_path(connection: Connection, identity: str) -> bytes | None:
    row = connection.execute("SELECT path FROM candidates WHERE id = ?", (identity,)).fetchone()
    return bytes(row[0]) if row else None


def _copies(connection: Connection, identity: str) -> list[bytes]:
    query = "SELECT path FROM copies WHERE id = ? LIMIT ?"
    return [path for (path,) in connection.execute(query, (identity, COPIES_CHECKED))]


def release_listable_folders(connection: Connection, paths: Iterable[str]) -> None:
    """Take out of quarantine the folders under `paths` that can now be listed, even if they are empty."""
    tops = tuple(os.fsencode(os.path.join(os.path.abspath(path), "")) for path in paths)
    quarantined = connection.execute("SELECT path FROM files WHERE id = ''").fetchall()
    ours = [path for (path,) in quarantined if (path + b"/").startswith(tops)]
    folders = [(path,) for path in ours if os.path.isdir(path) and not _is_closed(path)]
    connection.executemany("DELETE FROM files WHERE path = ? AND id = ''", folders)


def _folders_above(files: Sequence[Entry]) -> set[bytes]:
    parents = map(Path, {file.path.rpartition("/")[0] for file in files})
    return {os.fsencode(folder) for parent in parents for folder in (parent, *parent.parents)}


def _is_closed(folder: bytes) -> bool:
    """Whether this machine has that folder and may not list it."""
    return os.path.isdir(folder) and not os.access(folder, os.R_OK, effective_ids=True)
