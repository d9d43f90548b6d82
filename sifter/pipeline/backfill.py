"""When a result folder is given an archive, put into it the candidates that were sifted without one.

Their files are read again, and keep their units, so that a replay gives the verdicts that the store holds.
"""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.base.log import event
from sifter.base.workers import Workers
from sifter.producers.reading import BatchReader
from sifter.spec.run import RunSpec
from sifter.store import unarchived
from sifter.store.checkpoint import PLAIN_STREAM
from sifter.store.writer import StoreWriter
from sifter.stream.batches import Candidates, Entry, Unread
from sifter.stream.chunks import Chunk
from sifter.wire.archive import ArchiveWriter
from sifter.wire.archive_index import EXPECTED, Place, add_to_list, read_list

log = logging.getLogger(__name__)


class _Unit(NamedTuple):
    place: Place
    files: list[Entry]  # A unit with none is a flush.


def backfill(spec: RunSpec, store: StoreWriter, stop: threading.Event) -> None:
    """A unit that has lost some of its files is listed as missing from the archive, which keeps the rest of it."""
    folder = spec.results.archive
    assert folder
    writer, listed, added, gone = ArchiveWriter(folder), read_list(folder / EXPECTED), 0, 0
    units = (unit for unit in _with_flushes(store) if unit.place not in listed)
    with Workers(spec.input.workers, BatchReader(spec.input.beam_pattern)) as pool:
        for unit, candidates in pool.map(_read_again, units):
            if stop.is_set():
                raise SifterError("stopped while earlier files were added to the archive: run the same command again")
            if not added + gone and unit.files:
                log.info("adding the files that were sifted earlier to %s", folder, extra=event("backfilling"))
            is_whole = len(candidates) == len(unit.files)
            if is_whole or candidates:
                place = unit.place if is_whole else unit.place.kept
                writer.add(Chunk(place.stream, place.unit, 0, 0, candidates, [], True))
            if not is_whole:
                add_to_list(folder / EXPECTED, unit.place, max(file.seen_ns for file in unit.files) or time.time_ns())
            added, gone = added + len(candidates), gone + len(unit.files) - len(candidates)
    if gone:
        message = "%s lacks %d earlier candidates, whose files are gone or changed, and a replay of it will say so"
        log.warning(message, folder, gone, extra=event("archive_gap", candidates=gone))
    with store.transaction():
        unarchived.note_archived(store.connection)


def _with_flushes(store: StoreWriter) -> Iterator[_Unit]:
    """The store keeps no row for a flush, but its unit's number is left out."""
    for stream, units in groupby(unarchived.unarchived_units(store.connection), lambda unit: unit[0]):
        yield from _units_of_stream(stream, (unit[1:] for unit in units), store.last_unit(stream))


def _units_of_stream(stream: str, units: Iterable[tuple[int, list[Entry]]], last_unit: int) -> Iterator[_Unit]:
    name, first, following = stream, 0, 0
    for number, files in units:
        if stream == PLAIN_STREAM and name == stream:
            # Every folder's plain runs use this one name, so in the archive they become a stream of their own.
            name, first, following = stream + files[0].id[:12], number, number
        yield from (_Unit(Place(name, empty - first), []) for empty in range(following, number))
        yield _Unit(Place(name, number - first), files)
        following = number + 1
    yield from (_Unit(Place(name, empty - first), []) for empty in range(following, last_unit + 1))


def _read_again(reader: BatchReader, unit: _Unit) -> tuple[_Unit, Candidates]:
    """The unit's candidates whose files still hold the same bytes, dated as when they were first read."""
    if not unit.files:
        return unit, Candidates()
    earlier = {file.path: file for file in unit.files}
    found = reader.read(Unread(unit.files)).candidates
    found = found.take([row for row, entry in enumerate(found.entries) if entry.id == earlier[entry.path].id])
    entries = [entry._replace(seen_ns=earlier[entry.path].seen_ns) for entry in found.entries]
    return unit, Candidates(entries, found.columns)
