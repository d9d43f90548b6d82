"""The bytes of PRESTO's `.pfd`, read and written. docs/formats.md lists the layouts."""

import math
import re
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats
from sifter.base.errors import BadCandidate
from sifter.formats.fold import MAX_BINS, MAX_ROWS
from sifter.formats.positions import parse_sexagesimal

MAX_BYTES = 256 << 20  # Real files are 0.1 to 10 MB.
HEADER_BYTES = 1 << 15  # Enough to hold the counts and the four strings of any file that we accept.
STATS_PER_PROFILE = 7
SAMPLES, PROFILE_MEAN, PROFILE_VARIANCE = 0, 4, 5  # Columns of `Pfd.stats`.

_COUNTS = "12i"
_POSITION = "16s16s"
_NUMBERS = "9d" + "f4x3d" * 3 + "7d"
_COUNTS_BYTES, _POSITION_BYTES, _NUMBERS_BYTES = (struct.calcsize(f"<{f}") for f in (_COUNTS, _POSITION, _NUMBERS))
_MAX_STRING_BYTES = 4096
_POSITION_TEXT = re.compile(rb"Unknown\0|\s*\d+:\d\d")

Triple = tuple[float, float, float]


class Pfd(NamedTuple):
    """The fields of a `.pfd` that we use. The cube is as folded: at DM 0 and at `fold_frequency`."""

    observation: str
    name: str
    telescope: str
    ra_deg: float  # NaN if unknown.
    dec_deg: float
    sample_s: float
    mjd_topo: float  # Not positive if unknown.
    mjd_bary: float
    v_over_c: float
    lowest_channel_mhz: float
    channel_width_mhz: float
    channels: int
    dm: float
    period_topo: Triple  # Best period (s) and two derivatives; zeros if unknown.
    period_bary: Triple
    fold_frequency: Triple  # Frequency (Hz) and two derivatives.
    barycentric: bool  # Whether the fold was made in barycentric time.
    cube: Floats  # (sub-integrations, sub-bands, bins)
    stats: Floats  # (sub-integrations, sub-bands, 7)
    span: tuple[float, float] = (0.0, 1.0)  # prepfold's -start and -end, as shares of the data.
    orbit: tuple[float, ...] = (0.0,) * 5  # Period (s), eccentricity, x (lt-s), omega (deg) and MJD of periastron.


class Layout(NamedTuple):
    """Where things are in one file."""

    order: str
    shape: tuple[int, int, int]
    channels: int
    strings: list[str]
    strings_end: int
    size: int  # The file's size, if it has the position fields.


def find_layout(head: memoryview, size: int) -> Layout:
    """The layout of a file of `size` bytes that begins with `head`.

    The format has no magic number, so we take the byte order under which the counts explain the file's size.
    """
    claimed = None
    for order in "<>":
        layout = _layout_in(order, head)
        if layout:
            if size == layout.size:
                return layout
            # Files from before 2003 have no position; a newer one that has lost its last 32 bytes still does.
            if size == layout.size - _POSITION_BYTES and not _POSITION_TEXT.match(head, layout.strings_end):
                return layout
            claimed = claimed or layout
    if claimed:
        subints, subbands, bins = claimed.shape
        fault = "cut off" if size < claimed.size else "too long"
        raise BadCandidate(
            f"{fault}: the header claims {claimed.size:,} bytes "
            f"({subints} parts x {subbands} sub-bands x {bins} bins) "
            f"but the file has {size:,}"
        )
    raise BadCandidate(_describe_stranger(bytes(head[:512]), size))


def _layout_in(order: str, head: memoryview) -> Layout | None:
    try:
        dms, periods, derivatives, subbands, subints, bins, channels, *_ = struct.unpack_from(order + _COUNTS, head)
        if min(dms, periods, derivatives) < 0 or min(subbands, subints, bins) < 1:
            return None
        strings, offset = [], _COUNTS_BYTES
        for _ in range(4):
            (length,) = struct.unpack_from(order + "i", head, offset)
            if not 0 <= length <= _MAX_STRING_BYTES:
                return None
            offset += 4 + length
            strings.append(str(head[offset - length : offset], "utf-8", "replace"))
    except struct.error:
        return None
    doubles = dms + periods + derivatives + subints * subbands * (bins + STATS_PER_PROFILE)
    size = offset + _POSITION_BYTES + _NUMBERS_BYTES + 8 * doubles
    return Layout(order, (subints, subbands, bins), channels, strings, offset, size)


def _describe_stranger(head: bytes, size: int) -> str:
    if head.startswith(b"SIMPLE  ="):
        return "a FITS file (such as a PSRFITS archive), not a PRESTO fold"
    if b"Coherent" in head and b"Sigma" in head:
        return "an accelsearch ACCEL list, not a fold: fold its candidates with prepfold first"
    if head.startswith(b"\x1f\x8b"):
        return "gzip-compressed, not a PRESTO fold: unpack it first"
    if head.isascii() and b"\0" not in head:
        return "text, not a PRESTO fold"
    if size < _COUNTS_BYTES + _NUMBERS_BYTES:
        return f"cut off: {size} bytes is shorter than a .pfd header"
    return "not a PRESTO fold: the header makes no sense in either byte order"


