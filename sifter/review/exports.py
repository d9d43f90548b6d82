"""Write a result folder's content in the forms that other tools read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_type_hints

from sifter.base.atomic import replacing, write_lines
from sifter.base.errors import SifterError
from sifter.base.progress import OnProgress, ignore
from sifter.base.text import plain, printable
from sifter.formats.candyjar import CANDIDATES_CSV
from sifter.review.candyjar import write_candyjar
from sifter.review.followup import write_followup
from sifter.sources.birdies import format_zaplist
from sifter.store import results
from sifter.store.database import Connection, connect
from sifter.store.labels import Label, standing_labels
from sifter.store.reports import SOURCES_CSV, VERDICTS_CSV, SourceRow, source_rows, write_sheet, write_verdicts
from sifter.store.sources import Grouping, current_grouping, snapshot

_LABELS_CSV = "labels.csv"
_HEADER_BYTES = 1 << 12
_PARQUET_ROWS = 1 << 16
_FOLLOWED_UP = 10  # The follow-up sheet has so many unlabelled sources, unless `top` is given.


def export(
    folder: Path, out: Path, formats: Iterable[str], top: int | None, on_progress: OnProgress = ignore
) -> Iterator[Path]:
    """Yields each file when it is written. All are of one moment, even while a run is adding to the folder."""
    formats = list(formats)
    _check_not_candyjars(out, formats)
    with connect(folder) as connection, snapshot(connection):
        grouping = current_grouping(connection, folder)
        for name in formats:
            if name in ("csv", "parquet"):
                yield from _write_tables(connection, folder, grouping, out, name)
            elif name == "pics":
                lines = (f"{_one_line(row.path)} {row.score:.6f}\n" for row in results.ranked(connection))
                yield write_lines(out / "clfresult.txt", lines)
            elif name == "zaplist":
                yield write_lines(out / "learnt.zaplist", [format_zaplist(birdie[:2] for birdie in grouping.learnt)])
            elif name == "candyjar":
                yield from write_candyjar(connection, folder, grouping, top, out, on_progress)
            else:
                write_followup(connection, folder, grouping, _FOLLOWED_UP if top is None else top, out / "followup.csv")
                yield out / "followup.csv"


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


def _write_tables(connection: Connection, folder: Path, grouping: Grouping, out: Path, suffix: str) -> Iterator[Path]:
    labels = (label._replace(path=printable(label.path)) for label in standing_labels(connection, folder, grouping))
    tables: tuple[tuple[str, Any, Iterable[Any]], ...] = (
        (SOURCES_CSV, SourceRow, source_rows(connection, folder, grouping)),
        (VERDICTS_CSV, results.Result, results.ranked(connection)),
        (_LABELS_CSV, Label, labels),
    )
    for name, kind, rows in tables:
        path = (out / name).with_suffix(f".{suffix}")
        if suffix == "parquet":
            _write_parquet(path, kind, iter(rows))
        elif kind is results.Result:
            write_verdicts(path, rows)
        else:
            write_sheet(path, kind._fields, rows)
        yield path


def _write_parquet(path: Path, kind: type, rows: Iterator[Sequence[object]]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    types = {str: pa.string(), float: pa.float64(), int: pa.int64()}
    schema = pa.schema(
        (name, types[next(option for option in get_args(hint) or [hint] if option is not NoneType)])
        for name, hint in get_type_hints(kind).items()
    )
    with replacing(path) as temporary, temporary.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for batch in iter(lambda: list(islice(rows, _PARQUET_ROWS)), []):
            writer.write_batch(pa.record_batch(list(map(list, zip(*batch, strict=True))), schema=schema))


def _one_line(path: str) -> str:
    return path if path.isprintable() else plain(path)
