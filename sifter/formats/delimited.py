"""Read a table of text as people and spreadsheets save it.

Any usual separator and line end will do. Empty rows, `#` comments, titles above the header, rows of totals and spaces
around cells are passed over. What cannot be read in just one way is refused, with its line number.
"""

import csv
import math
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.base.text import printable
from sifter.formats.units import is_power_of_ten, is_unit, plain_unit, split_unit

MAX_BYTES = 64 << 20
MAX_LINE = 1 << 16  # Characters.
# A line or a cell takes far more memory than its bytes, so a file may have one for each so many bytes of its limit.
_BYTES_A_LINE, _BYTES_A_CELL = 64, 8
_MAX_COLUMNS = 1 << 14  # A spreadsheet has no more.
_SEPARATORS = ["\t", ";", "|", ",", " "]
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 200, 8000  # The header and the separator are found from the start of a file.
_BLANKS = {"", "*", "-", "--", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown"}
_NUMBER = re.compile(r"[+-]?(\d++([.,]\d*+)?|[.,]\d++)([eE][+-]?\d++)?", re.ASCII)
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|count|mean|average|median)(([:(]| \(| of | \d)[^.]*)?", re.IGNORECASE
)
_ERROR_MARK = re.compile(r"#(?<=^#)(?=N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!)", re.MULTILINE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    line: int  # Lines are counted from 1.
    cells: list[str]


def fault(path: Path, line: int, problem: str) -> SifterError:
    return SifterError(f"{printable(str(path))}, line {line}: {problem}")


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """A UTF-8 file's text, with every line ending in a line feed alone."""
    name = printable(str(path))
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise SifterError(f"{name} is not a regular file")
        if status.st_size > max_bytes:
            raise SifterError(f"{name}: {status.st_size:,} bytes is over the limit of {max_bytes >> 20} MiB")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise SifterError(f"{name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SifterError(f'{name} is not UTF-8 text: save it as UTF-8 ("CSV UTF-8" in a spreadsheet)') from None
    _check_count(path, text.count("\n"), max_bytes // _BYTES_A_LINE, "lines")
    lengths = list(map(len, text.split("\n")))
    if max(lengths) > MAX_LINE:
        raise fault(path, lengths.index(max(lengths)) + 1, f"over the limit of {MAX_LINE:,} characters a line")
    return _ERROR_MARK.sub("", text)  # A spreadsheet's #DIV/0! starts no comment.


def _check_count(path: Path, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise SifterError(f"{printable(str(path))}: {count:,} {things} is over the limit of {limit:,}")


def is_blank(cell: str) -> bool:
    """Whether a cell is one of the ways of writing "not known"."""
    return cell.lower() in _BLANKS


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-")))


def to_number(cell: str) -> float:
    """The value of a cell that `is_number`, with a comma taken as the decimal mark."""
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def is_summary(row: Row, key: int = 0) -> bool:
    """Whether a row is a total or a mean of the others, by its first filled cell or by the one that names it."""
    cells = next(filter(None, row.cells), ""), *row.cells[key : key + 1]
    return any(_SUMMARY.fullmatch(cell[:80]) for cell in cells)


def _is_rule(cell: str) -> bool:
    """Whether a cell is empty, or part of a line drawn across the table."""
    return not cell.strip("-=:+")


def _are_units(cells: Sequence[str]) -> bool:
    return any(map(is_unit, cells)) and all(is_unit(cell) or is_power_of_ten(cell) or _is_rule(cell) for cell in cells)


def plain_name(heading: str) -> str:
    """A heading without case, spaces or punctuation: `Period (ms)` is `periodms`."""
    return re.sub(r"[\W_]", "", heading.lower())


@dataclass(frozen=True)
class Table:
    path: Path
    rows: list[Row]
    # `under_header` fills these two. A unit is as it was written.
    columns: dict[str, int] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return printable(str(self.path))

    @property
    def possible_headers(self) -> list[Row]:
        return self.rows[:_SAMPLED_LINES]

    def fault(self, row: Row, problem: str) -> SifterError:
        return fault(self.path, row.line, problem)

    def under_header(self, names: Mapping[str, Sequence[str]], required: Sequence[Sequence[str]]) -> "Table":
        """The rows of data, with the columns and their units found.

        `names` gives each column's other spellings, as `plain_name`s. The header is the first row that has one
        column from each group in `required`. The first group has the column that names a row.
        """
        meanings = {spelling: name for name, others in names.items() for spelling in (plain_name(name), *others)}
        fewest = list(required)
        for index, header in enumerate(self.possible_headers):
            found, units = _read_headings(header.cells, meanings)
            missing = [group for group in required if not set(group) & set(found)]
            if missing:
                fewest = min(fewest, missing, key=len)
                continue
            columns = {name: place for place, name in enumerate(found) if name}
            twice = [name for name in columns if found.count(name) > 1]
            if twice:
                raise self.fault(header, f"two columns give {twice[0]}: remove or rename one")
            key = next(columns[name] for name in required[0] if name in columns)
            rows = [row for row in self.rows[index + 1 :] if row.cells != header.cells and not is_summary(row, key)]
            rows = [row for row in rows if not all(map(_is_rule, row.cells))]
            return Table(self.path, rows, columns, units)._under_units(header, key)
        wanted = "; ".join(" or ".join(group) for group in fewest)
        raise SifterError(f"{self.name} needs a header row that names these columns: {wanted}")

    def _under_units(self, header: Row, key: int) -> "Table":
        """If the first row is one of units, they are added to those of the headings, and the row is dropped."""
        rows, units = self.rows, dict(self.units)
        first = rows[0] if rows else Row(0, [])
        given = {name: self.text(first, name) for name, place in self.columns.items()}
        if _are_units([cell for cell in given.values() if plain_name(cell) not in ("unit", "units")]):
            if first.cells[0] and len(first.cells) < len(header.cells):
                raise self.fault(first, "cannot tell which column each unit is for: put them in the headings")
            for name, unit in given.items():
                if self.columns[name] == key or _is_rule(unit):
                    continue
                if plain_unit(units.get(name, "")) not in ("", "j2000", plain_unit(unit)):
                    raise self.fault(first, f"{name} is in {unit!r} here, and in {units[name][:40]!r} in its heading")
                units[name] = unit
            rows = [row for row in rows if row.cells != first.cells]
        for row in rows:
            if any(row.cells[len(header.cells) :]):
                raise self.fault(row, f"{len(row.cells)} cells under a header of {len(header.cells)}")
        return Table(self.path, rows, self.columns, units)

    def scale(self, column: str, scales: Mapping[str, float]) -> float:
        """What a column's unit is worth. `scales` goes by `plain_unit`, and has "" for a column that names none."""
        unit = self.units.get(column, "")
        if plain_unit(unit) not in scales:
            raise SifterError(f"{self.name}: {column} cannot be read in {unit[:40]!r}: check its heading and its unit")
        return scales[plain_unit(unit)]

    def text(self, row: Row, column: str | int) -> str:
        """A cell by its column's name or place; empty if there is none."""
        place = column if isinstance(column, int) else self.columns.get(column, len(row.cells))
        return row.cells[place] if place < len(row.cells) else ""

    def number(self, row: Row, column: str | int, cell: str | None = None) -> float:
        """A finite number, or NaN for a blank. A decimal comma is read as one where it can be nothing else.

        `cell` is the part of the cell's text that holds the number, if that is not all of it.
        """
        cell = self.text(row, column) if cell is None else cell
        if is_blank(cell):
            return math.nan
        name = f"column {column + 1}" if isinstance(column, int) else column
        if _THOUSANDS.fullmatch(cell) and not self._has_decimal_commas:
            meanings = f"{cell.replace(',', '')} or {cell.replace(',', '.')}"
            raise self.fault(row, f"{name} is {cell!r}, which may mean {meanings}: write one of those")
        value = to_number(cell) if is_number(cell) else math.nan
        if not math.isfinite(value):
            raise self.fault(row, f"{name} is {cell[:40]!r}, which is not a number")
        return value

    @cached_property
    def _has_decimal_commas(self) -> bool:
        cells = (cell for row in self.rows for cell in row.cells if "," in cell)
        return any(is_number(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells)


def _read_headings(cells: list[str], meanings: Mapping[str, str]) -> tuple[list[str | None], dict[str, str]]:
    """The column that each heading names, if any, and the units that headings give in brackets."""
    found = [meanings.get(plain_name(cell)) for cell in cells]
    units = {}
    for place, cell in enumerate(cells):
        heading, unit = split_unit(cell)
        name = meanings.get(plain_name(heading))
        # Beside a plain `DM`, one such as `DM (NE2001)` is another quantity.
        if name and not found[place] and (name not in found or name in units):
            found[place], units[name] = name, unit
    return found, units


def read_table(path: Path, max_bytes: int = MAX_BYTES) -> Table:
    return parse_table(path, read_text(path, max_bytes), max_bytes)


def parse_table(path: Path, text: str, max_bytes: int = MAX_BYTES) -> Table:
    """Every row that holds something, titles and header included.

    Of the comments above the first row, the last is kept without its `#` if it is as wide as that row and holds no
    number, since it is then the header. So is a comment of units under a row that holds no number.
    """
    if "\0" in text:
        raise SifterError(f'{printable(str(path))} is not UTF-8 text: save it as UTF-8 ("CSV UTF-8" in a spreadsheet)')
    lines = text.split("\n")
    separator = _find_separator(lines)
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    _check_count(path, sum(line.count(separator) + 1 for line in lines), max_bytes // _BYTES_A_CELL, "cells")
    rows: list[Row] = []
    heading: list[str] = []
    for row in _split(path, lines, separator):
        if len(row.cells) > _MAX_COLUMNS:
            raise fault(path, row.line, f"over the limit of {_MAX_COLUMNS:,} columns")
        if not row.cells[0].startswith("#"):
            if not rows and len(heading) == len(row.cells) and not any(map(is_number, heading)):
                rows.append(Row(row.line - 1, heading))
            rows.append(row)
            continue
        cells = [row.cells[0].lstrip("# "), *row.cells[1:]]
        cells = cells[1:] if separator == " " and not cells[0] else cells
        if not rows:
            heading = cells
        elif _are_units(cells) and not any(map(is_number, rows[-1].cells)):
            rows.append(Row(row.line, cells))
    return Table(path, rows)


def _find_separator(lines: list[str]) -> str:
    from clevercsv import Detector  # This takes a tenth of a second to load, and most runs read no table.

    rows = (line.strip(" ") for line in lines if line.strip() and not line.lstrip().startswith("#"))
    sample = re.sub(" +", " ", "\n".join(islice(rows, _SAMPLED_LINES)))[:_SAMPLED_CHARACTERS]
    dialect = Detector().detect(sample, delimiters=_SEPARATORS, method="consistency")
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _split(path: Path, lines: list[str], separator: str) -> Iterator[Row]:
    unquoted_comments = (line.replace('"', "") if line.lstrip().startswith("#") else line for line in lines)
    reader = csv.reader(
        (f"{line}\n" for line in unquoted_comments), delimiter=separator, skipinitialspace=True, strict=True
    )
    start = 1
    try:
        for cells in reader:
            row = Row(start, [cell.strip() for cell in cells])
            if any(row.cells):
                yield row
            start = reader.line_num + 1
    except csv.Error as error:
        raise fault(path, start, f"a quotation mark is out of place, or a cell is too long ({error})") from None
