"""Write a CSV file."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from sifter.drafts import replacing


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """UTF-8, with None as an empty cell. Readers see the old table or the new one, never a part."""
    with replacing(path, alone=True) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(rows)
