"""Get a stored candidate's record back: from the store, or else from its file or an archive."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Records
from sifter.base.errors import BadCandidate
from sifter.formats.files import Reader
from sifter.reduction.record import RECORD, SCALARS, reduce
from sifter.store import candidates
from sifter.store.candidates import Stored
from sifter.store.database import Connection


class Recovered(NamedTuple):
    records: Records  # (1,)
    has_planes: bool


def recover(connection: Connection, candidate: Stored) -> Recovered | None:
    """Returns None for a row of a feature table, which has no fold."""
    details, planes = candidates.arrays(connection, candidate.number)
    if details is None or candidate.period_s is None:
        return None
    if planes is None:
        again = _read_again(connection, candidate)
        planes = None if again is None else again[0]["planes"]
    records = np.zeros(1, RECORD)
    for name in SCALARS:
        records[name] = np.array(getattr(candidate, name), np.float64)
    for name in details.dtype.names or ():
        records[name] = details[name]
    if planes is not None:
        records["planes"] = planes
    return Recovered(records, planes is not None)


def load_record(connection: Connection, identity: str) -> Records | None:
    """The (1,) record, if all of it can still be had."""
    candidate = candidates.find(connection, identity)
    recovered = recover(connection, candidate) if candidate else None
    return recovered.records if recovered and recovered.has_planes else None


def _read_again(connection: Connection, candidate: Stored) -> Records | None:
    with suppress(BadCandidate):
        identity, fold = Reader().read(candidate.path)
        if identity == candidate.id:
            return reduce(fold)
    folders = candidates.archive_folders(connection)
    if not folders:
        return None
    from sifter.wire.archive import find_record

    return find_record(folders, candidate.id, candidate.unit)
