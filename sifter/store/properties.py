"""A store's few named values, such as the model that it belongs to. They are in its `settings` table."""

from contextlib import suppress
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.store.database import DATABASE, Connection, EmptyStore, connect
from sifter.wire.succession import succeeds

MODEL = "model"  # The model that judges whatever is added. Each verdict names its own.
FIRST_MODEL = "first model"  # The model that the store began with. It is set only once another has taken over.
REJUDGED_AFTER = "rejudged after"  # While `sifter rejudge` is unfinished, the last number from before it began.
SEARCHED_TO = "searched to"  # The last candidate whose `.cands` has been looked for.
MOVES = "moves"  # How often a candidate has followed its file to another path.
TABLE_CHECKED = "table checked"  # The size and time of `verdicts.csv` when the store was last known to hold all of it.
TABLES_FROM = "tables from"  # The state of the labels and of the quarantine when the tables were last written.
KAFKA_NAME = "name"  # The prefix of the topics that `sifter run --kafka` uses for this folder.


def get_property(connection: Connection, name: str) -> str | None:
    row = connection.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return str(row[0]) if row else None


def set_property(connection: Connection, name: str, value: str) -> None:
    with connection:
        connection.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))


def delete_property(connection: Connection, name: str) -> None:
    """The caller commits."""
    connection.execute("DELETE FROM settings WHERE name = ?", (name,))


def stored_property(folder: Path, name: str) -> str | None:
    """As `get_property`, for a folder that may have no store yet."""
    if (folder / DATABASE).exists():
        with suppress(EmptyStore), connect(folder) as connection:
            return get_property(connection, name)
    return None


def check_model(owner: str | None, model: str) -> None:
    """Refuse any model but the store's owner, if it has one, and the shipped model that succeeds it."""
    if owner and owner != model and not succeeds(model, owner):
        raise SifterError(
            f"these results were made with model {owner}, not {model}, and scores of two models do not compare: "
            "choose another folder, give --model the bundle that made them, or change the folder's model with "
            "`sifter rejudge` or `sifter change-model`"
        )
