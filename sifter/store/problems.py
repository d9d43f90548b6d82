"""What is wrong with a result folder, in words for the person who must mend it."""

import shlex
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.store.database import Connection, check_sound, open_file
from sifter.store.knowledge import load_knowledge
from sifter.store.missing import describe_missing
from sifter.store.reports import QUARANTINE_CSV
from sifter.store.reviews import LABELS


def find_damage(connection: Connection, folder: Path) -> list[str]:
    """The labels and the knowledge cannot be made again, so they are read through. They are small."""
    found = [describe_missing(connection, folder)]
    for check in (_check_labels, load_knowledge):
        try:
            check(folder)
        except SifterError as error:
            found.append(str(error))
    return list(filter(None, found))


def _check_labels(folder: Path) -> None:
    path = folder / LABELS
    if not path.exists():
        return
    try:
        with open_file(path) as labels:
            check_sound(labels, path, "it may have been written over")
            labels.execute("SELECT 1 FROM labels LIMIT 1")
    except SifterError as error:
        raise SifterError(f"the labels cannot be read ({error}): restore {LABELS} from a backup") from None


def describe_losses(folder: Path, lost: int) -> str:
    files, table = "1 file was" if lost == 1 else f"{lost:,} files were", plain(folder / QUARANTINE_CSV)
    command = f"sifter status {shlex.quote(plain(folder))} --accept-losses"
    return f"{files} lost without a verdict, as {table} lists: bring back what you can, then run `{command}`"
