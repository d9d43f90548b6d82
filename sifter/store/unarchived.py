"""Which of a store's candidates were stored while no archive was being written."""

import os
from collections.abc import Iterator
from itertools import groupby

from sifter.store.candidates import archive_folders
from sifter.store.database import Connection
from sifter.store.properties import delete_property, get_property, set_property
from sifter.stream.batches import Entry
from sifter.stream.chunks import REPLAY_MARK

_AFTER = "unarchived after"  # This property is the last candidate's number from before that began.


def note_run(connection: Connection, has_archive: bool) -> None:
    """Every run calls this as it opens the store, before it registers its archive."""
    if get_property(connection, _AFTER) is not None:
        return
    (last,) = connection.execute("SELECT coalesce(max(number), 0) FROM candidates").fetchone()
    if last and not archive_folders(connection):
        set_property(connection, _AFTER, "0")
    elif not has_archive:
        set_property(connection, _AFTER, str(last))


def unarchived_units(connection: Connection) -> Iterator[tuple[str, int, list[Entry]]]:
    """Each such unit's stream, number and files, in order. Replayed units came from an archive, and are left out."""
    after = get_property(connection, _AFTER)
    if after is None:
        return
    query = """SELECT stream, unit, path, coalesce(size, 0), coalesce(mtime_ns, 0), id, coalesce(seen_ns, 0)
               FROM candidates LEFT JOIN files USING (path, id)
               WHERE number > ? AND NOT instr(stream, ?) ORDER BY stream, unit, position"""
    for (stream, unit), rows in groupby(connection.execute(query, (int(after), REPLAY_MARK)), lambda row: row[:2]):
        files = [
            Entry(os.fsdecode(path), size, mtime_ns, identity, seen_ns=seen_ns)
            for *_, path, size, mtime_ns, identity, seen_ns in rows
        ]
        yield stream, unit, files


def note_archived(connection: Connection) -> None:
    """The caller commits."""
    delete_property(connection, _AFTER)
