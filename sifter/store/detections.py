"""Read the store's candidates as the detections that grouping works on."""

import os
import sqlite3
from collections.abc import Iterator
from itertools import islice

import numpy as np

from sifter.base.arrays import Records
from sifter.reduction.record import EVIDENCE
from sifter.scoring.verdicts import ACCEPT, REJECT
from sifter.sources.detections import DETECTION, MEASURED, count_pulses, describe
from sifter.sources.pointings import PointingIndex
from sifter.store.schema import DETAILS

_BATCH = 1 << 14
_DISPERSED_SIGMA = 4.0  # A detection counts as dispersed if its DM beats DM 0 by so much.
_GAIN = EVIDENCE.index("gain_over_dm_0")


def read_passed(connection: sqlite3.Connection, pointings: PointingIndex | None) -> Records:
    batches = [np.zeros(0, DETECTION)]
    extra = {"verdict": "verdict", "arrays": "(SELECT arrays FROM details WHERE details.number = candidates.number)"}
    for found, stored in _read(connection, "!=", extra, pointings):
        found["passed"], found["accepted"], arrays = True, stored["verdict"] == ACCEPT, stored["arrays"]
        rows = [row for row, blob in enumerate(arrays) if blob and len(blob) == DETAILS.itemsize]
        details = np.frombuffer(b"".join(arrays[row] for row in rows), DETAILS)
        found["may_repeat"][rows], found["pulses"][rows] = count_pulses(details["profile"])
        found["dispersed"][rows] = details["evidence"][:, _GAIN] >= np.arcsinh(_DISPERSED_SIGMA)
        batches.append(found)
    return np.concatenate(batches)


def read_rejects(connection: sqlite3.Connection, pointings: PointingIndex | None) -> Iterator[Records]:
    return (found for found, _ in _read(connection, "=", {}, pointings))


def _read(
    connection: sqlite3.Connection, comparison: str, extra: dict[str, str], pointings: PointingIndex | None
) -> Iterator[tuple[Records, Records]]:
    """Batches of detections, each with its rows. `extra` gives more columns, by name."""
    extra = extra | {name: name for name in (("path", "observation", "beam") if pointings else ())}
    columns = np.dtype(
        [*((name, "f8") for name in MEASURED), ("id", DETECTION["id"]), *((name, "O") for name in extra)]
    )
    query = f"SELECT {', '.join((*MEASURED, 'id', *extra.values()))} FROM candidates WHERE verdict {comparison} ?"
    cursor = connection.execute(query, (REJECT,))
    while True:
        rows = np.fromiter(islice(cursor, _BATCH), columns)  # NULL becomes NaN.
        if not len(rows):
            return
        positions = None
        if pointings:
            files = zip(rows["path"], rows["observation"], rows["beam"], strict=True)
            positions = np.array([pointings.find(os.fsdecode(p), o, b) or (np.nan, np.nan) for p, o, b in files])
        found = describe({name: rows[name].copy() for name in MEASURED}, positions)
        found["id"] = rows["id"]
        yield found, rows
