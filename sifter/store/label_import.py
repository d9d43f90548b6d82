"""Give a result folder's candidates the labels that were saved in CandyJar."""

import math
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sifter.formats.candyjar import SavedLabel
from sifter.sources.label_matching import Folded, LabelMatcher, Unmatched
from sifter.store.labels import add_imported_labels

_FOLDS = """SELECT id, path, beam, mjd, duration_s, file_period_s * period_topo_s / period_s,
                   period_derivative / period_s, file_dm
            FROM candidates WHERE period_s IS NOT NULL"""


class Imported(NamedTuple):
    matched: int
    new: int  # The others were there from an earlier import.
    changed: int  # These are among the new, and overrule what an earlier import by that reviewer said.
    unmatched: list[Unmatched]


def import_labels(
    connection: sqlite3.Connection, folder: Path, reviewer: str, labels: Sequence[SavedLabel]
) -> Imported:
    matcher = LabelMatcher(labels)
    matched, unmatched = matcher.match(_folds(connection, matcher))
    new, changed = add_imported_labels(folder, reviewer, [(fold.id, fold.path, it.label) for it, fold in matched])
    return Imported(len(matched), new, changed, unmatched)


def _folds(connection: sqlite3.Connection, matcher: LabelMatcher) -> Iterator[Folded]:
    """The periods and DMs are the files' own, since those are what the survey's tables give."""
    for identity, raw_path, *numbers in connection.execute(_FOLDS):
        path = os.fsdecode(raw_path)
        if matcher.may_match(path):
            yield Folded(identity, path, *(math.nan if number is None else number for number in numbers))
