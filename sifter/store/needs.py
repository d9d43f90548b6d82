"""The folds that a result folder needs its archives to keep."""

import json
from pathlib import Path

from sifter.store.database import connect
from sifter.store.labels import standing_labels
from sifter.store.sources import current_grouping, snapshot


def needed_ids(folder: Path) -> set[str]:
    """Every member of a listed source, and every labelled fold."""
    with connect(folder) as connection, snapshot(connection):
        grouping = current_grouping(connection, folder)
        query = "SELECT id FROM candidates WHERE number IN (SELECT value FROM json_each(?))"
        members = {identity for (identity,) in connection.execute(query, (json.dumps(list(grouping.by_member())),))}
        return members | {label.id for label in standing_labels(connection, folder, grouping)}
