"""How far the merger has come in Kafka. The caller commits, together with what the messages brought."""

import sqlite3
from collections.abc import Mapping


def load(connection: sqlite3.Connection, topic_id: str) -> dict[int, int]:
    """Each partition's next offset."""
    return dict(connection.execute("SELECT partition, next FROM offsets WHERE topic = ?", (topic_id,)))


def save(connection: sqlite3.Connection, topic_id: str, offsets: Mapping[int, int]) -> None:
    rows = ((topic_id, partition, offset) for partition, offset in offsets.items())
    connection.executemany("INSERT OR REPLACE INTO offsets VALUES (?, ?, ?)", rows)
