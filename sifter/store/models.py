"""Hand a result folder over to another model."""

from itertools import count
from pathlib import Path

from sifter.errors import SifterError
from sifter.store.database import DATABASE, connect, sole_writer
from sifter.store.ledger import Ledger
from sifter.store.reports import QUARANTINE_CSV, SOURCES_CSV, VERDICTS_CSV, write_reports
from sifter.store.sources import GROUPING

EARLIER = "earlier"
_KEPT = (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", GROUPING, VERDICTS_CSV, SOURCES_CSV, QUARANTINE_CSV)


def change_model(folder: Path, model: str) -> Path:
    """Set the results aside, and leave an empty store that belongs to `model`. Labels and knowledge stay.

    Returns the folder that now holds the old results.
    """
    with connect(folder) as connection:
        (old,) = connection.execute("SELECT value FROM settings WHERE name = 'model'").fetchone() or ("none",)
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
        with connect(folder, create=True) as connection:
            Ledger(connection, model)
            write_reports(connection, folder)
    return aside
