"""As much of FITS as PSRFITS needs: header keywords and binary tables, read and written.

astropy and fitsio each take several times as long to open a small archive as all the rest of its sifting
(docs/formats.md). The pulsar programs also write headers that are not quite valid, so nothing is checked but what is
used. The folds of one search share most of their cards, so whatever is parsed from a card is cached.
"""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sifter.base.arrays import Floats, Records
from sifter.base.errors import BadCandidate

MAGIC = b"SIMPLE  ="
MAX_CARDS, MAX_EXTENSIONS = 3600, 64  # Real files have up to 150 cards in a header, and up to ten extensions.

_BLOCK_BYTES, _CARD_BYTES, _KEYWORD_BYTES = 2880, 80, 8
MAX_HEADER_BYTES = MAX_CARDS * _CARD_BYTES
_USUAL_CARDS = 144
_END = b"END     "
_VALUE = re.compile(r"= *(?:'((?:[^']|'')*)'|([^/]*))")
_FORM = re.compile(r"(\d{0,12})([LXBIJKAEDCMPQ])")
_NUMBER_TYPES = {"B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
_BITS = {"X": 1, "L": 8, "A": 8, "B": 8, "I": 16, "J": 32, "E": 32, "K": 64, "D": 64, "C": 64, "P": 64}
_BITS |= {"M": 128, "Q": 128}
_BITS_A_PIXEL = {str(bits): abs(bits) for bits in (8, 16, 32, 64, -32, -64)}

Keywords = Mapping[str, str | int | float | bool]
_Columns = dict[str, tuple[int, int, np.dtype[Any] | None]]  # Each has its offset in a row, its count and its type.


class Header:
    """The cards that begin at byte `start` of a file."""

    def __init__(self, file: memoryview, start: int = 0) -> None:
        self._file, self._start = file, start
        self._keywords = _keywords(file, start)
        self._places = _card_places(self._keywords)
        self.end = start + _whole_blocks((len(self._keywords) // _KEYWORD_BYTES + 1) * _CARD_BYTES)

    def text(self, keyword: str) -> str:
        """A value without its quotes. It is empty if the keyword is missing."""
        place = self._places.get(keyword)
        if place is None:
            return ""
        place += self._start
        return _value(self._file[place : place + _CARD_BYTES].tobytes())

    def number(self, keyword: str) -> float:
        """A finite number, or NaN for anything else, such as the `'*'` that PSRFITS has for "not set"."""
        return _number(self.text(keyword))

    def count(self, keyword: str, default: int | None = None) -> int:
        text = self.text(keyword)
        value = _number(text)
        if 0 <= value < 1e15 and value.is_integer():
            return int(value)
        if default is None or text not in ("", "*"):
            raise BadCandidate(f"the header's {keyword} is {repr(text) if text else 'missing'}, and must be a count")
        return default

    def data_bytes(self) -> int:
        """The size of the data that follow, without their padding."""
        axes = min(self.count("NAXIS"), 999)
        if not axes:
            return 0
        values = math.prod([self.count(f"NAXIS{axis}") for axis in range(1, axes + 1)]) + self.count("PCOUNT", 0)
        return min(values, 1 << 62) * _BITS_A_PIXEL.get(self.text("BITPIX"), 8) // 8


class Table(Header):
    """A binary table. Its columns are views of the file."""

    _layout: tuple[int, int, _Columns] | None = None

    @property
    def rows(self) -> int:
        return self.count("NAXIS2")

    def column(self, name: str) -> NDArray[Any] | None:
        """(rows, values in a cell) big-endian numbers or single bytes of text; None if there is no such column."""
        if self._layout is None:
            self._layout = self._find_layout()
        rows, row_bytes, columns = self._layout
        if name not in columns:
            return None
        offset, count, kind = columns[name]
        if kind is None:
            raise BadCandidate(f"the {self.text('EXTNAME')} table's {name} holds neither plain numbers nor text")
        return np.ndarray((rows, count), kind, self._file, self.end + offset, (row_bytes, kind.itemsize))

    def numbers(self, name: str) -> Floats | None:
        """(rows, values in a cell) in double precision; None if there is no such column of numbers."""
        column = self.column(name)
        if column is None or column.dtype.kind == "S" or not column.size:
            return None
        with np.errstate(invalid="ignore"):  # NumPy warns of some kinds of NaN.
            return column.astype(np.float64)

    def _find_layout(self) -> tuple[int, int, _Columns]:
        numbers = _column_cards(self._keywords)
        cards = np.ndarray(len(self._keywords) // _KEYWORD_BYTES, f"V{_CARD_BYTES}", self._file, self._start)
        row_bytes, columns = _columns(cards.take(numbers).tobytes())
        rows = self.rows
        if row_bytes != self.count("NAXIS1") or self.count("NAXIS") != 2 or not rows:
            raise BadCandidate(
                f"the header's {self.text('EXTNAME')} table has {rows:,} rows of {self.count('NAXIS1'):,} bytes, "
                f"but its columns take {row_bytes:,}"
            )
        return rows, row_bytes, columns


def read_tables(file: memoryview, primary: Header) -> dict[str, Table]:
    """The first binary table of each name. Raises if the file is shorter than its headers say."""
    tables: dict[str, Table] = {}
    header = primary
    for _ in range(MAX_EXTENSIONS + 1):
        end = header.end + _whole_blocks(header.data_bytes())
        if end > len(file):
            raise BadCandidate(f"cut off: the headers claim {end:,} bytes or more, but the file has {len(file):,}")
        if file[end : end + _KEYWORD_BYTES].tobytes() != b"XTENSION":
            return tables
        header = Table(file, end)
        if header.text("XTENSION") == "BINTABLE":
            tables.setdefault(header.text("EXTNAME"), header)
    raise BadCandidate(f"the FITS file has more than the limit of {MAX_EXTENSIONS} extensions")


def _whole_blocks(size: int) -> int:
    return size + -size % _BLOCK_BYTES


def _keywords(file: memoryview, start: int) -> bytes:
    """The first eight bytes of each card before END, joined."""
    available = (len(file) - start) // _CARD_BYTES
    for most in (_USUAL_CARDS, MAX_CARDS):
        keywords = np.ndarray(min(most, available), np.uint64, file, start, (_CARD_BYTES,)).tobytes()
        end = keywords.find(_END)
        while end > 0 and end % _KEYWORD_BYTES:
            end = keywords.find(_END, end + 1)
        if end >= 0:
            return keywords[:end]
    if available < MAX_CARDS:
        raise BadCandidate("cut off: a FITS header has no END")
    raise BadCandidate(f"a FITS header has no END within the limit of {MAX_CARDS:,} cards")


@lru_cache(maxsize=64)
def _card_places(keywords: bytes) -> dict[str, int]:
    """The offset in its header of each keyword's first card."""
    names = np.frombuffer(keywords, f"S{_KEYWORD_BYTES}").tolist()
    return {name.decode("latin-1").rstrip(): n * _CARD_BYTES for n, name in reversed(list(enumerate(names)))}


@lru_cache(maxsize=1024)
def _value(card: bytes) -> str:
    match = _VALUE.match(card[_KEYWORD_BYTES:].decode("utf-8", "replace"))
    return (match[2] if match[1] is None else match[1].replace("''", "'")).strip() if match else ""


@lru_cache(maxsize=1024)
def _number(text: str) -> float:
    try:
        value = float(text.replace("D", "E"))  # Fortran writes 1D3.
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


@lru_cache(maxsize=64)
def _column_cards(keywords: bytes) -> NDArray[np.intp]:
    """The numbers of the cards that describe a table's columns."""
    places = _card_places(keywords)
    return np.array([at // _CARD_BYTES for name, at in places.items() if name.startswith(("TTYPE", "TFORM"))], np.intp)


@lru_cache(maxsize=64)
def _columns(cards: bytes) -> tuple[int, _Columns]:
    """A row's size in bytes, and its columns."""
    split = [cards[at : at + _CARD_BYTES] for at in range(0, len(cards), _CARD_BYTES)]
    values = {card[:_KEYWORD_BYTES].decode("latin-1").rstrip(): _value(card).upper() for card in split}
    columns: _Columns = {}
    offset = 0
    for number in range(1, 1 + sum(name.startswith("TFORM") for name in values)):
        text = values.get(f"TFORM{number}", "")
        form = _FORM.match(text)
        if not form:
            raise BadCandidate(f"the header's TFORM{number} is {text!r}, which is no type of column")
        count, kind = int(form[1] or 1), "S1" if form[2] == "A" else _NUMBER_TYPES.get(form[2])
        columns.setdefault(values.get(f"TTYPE{number}", ""), (offset, count, np.dtype(kind) if kind else None))
        offset += (count * _BITS[form[2]] + 7) // 8
    return offset, columns


def serialise(primary: Keywords, tables: Mapping[str, tuple[Keywords, Records]]) -> bytes:
    """A file with no image. Each table has its own keywords, and rows whose fields are big-endian numbers or text."""
    parts = [_header_bytes({"SIMPLE": True, "BITPIX": 8, "NAXIS": 0, "EXTEND": True, **primary})]
    for name, (keywords, rows) in tables.items():
        shape = {"BITPIX": 8, "NAXIS": 2, "NAXIS1": rows.itemsize, "NAXIS2": len(rows), "PCOUNT": 0, "GCOUNT": 1}
        columns = {"TFIELDS": len(rows.dtype.names or ()), **dict(_describe_columns(rows.dtype))}
        parts.append(_header_bytes({"XTENSION": "BINTABLE", **shape, **columns, "EXTNAME": name, **keywords}))
        parts.append(rows.tobytes().ljust(_whole_blocks(rows.nbytes), b"\0"))
    return b"".join(parts)


def _describe_columns(row: np.dtype[np.void]) -> Iterator[tuple[str, Any]]:
    letters = {np.dtype(kind): letter for letter, kind in _NUMBER_TYPES.items()}
    for number, name in enumerate(row.names or (), 1):
        field = row[name]
        yield f"TTYPE{number}", name
        is_text = field.kind == "S"
        yield f"TFORM{number}", f"{field.itemsize}A" if is_text else f"{math.prod(field.shape)}{letters[field.base]}"
        if len(field.shape) > 1:
            yield f"TDIM{number}", f"({','.join(map(str, reversed(field.shape)))})"


def _header_bytes(keywords: Keywords) -> bytes:
    cards = []
    for keyword, value in keywords.items():
        if isinstance(value, str):
            text = "'" + value.replace("'", "''").ljust(8) + "'"
        else:
            text = ("FT"[value] if isinstance(value, bool) else str(value).upper()).rjust(20)
        cards.append(f"{keyword:<8}= {text}".encode("ascii", "replace")[:_CARD_BYTES].ljust(_CARD_BYTES))
    header = b"".join(cards) + _END.ljust(_CARD_BYTES)
    return header.ljust(_whole_blocks(len(header)))
