"""Hand a store to another model, with its verdicts left in place."""

from sifter.store.database import Connection
from sifter.store.properties import FIRST_MODEL, KAFKA_NAME, MODEL, REJUDGED_AFTER, delete_property, get_property
from sifter.wire.succession import succeeds


def hand_over(connection: Connection, owner: str, model: str) -> None:
    """Forget, in one transaction, whatever the old model made that could otherwise go into a verdict of the new."""
    with connection:
        connection.execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", (FIRST_MODEL, owner))
        connection.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (MODEL, model))
        # Each stream's next window begins without the unit before it, whose points are in the old fused space.
        connection.execute("UPDATE streams SET size = 0, points = x''")
        # These candidates are still in flight, and are scored again before they are merged.
        connection.execute("UPDATE provisional SET cnn_log_odds = NULL, cnn_score = NULL")
        delete_property(connection, REJUDGED_AFTER)
        if not succeeds(model, owner):  # The folder's topics would refuse this model, so it will get new ones.
            delete_property(connection, KAFKA_NAME)


def count_earlier_verdicts(connection: Connection) -> int:
    """How many verdicts are of a model that no longer owns the store."""
    if not get_property(connection, FIRST_MODEL):
        return 0
    query = "SELECT total(candidates) FROM verdict_counts WHERE model != ?"
    return int(connection.execute(query, (get_property(connection, MODEL),)).fetchone()[0])
