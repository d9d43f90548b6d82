"""Read and write PRESTO's lists of interference: `.birds` and `.zaplist`."""

import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.formats.delimited import Row, Table, fault, is_number, read_text

MAX_BIRDIES = 100_000  # Each harmonic counts as one.
_MAX_BYTES = 8 << 20
_HIGHEST_HZ = 1e12
_HARMLESS_HZ = 1e6  # This is the Nyquist frequency of samples of half a microsecond, so no search reaches it.
_LINE_COLUMNS = ["frequency", "width", "harmonics", "grow", "barycentric"]
_HEADINGS = {
    "frequency": r"freq\w*|f0?",
    "width": r"(band)?widths?",
    "harmonics": r"(n|num)?harm\w*",
    "grow": "grow",
    "barycentric": r"bary\w*",
    "period": "periods?|p0",
}
_FILLER = re.compile(r"[km]?hz|m?s|fourier|bins?|in|of|no|n|num|number|cent(re|er|ral)|birdie|zap|topo\w*")
_TWO_NUMBERS = re.compile(r"\D*+[\d.]++\D++[\d.]++")
# A note begins with a word, as in "mains hum", "2nd harmonic" or "60 Hz mains".
_NOTE = re.compile(r"(?<=[\s,;|])([^\W\d]|[(\[%!]|\d++(st|nd|rd|th)\b|[\d.]++ ?hz\b)", re.IGNORECASE)
_WIDEST_SHARE = 0.1  # A whole number that is over this share of its frequency may count harmonics, and be no width.


class Birdie(NamedTuple):
    frequency_hz: float
    width: float  # From edge to edge, in Hz or in Fourier bins.
    in_bins: bool
    barycentric: bool
    harmonic: int
    line: int


class _Layout(NamedTuple):
    """What the lines above the first birdie say of the columns."""

    columns: list[str]  # Empty if there is no heading.
    in_bins: bool


def read_birdies(path: Path) -> list[Birdie]:
    """A line is `[B] frequency width [harmonics [grow [barycentric]]] [note]`.

    Widths are in Hz, unless a heading says `Width (Bins)`. Under a heading of `Freq #harm` a line is a frequency and a
    count of harmonics, as `zapbirds -in` takes. A `P name harmonics` line names a pulsar, which is a catalogue's
    business, and is passed over.
    """
    text = read_text(path, _MAX_BYTES)
    if not text.strip():
        raise SifterError(f"{path} is empty")
    lines = text.split("\n")
    rows = [Row(number, _split(line.partition("#")[0])) for number, line in enumerate(lines, 1)]
    rows = [row for row in rows if row.cells]
    start = next((index for index, row in enumerate(rows) if any(map(is_number, row.cells[:2]))), len(rows) - 1)
    layout = _read_layout(path, lines[: rows[start].line - 1] if rows else [])
    table = Table(path, [row for row in rows[start:] if row.cells[0].upper() != "P"])
    _check_gaps(table, lines)
    birdies: list[Birdie] = []
    for row in table.rows:
        birdies += _read_line(table, row, layout, MAX_BIRDIES - len(birdies))
    if not (layout.columns or layout.in_bins):
        _check_widths(table)
    first_of_each = {birdie[:4]: birdie for birdie in reversed(birdies)}
    return [birdie for birdie in birdies if first_of_each[birdie[:4]] is birdie]


def _read_layout(path: Path, lines: list[str]) -> _Layout:
    """A heading is a line, be it a comment or not, whose first two words each name a column."""
    columns: list[str] = []
    in_bins = False
    for number, line in enumerate(lines, 1):
        words = re.findall(r"[a-z]+0?", line[:200].lower())
        meanings = (_column_named(word) for word in words if not _FILLER.fullmatch(word))
        named = list(dict.fromkeys(takewhile(bool, meanings)))
        is_heading = len(named) >= 2
        is_units = bool(words) and all(map(_FILLER.fullmatch, words)) and not re.search(r"\d", line)
        in_bins |= bool(re.search(r"width\W{1,4}(in\s)?(fourier\s)?bins", line, re.IGNORECASE))
        in_bins |= is_units and "bins" in words
        has_other_order = is_heading and named not in (_LINE_COLUMNS[: len(named)], ["frequency", "harmonics"])
        has_other_units = (is_heading or is_units) and not {"khz", "mhz", "ms"}.isdisjoint(words[:4])
        if has_other_order or has_other_units:
            wanted = "the first column must be the frequency in Hz, and the second its width"
            raise fault(path, number, f"{wanted}, but the heading is {line.strip()[:60]!r}")
        if is_heading:
            columns = named
    return _Layout(columns, in_bins)


def _column_named(word: str) -> str:
    return next((column for column, pattern in _HEADINGS.items() if re.fullmatch(pattern, word)), "")


