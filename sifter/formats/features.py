"""Read a table of Lyon's eight features, such as HTRU2, from CSV or ARFF."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats
from sifter.base.errors import SifterError
from sifter.base.text import printable
from sifter.formats.delimited import Row, Table, is_number, is_summary, parse_table, plain_name, read_text
from sifter.formats.labels import LABEL_HEADINGS, is_label, parse_label

FEATURES = 8
MAX_BYTES = 256 << 20
_SUFFIXES = (".arff", ".csv", ".tsv", ".txt")
_INDEX_HEADINGS = ("", "id", "index", "row", "no", "unnamed0", "name", "file", "filename", "path")
_ARFF_MARKUP = re.compile(r"^[ \t]*[@%].*$|,[ \t]*%.*$", re.MULTILINE)
_LARGEST = 1e30
_MOMENT_PAIRS = (2, 6)  # Skewness is here among the features, and kurtosis next.
# HTRU2's best known copy has this heading over its third column, which is the skewness.
_PUBLISHED_HEADING = "excesskurtosisoftheintegratedprofile"


class FeatureTable(NamedTuple):
    """A row for each data row of the file."""

    features: Floats  # (rows, 8) profile then DM curve: mean, deviation, skewness, kurtosis. NaN in a faulty row.
    labels: list[bool | None] | None  # None without a label column.
    faults: dict[int, str]  # Why a row, counted from 0, cannot be used.


def is_table(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


def read_features(path: Path) -> FeatureTable:
    """With a header or none, and a label column or none. A column of names or row numbers is passed over."""
    table = parse_table(path, _ARFF_MARKUP.sub("", read_text(path, MAX_BYTES)), MAX_BYTES)
    header, rows = _split_header(table)
    columns, label = _find_columns(table, header, rows)
    width = max(*columns, label or 0) + 1
    features, faults = np.full((len(rows), FEATURES), np.nan), {}
    labels: list[bool | None] = [None] * len(rows)
    usual = int(np.median([len(row.cells) for row in rows]))
    for index, row in enumerate(rows):
        try:
            if len(row.cells) < width or any(row.cells[usual:]):
                raise ValueError(f"it has {len(row.cells)} cells where other rows have {usual}")
            values = [table.number(row, column) for column in columns]
            unusable = [c for c, value in zip(columns, values, strict=True) if not math.fabs(value) < _LARGEST]
            if unusable:
                raise ValueError(f"column {unusable[0] + 1} is empty or out of range")
            labels[index], features[index] = None if label is None else parse_label(row.cells[label]), values
        except ValueError as error:
            faults[index] = str(table.fault(row, str(error)))
        except SifterError as error:
            faults[index] = str(error)
    if 2 * len(faults) > len(rows):
        raise SifterError(next(iter(faults.values())))
    headings = [header[column] if column < len(header) else "" for column in columns]
    return FeatureTable(_skewness_first(features, headings), None if label is None else labels, faults)


def _split_header(table: Table) -> tuple[list[str], list[Row]]:
    """The headings as plain names, if any, and the data rows."""

    def is_data(row: Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        counts_columns = filled == [str(n) for n in range(len(filled))]  # The header that pandas makes up.
        return 2 * sum(map(is_number, filled)) > max(len(filled), FEATURES) and not counts_columns

    first = next((index for index, row in enumerate(table.rows) if is_data(row) and not is_summary(row)), None)
    if first is None:
        raise SifterError(f"{printable(str(table.path))} is not a feature table: no row has {FEATURES} numbers")
    above = max((row.cells for row in table.rows[:first]), key=lambda cells: len(set(cells)), default=[])
    if not sum(map(bool, above)) >= FEATURES:
        above = []
    rows = [row for row in table.rows[first:] if row.cells != above and not is_summary(row)]
    return [plain_name(cell) for cell in above], rows


def _find_columns(table: Table, header: list[str], rows: list[Row]) -> tuple[list[int], int | None]:
    """The places of the eight features, in our order, and of the label."""
    sample = rows[:: len(rows) // 200 + 1]
    cells = [[table.text(row, place) for row in sample] for place in range(max(len(row.cells) for row in sample))]
    names = header + ["?"] * (len(cells) - len(header))

    def mostly(test: Callable[[str], bool], place: int) -> bool:
        return 2 * sum(bool(cell) and test(cell) for cell in cells[place]) > len(sample)

    used = [p for p in range(len(cells)) if mostly(is_number, p) or mostly(is_label, p) or names[p] in LABEL_HEADINGS]
    if len(used) > FEATURES:
        used = [place for place in used if names[place] not in _INDEX_HEADINGS]
    label = next((place for place in used if names[place] in LABEL_HEADINGS), None)
    if label is None and len(used) > FEATURES:
        label = next((place for place in (used[-1], used[0]) if mostly(is_label, place)), None)
    columns = [place for place in used if place != label]
    if len(columns) != FEATURES or mostly(is_label, columns[-1]):
        found = len(columns) - (len(columns) == FEATURES)
        raise table.fault(rows[0], f"{found} columns of features, where a table must have Lyon's {FEATURES}")

    def rank(place: int) -> tuple[bool, int]:
        name = names[place]
        return "dm" in name, 0 if "mean" in name else 1 if re.search("std|sd|dev", name) else 2

    named = sorted(map(rank, columns)) == [(curve, moment) for curve in (False, True) for moment in (0, 1, 2, 2)]
    return sorted(columns, key=rank) if named else columns, label


def _skewness_first(features: Floats, headings: list[str]) -> Floats:
    """Published headers swap skewness and kurtosis, so the values are asked first.

    Kurtosis is never under skewness squared - 2. A few rows may fit both orders, and then the headings are believed,
    unless the other curve's values show them false or they are the published ones.
    """
    by_headings, by_values = {}, {}
    for first in _MOMENT_PAIRS:
        one, other = features[:, first], features[:, first + 1]
        by_headings[first] = "kurt" in headings[first] and "skew" in headings[first + 1]
        against, in_favour = (other < one**2 - 2.1).sum(), (one < other**2 - 2.1).sum()
        if against != in_favour:
            by_values[first] = against > in_favour
    shown_false = [is_swapped != by_headings[first] for first, is_swapped in by_values.items()]
    are_false = any(shown_false) if shown_false else headings[2] == _PUBLISHED_HEADING and by_headings[2]
    for first in _MOMENT_PAIRS:
        if by_values.get(first, by_headings[first] != are_false):
            features[:, [first, first + 1]] = features[:, [first + 1, first]]
    return features
