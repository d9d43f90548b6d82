"""Keep `verdicts.csv` complete, at a cost that follows the new candidates.

Writing it anew sorts every candidate. A large store's table therefore gets its new rows at the end, and a note beside
it says so until it is next written whole.
"""

import csv
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sifter.base.atomic import write_csv, write_lines
from sifter.base.errors import SifterError
from sifter.store import results
from sifter.store.properties import MOVES, get_property, set_property
from sifter.store.sheets import as_text
from sifter.store.sources import Grouping, basis

VERDICTS_CSV = "verdicts.csv"
VERDICTS_NOTE = "verdicts-note.txt"
# A table of up to so many rows is always written whole: during a run, and at its end.
MOST_ROWS_LIVE, MOST_ROWS_AT_END = 20_000, 500_000
_MOST_APPENDED_SHARE = 0.1  # At a run's end, so is a table of which more than this share is out of order.


class _Mark(NamedTuple):
    """The table as it was last written. A trigger deletes the mark when a candidate is replaced."""

    stamp: str
    basis: str  # With another knowledge or other paths, its old rows are wrong.
    file: str
    last_number: int
    sorted_rows: int
    is_whole: bool


def update_ranked_table(connection: sqlite3.Connection, folder: Path, grouping: Grouping, at_end: bool) -> None:
    path, mark = folder / VERDICTS_CSV, _read_mark(connection, folder)
    now = f"{basis(folder)} {get_property(connection, MOVES)}"
    (last,) = connection.execute("SELECT coalesce(max(number), 0) FROM candidates").fetchone()
    if mark and mark.stamp == grouping.stamp and mark.is_whole:
        return
    is_whole = not mark or grouping.candidates <= (MOST_ROWS_AT_END if at_end else MOST_ROWS_LIVE)
    if mark and at_end:
        is_whole |= mark.basis != now or mark.sorted_rows < (1 - _MOST_APPENDED_SHARE) * grouping.candidates
    if is_whole or not mark:
        write_verdicts(path, results.ranked_in(connection, grouping))
        (folder / VERDICTS_NOTE).unlink(missing_ok=True)
        mark = _Mark(grouping.stamp, now, _describe_file(path), last, grouping.candidates, True)
    else:
        write_lines(folder / VERDICTS_NOTE, [_note(mark.sorted_rows)])
        _append(path, results.ranked_in(connection, grouping, where=f"number > {mark.last_number}"))
        mark = mark._replace(stamp=grouping.stamp, file=_describe_file(path), last_number=last, is_whole=False)
    set_property(connection, VERDICTS_CSV, json.dumps(mark))


def outdate_ranked_table(connection: sqlite3.Connection, wholly: bool) -> None:
    """Have the next update look at the table again, or with `wholly` write it anew."""
    mark = _read_mark(connection, None)
    set_property(connection, VERDICTS_CSV, json.dumps(mark._replace(stamp="")) if mark and not wholly else "")


def lacks_verdicts(connection: sqlite3.Connection, folder: Path) -> bool:
    mark = _read_mark(connection, folder)
    newer = connection.execute("SELECT 1 FROM candidates WHERE number > ?", (mark.last_number if mark else 0,))
    return bool(newer.fetchone())


def write_verdicts(path: Path, rows: Iterable[results.Result]) -> None:
    write_csv(path, results.Result._fields, _safe_rows(rows))


def _append(path: Path, rows: Iterable[results.Result]) -> None:
    try:
        with path.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(_safe_rows(rows))
    except OSError as error:
        raise SifterError(f"cannot write {path}: {error.strerror}") from None


def _safe_rows(rows: Iterable[results.Result]) -> Iterator[Sequence[object]]:
    """No text may pass for a spreadsheet's formula. In most rows the user's text is a path and a plain name."""
    for row in rows:
        is_safe = row.known_pulsar is None and row.path[:1] == "/" and (not row.telescope or row.telescope[0].isalpha())
        yield row if is_safe else as_text(row)


def _note(sorted_rows: int) -> str:
    return (
        f"{VERDICTS_CSV} has every verdict, but only its first {sorted_rows:,} rows are in order of score. Later ones "
        "were added at its end, and each row's path and source are as they were when it was written.\n"
        "sources.csv is current. `sifter export` writes a sorted table, and `sifter regroup` sorts this one.\n"
    )


def _read_mark(connection: sqlite3.Connection, folder: Path | None) -> _Mark | None:
    """None if the table is not known to be as it was left. Without `folder`, the file is not looked at."""
    text = get_property(connection, VERDICTS_CSV) or ""
    mark = _Mark(*json.loads(text)) if text.startswith("[") else None  # Format 1 kept other text here.
    return None if mark and folder and mark.file != _describe_file(folder / VERDICTS_CSV) else mark


def _describe_file(path: Path) -> str:
    """Changes when someone edits the file."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
