"""An archive: a folder of Parquet parts that holds a stream whole, records and all."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sifter.base.arrays import Records
from sifter.base.atomic import replacing
from sifter.stream.chunks import CHUNK_FILES, Chunk
from sifter.wire import rows
from sifter.wire.archive_index import EXPECTED, PRUNED, Place, add_to_list, place_of
from sifter.wire.rows import Undecodable

_PART_FILES = 8192  # A part is a unit, unless duplicate and quarantined files swell the unit past this.
_IS_CANDIDATE = pc.field("kind") == rows.CANDIDATE


class ArchiveWriter:
    """A part appears whole or not at all, and its name follows from its place in the stream.

    So chunks may come twice, and units in any order, as long as each unit's chunks first come in order.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[Place, dict[tuple[int, bool], pa.Table]] = {}

    def add(self, chunk: Chunk) -> bool:
        """Returns whether the chunk's part is now on the disk."""
        place = part_place(chunk)
        if (self._folder / place.name).exists():
            self._open.pop(place, None)
            return True
        self._open.setdefault(place, {})[chunk.files_before, chunk.closes] = rows.to_table(chunk)
        fills_part = (chunk.files_before + chunk.files) // _PART_FILES > chunk.files_before // _PART_FILES
        if not (chunk.closes or fills_part):
            return False
        tables = sorted(self._open.pop(place).items())
        table, first_file = pa.concat_tables(table for _, table in tables), tables[0][0][0]
        starts_late = first_file >= (place.part * _PART_FILES + CHUNK_FILES if place.part else 1)
        if not starts_late and len(table) - chunk.is_flush >= chunk.files_before + chunk.files - first_file:
            _write(self._folder / place.name, rows.stamped(table))
        elif not (self._folder / place.kept.name).exists():
            # Some of its chunks never came. The rest are kept, and the part itself will be known to be missing.
            _write(self._folder / place.kept.name, rows.stamped(table))
        add_to_list(self._folder / EXPECTED, place, _last_seen_ns(table))
        return True


def part_place(chunk: Chunk) -> Place:
    return Place(chunk.stream, chunk.unit, chunk.files_before // _PART_FILES)


def prune_part(path: Path, needed: Collection[str]) -> int:
    """Remove a part, once the `needed` candidates are safe in a small part of their own. Returns the size of that."""
    place, table = place_of(path.name), read_part(path)
    assert place
    kept_path = path.with_name(place.kept.name)
    if needed:
        _write(kept_path, table.filter(_IS_CANDIDATE & pc.field("id").isin(needed)))
    add_to_list(path.with_name(PRUNED), place, _last_seen_ns(table), durable=True)
    path.unlink()
    return kept_path.stat().st_size if needed else 0


def _last_seen_ns(table: pa.Table) -> int:
    return max(pc.max(table["seen"].cast(pa.int64())).as_py() or 0, 0)


def _write(path: Path, table: pa.Table) -> None:
    with replacing(path, sole_writer=True, durable=True) as temporary, temporary.open("wb") as file:
        pq.write_table(
            table,
            file,
            use_dictionary=["stream", "kind", "telescope", "observation"],
            write_statistics=["seen"],
            write_page_checksum=True,
        )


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


def candidate_ids(path: Path) -> list[str]:
    """The ids of a part's candidates. A damaged part has none."""
    try:
        ids: list[str] = read_part(path, ["id", "kind"]).filter(_IS_CANDIDATE)["id"].to_pylist()
    except Undecodable:
        return []
    return ids


def read_records(path: Path, ids: Collection[str]) -> dict[str, Records]:
    """The (1,) record, by id, of each of these candidates that a part holds. A damaged part holds none."""
    try:
        table = read_part(path).filter(_IS_CANDIDATE & pc.field("id").isin(pa.array(ids, pa.string())))
        records = rows.to_records(table)
    except Undecodable:
        return {}
    return {identity: records[row : row + 1] for row, identity in enumerate(table["id"].to_pylist())}


def find_records(folders: Iterable[Path], identity: str, unit: int = 0) -> Iterator[Records]:
    """A candidate's (1,) record from each part of these archives that has it. Parts of that unit are tried first."""
    parts = [path for folder in folders for paths in list_parts(folder).values() for path in paths]
    for path in sorted(parts, key=lambda path: f"-{unit:010d}-" not in path.name):
        if identity in candidate_ids(path):
            yield from read_records(path, [identity]).values()
