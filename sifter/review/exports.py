"""Write a result folder's content in the forms that other tools read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sifter.base.atomic import replacing, write_lines
from sifter.base.errors import SifterError
from sifter.base.progress import OnProgress, ignore
from sifter.base.text import plain
from sifter.formats.candyjar import CANDIDATES_CSV
from sifter.review.candyjar import write_candyjar
from sifter.review.followup import write_followup
from sifter.review.selection import Selection, select
from sifter.sources.birdies import format_zaplist
from sifter.store import results
from sifter.store.database import Connection, connect
from sifter.store.labels import Label
from sifter.store.ranked_table import VERDICTS_CSV, write_verdicts
from sifter.store.reports import SOURCES_CSV, SourceRow
from sifter.store.sheets import write_sheet
from sifter.store.sources import snapshot

_LABELS_CSV = "labels.csv"
_HEADER_BYTES = 1 << 12
_FOLLOWED_UP = 10  # The follow-up sheet has so many unlabelled sources, unless `top` is given.


def export(
    folder: Path,
    out: Path | None,
    formats: Iterable[str],
    top: int | None,
    on_progress: OnProgress = ignore,
    night: str | None = None,
) -> Iterator[Path]:
    """Yields each file when it is written. All are of one moment, even while a run is adding to the folder.

    By default they go to `export` in the folder, and a night's go to a folder of its own in that.
    """
    formats = list(formats)
    with connect(folder) as connection, snapshot(connection):
        selection = select(connection, folder, night)
        out = out or folder / "export" / (selection.night.date if selection.night else "")
        _check_not_candyjars(out, formats)
        if selection.night and out.resolve() == folder.resolve():
            raise SifterError("one night's tables must not replace the result folder's own: choose another --out")
        for name in formats:
            if name in ("csv", "parquet"):
                yield from _write_tables(connection, selection, out, name)
            elif name == "pics":
                lines = (f"{_one_line(row.path)} {row.score:.6f}\n" for row in selection.verdict_rows(connection))
                yield write_lines(out / "clfresult.txt", lines)
            elif name == "zaplist":
                birdies = (birdie.to_zap() for birdie in selection.grouping.learnt)
                yield write_lines(out / "learnt.zaplist", [format_zaplist(birdies)])
            elif name == "candyjar":
                yield from write_candyjar(connection, selection, top, out, on_progress)
            else:
                yield from write_followup(connection, selection, _FOLLOWED_UP if top is None else top, out)


def _check_not_candyjars(out: Path, formats: Sequence[str]) -> None:
    """Labels that were saved in CandyJar, and a survey's table of their plots, may have the names of our own files."""

    def start_of(name: str) -> bytes:
        with suppress(OSError):
            if (out / name).is_file():
                with (out / name).open("rb") as file:
                    return file.readline(_HEADER_BYTES)
        return b""

    if "csv" in formats and b"classification" in start_of(_LABELS_CSV):
        raise SifterError(f"{plain(out / _LABELS_CSV)} holds CandyJar's labels: rename it, or choose another --out")
    if "candyjar" in formats and start_of(CANDIDATES_CSV) and b"sifter_id" not in start_of(CANDIDATES_CSV):
        raise SifterError(f"{plain(out / CANDIDATES_CSV)} is another program's: choose another --out")


def _write_tables(connection: Connection, selection: Selection, out: Path, suffix: str) -> Iterator[Path]:
    tables: tuple[tuple[str, Any, Iterable[Any]], ...] = (
        (SOURCES_CSV, SourceRow, selection.source_rows(connection)),
        (VERDICTS_CSV, results.Result, selection.verdict_rows(connection)),
        (_LABELS_CSV, Label, selection.label_rows()),
    )
    for name, kind, rows in tables:
        path = (out / name).with_suffix(f".{suffix}")
        if suffix == "parquet":
            _write_parquet(path, kind, rows)
        elif kind is results.Result:
            write_verdicts(path, rows)
        else:
            write_sheet(path, kind._fields, rows)
        yield path


def _write_parquet(path: Path, kind: type, rows: Iterable[Sequence[object]]) -> None:
    from pyarrow import parquet

    from sifter.review.tables import arrow_batches, arrow_schema

    schema = arrow_schema(kind)
    with replacing(path) as temporary, temporary.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for batch in arrow_batches(schema, rows):
            writer.write_batch(batch)


def _one_line(path: str) -> str:
    return path if path.isprintable() else plain(path)
