"""Read a table of text as people and spreadsheets save it.

Any usual separator and line end will do. Empty rows, `#` comments, titles above the header and spaces around cells
are passed over. What cannot be read in just one way is refused, with its line number.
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

MAX_BYTES = 64 << 20
MAX_LINE = 1 << 16  # Characters.
# A line or a cell takes far more memory than its bytes, so a file may have one for each so many bytes of its limit.
_BYTES_A_LINE, _BYTES_A_CELL = 64, 8
_MAX_COLUMNS = 1 << 14  # A spreadsheet has no more.
_LONGEST_UNIT = 40
_SEPARATORS = ["\t", ";", "|", ",", " "]
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 200, 8000  # The header and the separator are found from the start of a file.
_BLANKS = {"", "*", "-", "--", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown"}
_NUMBER = re.compile(r"[+-]?(\d++([.,]\d*+)?|[.,]\d++)([eE][+-]?\d++)?", re.ASCII)
_UNIT = re.compile(r"[\[(].*[\])]|m?s|sec|hz|deg\w*|[hd]+:?m+:?s+|j2000|mjd|.*pc.*cm.*|.*cm.*pc|[-:]*", re.IGNORECASE)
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


def plain_name(heading: str) -> str:
    """A heading without case, spaces or punctuation: `Period (ms)` is `periodms`."""
    return re.sub(r"[\W_]", "", heading.lower())


@dataclass(frozen=True)
class Table:
    path: Path
    rows: list[Row]
    columns: dict[str, int] = field(default_factory=dict)  # Filled by `under_header`.

    def fault(self, row: Row, problem: str) -> SifterError:
        return fault(self.path, row.line, problem)

    def under_header(self, names: Mapping[str, Sequence[str]], required: Sequence[Sequence[str]]) -> "Table":
        """The rows below the header and any row of units, with its columns found.

        `names` gives each column's other spellings, as `plain_name`s. The header is the first row that has one
        column from each group in `required`.
        """
        meanings = {spelling: name for name, others in names.items() for spelling in (plain_name(name), *others)}
        fewest = list(required)
        for index, header in enumerate(self.rows[:_SAMPLED_LINES]):
            found = [meanings.get(plain_name(cell)) for cell in header.cells]
            missing = [group for group in required if not set(group) & set(found)]
            if missing:
                fewest = min(fewest, missing, key=len)
                continue
            columns = {name: place for place, name in enumerate(found) if name}
            twice = [name for name in columns if found.count(name) > 1]
            if twice:
                raise self.fault(header, f"two columns give {twice[0]}: remove or rename one")
            rows = [row for row in self.rows[index + 1 :] if row.cells != header.cells]
            if rows and all(len(cell) <= _LONGEST_UNIT and _UNIT.fullmatch(cell) for cell in rows[0].cells):
                del rows[0]
            for row in rows:
                if any(row.cells[len(header.cells) :]):
                    raise self.fault(row, f"{len(row.cells)} cells under a header of {len(header.cells)}")
            return Table(self.path, rows, columns)
        wanted = "; ".join(" or ".join(group) for group in fewest)
        raise SifterError(f"{printable(str(self.path))} needs a header row that names these columns: {wanted}")

    def text(self, row: Row, column: str | int) -> str:
        """A cell by its column's name or place; empty if there is none."""
        place = column if isinstance(column, int) else self.columns.get(column, len(row.cells))
        return row.cells[place] if place < len(row.cells) else ""

    def number(self, row: Row, column: str | int) -> float:
        """A finite number, or NaN for a blank. A decimal comma is read as one where it can be nothing else."""
        cell = self.text(row, column)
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


def read_table(path: Path, max_bytes: int = MAX_BYTES) -> Table:
    return parse_table(path, read_text(path, max_bytes), max_bytes)


def parse_table(path: Path, text: str, max_bytes: int = MAX_BYTES) -> Table:
    """Every row that holds something, titles and header included.

    Of the comments above the first row, the last is kept without its `#` if it is as wide as that row and holds no
    number, since it is then the header.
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
        elif not rows:
            heading = [row.cells[0].lstrip("# "), *row.cells[1:]]
            heading = heading[1:] if separator == " " and not heading[0] else heading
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
