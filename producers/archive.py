"""An archive: a folder of Parquet parts that holds a stream whole, records and all."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sifter.arrays import Records
from sifter.drafts import replacing
from sifter.errors import SifterError
from sifter.producers import rows
from sifter.producers.rows import Undecodable
from sifter.stream import Piece

_PART_FILES = 8192  # A part is a unit, unless duplicate and quarantined files swell the unit past this.


class ArchiveWriter:
    """A part appears whole or not at all, and its name follows from its place in the stream.

    So pieces may come twice, and units in any order, as long as each unit's pieces first come in order.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[str, dict[tuple[int, bool], pa.Table]] = {}
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            reason = "it is a file, and an archive is a folder" if folder.is_file() else error.strerror
            raise SifterError(f"cannot write an archive to {folder}: {reason}") from None

    def add(self, piece: Piece) -> bool:
        """Whether the piece's part is now on disk."""
        name = part_name(piece)
        if (self._folder / name).exists():
            self._open.pop(name, None)
            return True
        self._open.setdefault(name, {})[piece.files_before, piece.closes] = rows.to_table(piece)
        if not piece.closes and (piece.files_before + piece.files) // _PART_FILES == piece.files_before // _PART_FILES:
            return False
        self._write(name, pa.concat_tables(table for _, table in sorted(self._open.pop(name).items())))
        return True

    def _write(self, name: str, table: pa.Table) -> None:
        with replacing(self._folder / name, alone=True) as draft, draft.open("wb") as file:
            pq.write_table(
                rows.stamped(table),
                file,
                use_dictionary=["stream", "kind", "telescope", "observation"],
                write_statistics=["seen"],
                write_page_checksum=True,
            )
            file.flush()
            os.fsync(file.fileno())
        try:
            folder = os.open(self._folder, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
        except OSError as error:
            raise SifterError(f"cannot write to {self._folder}: {error.strerror}") from None


def part_name(piece: Piece) -> str:
    return f"{piece.stream}-{piece.unit:010d}-{piece.files_before // _PART_FILES:06d}.parquet"


def list_parts(folder: Path) -> dict[str, list[Path]]:
    """Each stream's parts, in order."""
    streams: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("[!._]*-*-*.parquet")):
        streams.setdefault(path.name.partition("-")[0], []).append(path)
    return streams


def read_part(path: Path, columns: list[str] | None = None) -> pa.Table:
    try:
        with path.open("rb") as file, pq.ParquetFile(file, page_checksum_verification=True) as part:
            rows.read_stamp(part.schema_arrow, rows.SCHEMA, {})
            return part.read(columns, use_threads=False)
    except (Undecodable, pa.ArrowException, OSError) as error:
        raise Undecodable(f"cannot read {path}: {error}") from None


def find_record(folders: Iterable[Path], identity: str, unit: int = 0) -> Records | None:
    """A candidate's (1,) record from the first of these archives that has it. Parts of that unit are tried first."""
    parts = [path for folder in folders for paths in list_parts(folder).values() for path in paths]
    wanted = (pc.field("id") == identity) & (pc.field("kind") == rows.CANDIDATE)
    for path in sorted(parts, key=lambda path: f"-{unit:010d}-" not in path.name):
        with suppress(Undecodable):
            if len(read_part(path, ["id", "kind"]).filter(wanted)):
                return rows.to_records(read_part(path).filter(wanted)[:1])
    return None
