"""Write a CSV file."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from sifter.errors import SifterError


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """UTF-8, with None as an empty cell. Readers see the old table or the new one, never a part."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(columns)
            writer.writerows(rows)
        draft.replace(path)
    except OSError as error:
        raise SifterError(f"cannot write {path}: {error.strerror}") from None
