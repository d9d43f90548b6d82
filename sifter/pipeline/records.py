"""Get a stored candidate's record back: from the store, or else from its file or an archive."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Records
from sifter.base.errors import BadCandidate
from sifter.formats.files import Reader
from sifter.formats.fold import Fold
from sifter.reduction.record import RECORD, REFINEMENT, SCALARS, reduce, reduce_as_filed
from sifter.store import candidates
from sifter.store.candidates import Stored
from sifter.store.database import Connection

_FOUND_BY_REFINING = [name for name in REFINEMENT if not name.startswith("file_")]


class Recovered(NamedTuple):
    records: Records  # (1,)
    has_planes: bool


def is_refined(records: Records) -> bool:
    """Whether a (1,) record was cleaned and refined. Those of the first release were not."""
    return not np.isnan(records[_FOUND_BY_REFINING].tolist()).all()


def stored_record(connection: Connection, candidate: Stored) -> Recovered | None:
    """What the store itself holds. Returns None for a row of a feature table, which has no fold."""
    details, planes = candidates.arrays(connection, candidate.number)
    if details is None or candidate.period_s is None:
        return None
    records = np.zeros(1, RECORD)
    for name in SCALARS:
        records[name] = np.array(getattr(candidate, name), np.float64)
    for name in details.dtype.names or ():
        records[name] = details[name]
    if planes is not None:
        records["planes"] = planes
    return Recovered(records, planes is not None)


def recover(connection: Connection, candidate: Stored) -> Recovered | None:
    """The record as it was judged. Planes that were not kept are made again, refined only if they were then."""
    stored = stored_record(connection, candidate)
    if not stored or stored.has_planes:
        return stored
    was_refined = is_refined(stored.records)
    again = _from_file(candidate, was_refined)
    if again is None:
        again = _from_archive(connection, candidate, was_refined)
    if again is not None:
        stored.records["planes"] = again["planes"]
    return Recovered(stored.records, again is not None)


def recover_as_filed(connection: Connection, candidate: Stored) -> Recovered | None:
    """The record of the file's own fold, if all of it can still be had."""
    records = _from_file(candidate, refined=False)
    if records is not None:
        return Recovered(records, True)
    judged = recover(connection, candidate)
    return judged if judged and judged.has_planes and not is_refined(judged.records) else None


def load_record(connection: Connection, identity: str) -> Records | None:
    """The (1,) record, if all of it can still be had."""
    candidate = candidates.find(connection, identity)
    recovered = recover(connection, candidate) if candidate else None
    return recovered.records if recovered and recovered.has_planes else None


def read_again(reader: Reader, identity: str, paths: Iterable[str]) -> Fold | None:
    """The fold of the first of these files that is still there and unchanged."""
    for path in paths:
        with suppress(BadCandidate):
            found, fold = reader.read(path)
            if found == identity:
                return fold
    return None


def _from_file(candidate: Stored, refined: bool) -> Records | None:
    fold = read_again(Reader(), candidate.id, [candidate.path])
    if fold:
        with suppress(BadCandidate):
            return reduce(fold) if refined else reduce_as_filed(fold)
    return None


def _from_archive(connection: Connection, candidate: Stored, refined: bool) -> Records | None:
    folders = candidates.archive_folders(connection)
    if not folders:
        return None
    from sifter.wire.archive import find_records

    copies = find_records(folders, candidate.id, candidate.unit)
    return next((records for records in copies if is_refined(records) == refined), None)
