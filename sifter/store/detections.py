"""Read the store's candidates as the detections that grouping works on."""

import os
import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np

from sifter.arrays import Records
from sifter.reduction.record import EVIDENCE
from sifter.sources.detections import DETECTION, MEASURED, count_pulses, describe
from sifter.sources.pointings import PointingIndex
from sifter.store.schema import DETAILS
from sifter.verdicts import ACCEPT, REJECT

_BATCH = 1 << 14
_DISPERSED_SIGMA = 4.0
_GAIN = EVIDENCE.index("gain_over_dm_0")


def read_passed(connection: sqlite3.Connection, pointings: PointingIndex | None) -> Records:
    batches = [np.zeros(0, DETECTION)]
    extra = ("verdict", "(SELECT arrays FROM details WHERE details.number = candidates.number)")
    for found, (verdicts, arrays) in _read(connection, "!=", extra, pointings):
        found["passed"], found["accepted"] = True, np.array(verdicts) == ACCEPT
        rows = [row for row, blob in enumerate(arrays) if blob and len(blob) == DETAILS.itemsize]
        details = np.frombuffer(b"".join(arrays[row] for row in rows), DETAILS)
        found["may_repeat"][rows], found["pulses"][rows] = count_pulses(details["profile"])
        found["dispersed"][rows] = details["evidence"][:, _GAIN] >= np.arcsinh(_DISPERSED_SIGMA)
        batches.append(found)
    return np.concatenate(batches)


def read_rejects(connection: sqlite3.Connection, pointings: PointingIndex | None) -> Iterator[Records]:
    return (found for found, _ in _read(connection, "=", (), pointings))


def _read(
    connection: sqlite3.Connection, comparison: str, extra: tuple[str, ...], pointings: PointingIndex | None
) -> Iterator[tuple[Records, list[tuple[Any, ...]]]]:
    """Batches of detections, each with the `extra` columns."""
    names = ("id", *extra, *(("path", "observation", "beam") if pointings else ()))
    query = f"SELECT {', '.join((*MEASURED, *names))} FROM candidates WHERE verdict {comparison} ?"
    cursor = connection.execute(query, (REJECT,))
    while rows := cursor.fetchmany(_BATCH):
        columns = list(zip(*rows, strict=True))
        measured = dict(zip(MEASURED, np.array(columns[: len(MEASURED)], np.float64), strict=True))
        ids, *others = columns[len(MEASURED) :]
        positions = None
        if pointings:
            files = zip(*others[len(extra) :], strict=True)
            positions = np.array([pointings.find(os.fsdecode(p), o, b) or (np.nan, np.nan) for p, o, b in files])
        found = describe(measured, positions)
        found["id"] = ids
        yield found, others[: len(extra)]
