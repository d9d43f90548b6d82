"""Which of some files that were sent have not arrived in the store."""

import json
import os
from collections.abc import Sequence

from sifter.store.database import Connection
from sifter.stream.batches import Entry


def without_verdict(connection: Connection, ids: Sequence[str]) -> set[str]:
    query = "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM candidates WHERE id = value)"
    return {identity for (identity,) in connection.execute(query, (json.dumps(ids),))}


def unlisted(connection: Connection, files: Sequence[Entry]) -> list[Entry]:
    """The files whose paths the store has never heard of."""
    query = "SELECT 1 FROM files WHERE path = ?"
    return [file for file in files if not connection.execute(query, (os.fsencode(file.path),)).fetchone()]
