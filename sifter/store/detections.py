"""Read the store's candidates as the detections that sources are made of."""

import json
import math
import os
import sqlite3
from collections.abc import Iterable
from itertools import islice

import numpy as np

from sifter.base.arrays import Records, join_rows
from sifter.reduction.record import EVIDENCE
from sifter.scoring.verdicts import ACCEPT, REJECT
from sifter.sources.detections import DETECTION, MEASURED, count_pulses, describe
from sifter.sources.nights import night_number
from sifter.sources.pointings import PointingIndex
from sifter.store.knowledge import Knowledge
from sifter.store.schema import DETAILS

_BATCH = 1 << 14
_DISPERSED_SIGMA = 4.0  # A detection counts as dispersed if its DM beats DM 0 by so much.
_GAIN = EVIDENCE.index("gain_over_dm_0")
_SELECTED = {
    "passed": f"verdict != '{REJECT}'",
    "accepted": f"verdict = '{ACCEPT}'",
    "arrays": f"(SELECT arrays FROM details WHERE details.number = candidates.number AND verdict != '{REJECT}')",
}


class DetectionReader:
    def __init__(self, connection: sqlite3.Connection, knowledge: Knowledge) -> None:
        self._connection, self._beam_width = connection, knowledge.beam_width
        self._pointings = PointingIndex(knowledge.pointings) if knowledge.pointings else None
        self.pointed = 0  # How many of those that `between` has read have their position from the pointing table.

    def between(self, first: int, last: int) -> Records:
        """Those with numbers in this range, in order, without their ids, units, nights and profiles."""
        before = self._pointings.hits if self._pointings else 0
        batches = [found for found, _ in self._read("number BETWEEN ? AND ?", (first, last), ())]
        self.pointed += self._pointings.hits - before if self._pointings else 0
        return join_rows([np.zeros(0, DETECTION), *batches])

    def numbered(self, numbers: Iterable[int]) -> Records:
        """Whole detections, in order of number. Only a passed fold's profile is clear enough to count its pulses."""
        batches, chosen = [np.zeros(0, DETECTION)], json.dumps([int(number) for number in numbers])
        extra = ("id", "unit", "telescope", "arrays")
        for found, stored in self._read("number IN (SELECT value FROM json_each(?))", (chosen,), extra):
            found["id"], found["unit"], arrays = stored["id"], stored["unit"], stored["arrays"]
            found["night"] = list(map(night_number, stored["mjd"].tolist(), stored["telescope"]))
            rows = [row for row, blob in enumerate(arrays) if blob and len(blob) == DETAILS.itemsize]
            details = np.frombuffer(b"".join(arrays[row] for row in rows), DETAILS)
            found["may_repeat"][rows], found["pulses"][rows] = count_pulses(details["profile"])
            found["dispersed"][rows] = details["evidence"][:, _GAIN] >= np.arcsinh(_DISPERSED_SIGMA)
            batches.append(found)
        return join_rows(batches)

    def _read(
        self, condition: str, values: tuple[object, ...], extra: tuple[str, ...]
    ) -> Iterable[tuple[Records, Records]]:
        """Batches of detections, each with its rows. `extra` names more columns."""
        extra += ("path", "observation") if self._pointings else ()
        columns = np.dtype([*((name, "f8") for name in MEASURED), *((name, "O") for name in extra)])
        selected = ", ".join(_SELECTED.get(name, name) for name in (*MEASURED, *extra))
        query = f"SELECT {selected} FROM candidates WHERE {condition} ORDER BY number"
        cursor = self._connection.execute(query, values)
        while len(rows := np.fromiter(islice(cursor, _BATCH), columns)):  # NULL becomes NaN.
            positions = None
            if self._pointings:
                beams = (None if math.isnan(beam) else int(beam) for beam in rows["beam"].tolist())
                found = map(self._pointings.find, map(os.fsdecode, rows["path"]), rows["observation"], beams)
                positions = np.array([position or (np.nan, np.nan) for position in found])
            yield describe({name: rows[name].copy() for name in MEASURED}, positions, self._beam_width), rows


def read_numbered(connection: sqlite3.Connection, numbers: Iterable[int], knowledge: Knowledge) -> Records:
    return DetectionReader(connection, knowledge).numbered(numbers)