def _read_line(table: Table, row: Row, layout: _Layout, room: int) -> list[Birdie]:
    """A birdie for each harmonic. There is room for so many before the limit."""
    marked = row.cells[0].upper() == "B"
    row = Row(row.line, row.cells[marked:])
    values = [table.number(row, place) for place in range(len(row.cells))]
    if layout.columns == ["frequency", "harmonics"]:
        if len(values) != 2:
            raise table.fault(row, "expected a frequency and a count of harmonics, as the heading says")
        values.insert(1, 0.0)
    if not 2 <= len(values) <= len(_LINE_COLUMNS):
        raise table.fault(row, "expected a frequency and a width, then perhaps harmonics, grow and barycentric")
    frequency_hz, width, harmonics, grow, barycentric = values + [1, 0, 0][len(values) - 2 :]
    if not (frequency_hz > 0 and width >= 0):
        raise table.fault(row, f"frequency {frequency_hz:g} and width {width:g}: both must be positive")
    if max(frequency_hz, width) > _HIGHEST_HZ:
        raise table.fault(row, f"frequency {frequency_hz:g} or width {width:g} is beyond {_HIGHEST_HZ:g} Hz")
    if not (harmonics >= 1 and harmonics % 1 == 0 and {grow, barycentric} <= {0, 1}):
        raise table.fault(row, "harmonics must be a whole number from 1, and grow and barycentric 0 or 1")
    if harmonics > room:
        raise table.fault(row, f"over the limit of {MAX_BIRDIES:,} birdies, harmonics included")
    return [
        Birdie(n * frequency_hz, width * (n if grow else 1), layout.in_bins, marked or bool(barycentric), n, row.line)
        for n in range(1, int(harmonics) + 1)
    ]


def _check_gaps(table: Table, lines: list[str]) -> None:
    """An empty cell must not move later numbers into its column. Columns that are empty at the left do no harm."""
    cells = [re.split(r"[,;|]", lines[row.line - 1].partition("#")[0]) for row in table.rows]
    margins = [next(place for place, cell in enumerate([*row, "end"]) if cell.strip()) for row in cells]
    margin = min(margins, default=0)
    for row, given in zip(table.rows, cells, strict=True):
        if len(given) > 1 and not all(cell.strip() for cell in given[margin : margin + len(row.cells)]):
            raise table.fault(row, "a cell is empty, and there are numbers after it")


def _check_widths(table: Table) -> None:
    """Without a heading, the list that `zapbirds -in` takes looks like a zaplist of whole and very wide widths."""
    if all(len(row.cells) == 2 and row.cells[1].isdecimal() for row in table.rows):
        for row in table.rows:
            if table.number(row, 1) > max(1, _WIDEST_SHARE * table.number(row, 0)):
                advice = "put `#Freq Width` or `#Freq #harm` above the list"
                raise table.fault(row, f"{row.cells[1][:40]} may be a width or a count of harmonics: {advice}")


def _split(line: str) -> list[str]:
    """The cells before any note. A comma is a decimal mark if something else separates the cells."""
    line = re.sub(r"^[Bb](?=\d)", "B ", line.strip().replace('"', ""))
    numbers = _TWO_NUMBERS.match(line)
    note = numbers and _NOTE.search(line, numbers.end())
    if note:
        line = line[: note.start()].rstrip(" \t,;|-")
    cells = [cell.strip(",") for cell in re.split(r"[\s;|]+", line)]
    if sum(bool(re.search(r"\d", cell)) for cell in cells) < 2 or any(cell.count(",") > 1 for cell in cells):
        cells = re.split(r"[\s;|,]+", line)
    return [cell for cell in cells if cell][:6]  # One too many is enough to refuse the line.


def format_zaplist(birdies: Iterable[tuple[float, float, int]]) -> str:
    """A list for PRESTO, from each birdie's topocentric frequency, its width in Hz and its count of harmonics.

    `zapbirds -zap` reads only a frequency and a width, so each harmonic has a line. A signal that wanders does so n
    times as far in its nth harmonic.
    """
    zapped = sorted(
        (n * frequency_hz, n * width_hz)
        for frequency_hz, width_hz, harmonics in birdies
        for n in range(1, harmonics + 1)
    )
    lines = ["# Frequencies that recur across the sky at unrelated DMs, and their harmonics. Topocentric."]
    if not zapped:
        lines.append("# None was found. PRESTO cannot read an empty list, so this one zaps beyond any spectrum.")
        zapped = [(_HARMLESS_HZ, 1.0)]
    if len(zapped) == 1:
        lines.append("# The line is given twice, since accelsearch needs two.")
        zapped *= 2
    lines.append(f"#{'Freq (Hz)':>21}{'Width (Hz)':>22}")
    lines += (f"{frequency_hz:22.9f}{width_hz:22.9f}" for frequency_hz, width_hz in zapped)
    return "".join(f"{line}\n" for line in lines)
