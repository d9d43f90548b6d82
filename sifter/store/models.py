"""Hand a result folder over to another model, with its verdicts set aside."""

from itertools import count
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.store.database import DATABASE, JOURNAL, connect, sole_writer
from sifter.store.journal import remove_journal
from sifter.store.properties import MODEL, get_property
from sifter.store.ranked_table import VERDICTS_CSV, VERDICTS_NOTE
from sifter.store.reports import QUARANTINE_CSV, SOURCES_CSV
from sifter.store.writer import open_writer

EARLIER = "earlier"
_KEPT = (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", VERDICTS_CSV, VERDICTS_NOTE, SOURCES_CSV, QUARANTINE_CSV)


def change_model(folder: Path, model: str) -> Path:
    """Set the results aside, and leave an empty store that belongs to `model`. Labels and knowledge stay.

    Returns the folder that now holds the old results.
    """
    with connect(folder) as connection:
        old = get_property(connection, MODEL) or "none"
    if old == model:
        raise SifterError(f"{folder} already belongs to model {model}: give --model the new bundle")
    with sole_writer(folder):
        places = (folder / EARLIER / f"{number}-{Path(old).name}" for number in count(1))
        aside = next(place for place in places if not place.exists())
        try:
            aside.mkdir(parents=True)
            for name in _KEPT:
                if (folder / name).exists():
                    (folder / name).rename(aside / name)
        except OSError as error:
            raise SifterError(f"cannot move the results to {aside}: {error.strerror}") from None
        remove_journal(folder / JOURNAL)  # It lists files as done whose verdicts have just been set aside.
        with open_writer(folder, model) as store:
            store.write_tables()
    return aside