def parse(data: memoryview) -> Pfd:
    """Read a whole file's bytes. The arrays are views of `data` unless its byte order is foreign."""
    order, (subints, subbands, bins), channels, strings, offset, size = find_layout(data, len(data))
    if not 2 <= bins <= MAX_BINS or max(subints, subbands) > MAX_ROWS:
        raise BadCandidate(
            f"{subints} parts x {subbands} sub-bands x {bins} bins is outside the limits "
            f"(2 to {MAX_BINS:,} bins, at most {MAX_ROWS:,} parts or sub-bands)"
        )
    ra_deg = dec_deg = math.nan
    if size == len(data):
        ra, dec = struct.unpack_from(_POSITION, data, offset)
        ra_deg, dec_deg = 15 * _parse_sexagesimal(ra), _parse_sexagesimal(dec)
        offset += _POSITION_BYTES
    numbers = struct.unpack_from(order + _NUMBERS, data, offset)
    sample_s, _, _, mjd_topo, mjd_bary, v_over_c, lowest_mhz, width_mhz, dm = numbers[:9]
    cube_values, stats_values = subints * subbands * bins, subints * subbands * STATS_PER_PROFILE
    values = np.frombuffer(data, order + "f8", offset=len(data) - 8 * (cube_values + stats_values))
    values = values.astype(np.float64, copy=False)
    return Pfd(
        observation=strings[0],
        name=strings[1],
        telescope=strings[2],
        ra_deg=ra_deg,
        dec_deg=dec_deg,
        sample_s=sample_s,
        mjd_topo=mjd_topo,
        mjd_bary=mjd_bary,
        v_over_c=v_over_c,
        lowest_channel_mhz=lowest_mhz,
        channel_width_mhz=width_mhz,
        channels=channels,
        dm=dm,
        period_topo=(numbers[10], numbers[11], numbers[12]),
        period_bary=(numbers[14], numbers[15], numbers[16]),
        fold_frequency=(numbers[18], numbers[19], numbers[20]),
        barycentric=numbers[17] == 1,
        cube=values[:cube_values].reshape(subints, subbands, bins),
        stats=values[cube_values:].reshape(subints, subbands, STATS_PER_PROFILE),
        span=(numbers[1], numbers[2]),
        orbit=numbers[21:26],
    )


@lru_cache(maxsize=256)  # The folds of one beam share a position.
def _parse_sexagesimal(field: bytes) -> float:
    try:
        return parse_sexagesimal(str(field.partition(b"\0")[0], "latin-1").strip())[0]
    except ValueError:
        return math.nan


def _format_sexagesimal(value: float) -> bytes:
    if math.isnan(value):
        return b"Unknown"
    minutes, ticks = divmod(round(abs(value) * 36_000_000), 600_000)
    return f"{'-' * (value < 0)}{minutes // 60:02d}:{minutes % 60:02d}:{ticks / 10_000:07.4f}".encode()


def serialise(pfd: Pfd, trial_dms: Floats, trial_periods_s: Floats, trial_derivatives: Floats) -> bytes:
    """A little-endian file. The trial grids are the axes of prepfold's search, at its finest steps."""
    subints, subbands, bins = pfd.cube.shape
    grids = (trial_dms, trial_periods_s, trial_derivatives)
    dm_span, period_span = (max(1, len(grid) // (2 * bins)) for grid in grids[:2])
    counts = (*map(len, grids), subbands, subints, bins, pfd.channels, 1, 2, 1, dm_span, period_span)
    strings = [text.encode() for text in (pfd.observation, pfd.name, pfd.telescope, f"{pfd.name}.pfd.ps/CPS")]
    numbers = (
        *(pfd.sample_s, *pfd.span, pfd.mjd_topo, pfd.mjd_bary, pfd.v_over_c),
        *(pfd.lowest_channel_mhz, pfd.channel_width_mhz, pfd.dm),
        *(0, *pfd.period_topo, 0, *pfd.period_bary, pfd.barycentric, *pfd.fold_frequency),
        *(*pfd.orbit, 0, 0),
    )
    return b"".join(
        [
            struct.pack("<" + _COUNTS, *counts),
            *(struct.pack("<i", len(text)) + text for text in strings),
            struct.pack(_POSITION, _format_sexagesimal(pfd.ra_deg / 15), _format_sexagesimal(pfd.dec_deg)),
            struct.pack("<" + _NUMBERS, *numbers),
            *(np.asarray(array, "<f8").tobytes() for array in (*grids, pfd.cube, pfd.stats)),
        ]
    )
