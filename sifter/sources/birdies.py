"""Read and write PRESTO's lists of interference: `.birds` and `.zaplist`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.formats.delimited import Row, Table, is_number, read_text

MAX_BIRDIES = 100_000  # Each harmonic counts as one.
_MAX_BYTES = 8 << 20
_HIGHEST_HZ = 1e12
_HARMLESS_HZ = 1e6  # This is the Nyquist frequency of samples of half a microsecond, so no search reaches it.
_OTHER_COLUMNS = re.compile(r"width.*freq|period.*width", re.IGNORECASE)


class Birdie(NamedTuple):
    frequency_hz: float
    width: float  # From edge to edge, in Hz or in Fourier bins.
    in_bins: bool
    barycentric: bool
    harmonic: int
    line: int


def read_birdies(path: Path) -> list[Birdie]:
    """A line is `[B] frequency width [harmonics [grow [barycentric]]]`.

    Widths are in Hz, unless a heading says `Width (Bins)`. A `P name harmonics` line names a pulsar, which is a
    catalogue's business, and is passed over.
    """
    text = read_text(path, _MAX_BYTES)
    if not text.strip():
        raise SifterError(f"{path} is empty")
    in_bins = bool(re.search(r"width\W{1,4}(in\s)?(fourier\s)?bins", text, re.IGNORECASE))
    lines = (line.partition("#")[0].strip() for line in text.split("\n"))
    rows = (Row(number, _split(line)) for number, line in enumerate(lines, 1))
    table = Table(path, [row for row in rows if row.cells])
    birdies: list[Birdie] = []
    for row in table.rows:
        is_heading = not birdies and row is not table.rows[-1] and not any(map(is_number, row.cells[:2]))
        if is_heading and _OTHER_COLUMNS.match(" ".join(row.cells)):
            raise table.fault(row, "the first column must be the frequency in Hz, and the second its width")
        if is_heading or row.cells[0].upper() == "P":
            continue
        marked = row.cells[0].upper() == "B"
        row = Row(row.line, row.cells[marked:])
        if not 2 <= len(row.cells) <= 5:
            raise table.fault(row, "expected a frequency and a width, then perhaps harmonics, grow and barycentric")
        values = [table.number(row, place) for place in range(len(row.cells))]
        frequency_hz, width, harmonics, grow, barycentric = values + [1, 0, 0][len(values) - 2 :]
        if not (frequency_hz > 0 and width >= 0):
            raise table.fault(row, f"frequency {frequency_hz:g} and width {width:g}: both must be positive")
        if max(frequency_hz, width) > _HIGHEST_HZ:
            raise table.fault(row, f"frequency {frequency_hz:g} or width {width:g} is beyond {_HIGHEST_HZ:g} Hz")
        if not (harmonics >= 1 and harmonics % 1 == 0 and {grow, barycentric} <= {0, 1}):
            raise table.fault(row, "harmonics must be a whole number from 1, and grow and barycentric 0 or 1")
        if len(birdies) + harmonics > MAX_BIRDIES:
            raise table.fault(row, f"over the limit of {MAX_BIRDIES:,} birdies, harmonics included")
        birdies += [
            Birdie(n * frequency_hz, width * (n if grow else 1), in_bins, marked or bool(barycentric), n, row.line)
            for n in range(1, int(harmonics) + 1)
        ]
    return sorted({birdie[:4]: birdie for birdie in reversed(birdies)}.values(), key=lambda b: (b.line, b.harmonic))


def _split(line: str) -> list[str]:
    """A comma is a decimal mark if something else separates the cells."""
    line = re.sub(r"^[Bb](?=\d)", "B ", line.replace('"', ""))
    cells = [cell.strip(",") for cell in re.split(r"[\s;|]+", line)]
    if sum(bool(re.search(r"\d", cell)) for cell in cells) < 2 or any(cell.count(",") > 1 for cell in cells):
        cells = re.split(r"[\s;|,]+", line)
    return [cell for cell in cells if cell][:6]  # One too many is enough to refuse the line.


def format_zaplist(birdies: Iterable[Sequence[float]]) -> str:
    """A list for PRESTO, from each birdie's topocentric frequency, its width in Hz and its count of harmonics.

    `zapbirds -zap` reads only a frequency and a width, so each harmonic has a line. A signal that wanders does so n
    times as far in its nth harmonic.
    """
    zapped = sorted(
        (n * frequency_hz, n * width_hz)
        for frequency_hz, width_hz, *harmonics in birdies
        for n in range(1, int(max(harmonics, default=1)) + 1)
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
