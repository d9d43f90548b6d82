"""Read a fold-mode PSRFITS archive, as PulsarX, dspsr and psrchive write them. docs/formats.md lists the variants."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sifter.base.arrays import Floats, Ints
from sifter.base.compiling import compiled
from sifter.base.errors import BadCandidate
from sifter.formats import fits
from sifter.formats.barycentre import doppler_factor
from sifter.formats.cube import Cube, sum_planes
from sifter.formats.fold import DISPERSION_S, MAX_BINS, MAX_ROWS, Fold, Header
from sifter.formats.positions import parse_position
from sifter.formats.predictors import Spin, find_spin, last_in_history
from sifter.formats.subints import Timeline, lay_out

MAX_BYTES = 512 << 20
MAX_VALUES = 1 << 26  # This limits the cube, which then takes 512 MiB: 64 sub-integrations of 1,024 x 1,024.

UNFINISHED = "cut off: it ends in zeros where there should be data, as a copy does that was given its size first"

_LOWEST_MHZ, _HIGHEST_MHZ = 1e-3, 1e9
_MAX_DM = 1e6
_UNWRITTEN_BINS = 32  # Noise does not give so many zeros in a row.
_STOKES = ("IQUV", "STOKE", "INTEN", "AA+BB")  # With these the first polarisation is the total intensity.
_UNSET = ("*", "unset", "unknown", "none")
_SEARCH_MODE = "a search-mode PSRFITS file, which holds raw data: fold it with PulsarX, dspsr or prepfold first"
_CALIBRATION_MODES = ("CAL", "LEVCAL", "FON", "FOF", "PCM")

_Tables = Mapping[str, fits.Table]


class _Subints(NamedTuple):
    """The SUBINT table's columns, in the file's order of channels. The first axis of each is the sub-integration."""

    lengths_s: Floats
    epochs_s: Floats
    channel_mhz: Floats  # (sub-integrations, channels)
    gains: Floats  # (sub-integrations, polarisations, channels) weight times scale; 0 where there is no data.
    data: NDArray[Any]  # (sub-integrations, polarisations, channels, bins) only those that sum to total intensity.


def parse(data: memoryview) -> Fold:
    """Total intensity, weighted, without baselines, and aligned at the archive's own period and DM."""
    primary = check_head(data, len(data))
    tables = _find_tables(data, primary)
    subints = _read_subints(tables["SUBINT"])
    channels, bins = subints.data.shape[2:]
    order, band_mhz = _sort_band(subints.channel_mhz)
    centre_mhz, bandwidth_mhz = _describe_band(band_mhz, primary, tables["SUBINT"])
    if channels > 1 and not bandwidth_mhz > 0:
        raise BadCandidate("the header's band is impossible: DAT_FREQ does not give each channel its own frequency")

    mjd = _start_mjd(primary)
    ends_s = subints.epochs_s[0] - subints.lengths_s[0] / 2, subints.epochs_s[-1] + subints.lengths_s[-1] / 2
    spin = find_spin(tables, mjd, subints.epochs_s, ends_s, centre_mhz)
    most_rows = min(MAX_ROWS, MAX_VALUES // (channels * bins))
    timeline = lay_out(subints.lengths_s, subints.epochs_s, 1 / spin.start_hz, most_rows)
    dm = _find_dm(tables)
    header = _header(primary, mjd, spin, timeline, dm, centre_mhz, bandwidth_mhz)

    # PulsarX, whose archives have no history, disperses its aligned profiles by whole bins just before it writes.
    in_whole_bins, is_dedispersed = "HISTORY" not in tables, last_in_history(tables, "DEDISP") == 1
    delay_bins = DISPERSION_S * bins * (0.0 if math.isnan(dm + centre_mhz) else dm)
    frequencies_hz = spin.start_hz + (0.0 if math.isnan(spin.derivative) else spin.derivative) * subints.epochs_s
    shifts, turns = _dispersion(
        subints.channel_mhz, order, band_mhz, delay_bins * frequencies_hz, bins, in_whole_bins, is_dedispersed
    )
    profiles = _decode(subints.data, subints.gains, order, turns, timeline.rows, timeline.shares)
    cube = Cube(profiles, np.zeros(len(profiles)), shifts)
    time_phase, freq_phase = sum_planes(cube)
    telescope, source = _name(primary.text("TELESCOP")), _name(primary.text("SRC_NAME"))
    return Fold(header, time_phase, freq_phase, band_mhz, math.nan, telescope, source, cube)


def check_head(head: memoryview, size: int) -> fits.Header:
    """The primary header, unless it shows that the file is no fold. So raw data of any size is refused unread."""
    start = head[:2880].tobytes()
    if not start.startswith(fits.MAGIC) or b"\n" in start[:160]:
        raise BadCandidate(_describe_stranger(start, size))
    primary = fits.Header(head)
    kind, mode = primary.text("FITSTYPE"), primary.text("OBS_MODE").upper()
    if kind.upper() != "PSRFITS":
        raise BadCandidate(f"a FITS file, but not PSRFITS: {f'its FITSTYPE is {kind!r}' if kind else 'no FITSTYPE'}")
    if mode in ("SEARCH", "SRCH"):
        raise BadCandidate(_SEARCH_MODE)
    if mode in _CALIBRATION_MODES:
        raise BadCandidate(f"a PSRFITS calibration file (OBS_MODE is {mode}), not a fold of a candidate")
    return primary


def _describe_stranger(start: bytes, size: int) -> str:
    if start.startswith(b"\x1f\x8b"):
        return "gzip-compressed, not PSRFITS: unpack it first"
    if fits.MAGIC.startswith(start):
        return f"cut off: {size} bytes is shorter than a FITS header"
    if start.isascii() and b"\0" not in start:
        return "a FITS header template, which holds no data" if b"SIMPLE" in start else "text, not PSRFITS"
    return "not PSRFITS, nor any other format of folds: it does not begin as a FITS file does"


def _find_tables(data: memoryview, primary: fits.Header) -> _Tables:
    """Those that hold rows, of which SUBINT must be one."""
    found = fits.read_tables(data, primary)
    tables = {name: table for name, table in found.items() if table.rows}
    if "SUBINT" in tables:
        return tables
    if tables.keys() & {"FLUX_CAL", "CAL_POLN", "FEEDPAR"}:
        raise BadCandidate("a PSRFITS calibration solution, not a fold of a candidate")
    if "SUBINT" in found:
        raise BadCandidate("a PSRFITS template, or an archive that was never finished: it has no sub-integrations")
    raise BadCandidate("cut off, or a PSRFITS template: it has no SUBINT table")


def _read_subints(table: fits.Table) -> _Subints:
    count, channels, bins, polarisations = table.rows, table.count("NCHAN"), table.count("NBIN", 1), table.count("NPOL")
    if bins == 1 and table.number("NSBLK") > 1:
        raise BadCandidate(_SEARCH_MODE)
    if not (2 <= bins <= MAX_BINS and 0 < channels <= MAX_ROWS and count <= MAX_ROWS and polarisations):
        raise BadCandidate(
            f"{count} sub-integrations x {polarisations} polarisations x {channels} channels x {bins} bins is outside "
            f"the limits (2 to {MAX_BINS:,} bins, 1 to {MAX_ROWS:,} sub-integrations or channels)"
        )
    if count * channels * bins > MAX_VALUES:
        raise BadCandidate(
            f"{count} sub-integrations x {channels} channels x {bins} bins is over the limit of {MAX_VALUES:,} values: "
            "reduce it with `pam --setnchn` or `pam --setnsub`"
        )
    data = table.column("DATA")
    if data is None or data.dtype.kind == "S" or data.shape[1] != polarisations * channels * bins:
        raise BadCandidate(
            f"the header's {polarisations} polarisations x {channels} channels x {bins} bins "
            "do not match the SUBINT table's DATA"
        )

    def column(name: str, default: float, *widths: int) -> Floats:
        values = table.numbers(name)
        if values is None:
            return np.full((count, widths[0]), default)
        if values.shape[1] not in widths:
            raise BadCandidate(f"the header's {name} has {values.shape[1]} values a row, and needs {widths[-1]}")
        return values

    # Older versions of PulsarX copied POL_TYPE from a template, so it means nothing with one polarisation.
    summed = 1 if polarisations == 1 or table.text("POL_TYPE").upper().startswith(_STOKES) else 2
    widths = channels, polarisations * channels  # Some old files have one scale for all polarisations.
    scales, offsets = column("DAT_SCL", 1.0, *widths), column("DAT_OFFS", 0.0, *widths)
    channel_mhz, weights = column("DAT_FREQ", math.nan, channels), column("DAT_WTS", 1.0, channels)
    data = data.reshape(count, polarisations, channels, bins)
    last = data[-1, -1]
    if last[-1, -1] == 0 and _is_unwritten(last, channel_mhz[-1], weights[-1], scales[-1, -channels:]):
        raise BadCandidate(UNFINISHED)
    return _Subints(
        *_times(column("TSUBINT", math.nan, 1), column("OFFS_SUB", math.nan, 1)),
        channel_mhz,
        _gains(weights, scales, offsets, summed),
        data[:, :summed].astype(np.int16 if data.dtype == ">i2" else np.float64, order="C"),
    )


def _is_unwritten(profiles: NDArray[Any], channel_mhz: Floats, weights: Floats, scales: Floats) -> bool:
    """Whether the zeros that end the last row were never written. A zapped or flat profile is zeros too.

    But it keeps its frequency, and has no weight, or else a scale of 0 or 1.
    """
    is_in_tail = np.cumsum(np.count_nonzero(profiles, axis=1)[::-1])[::-1] == 0
    is_in_tail[-1] = not profiles[-1, -_UNWRITTEN_BINS:].any()
    has_data = (weights > 0) & (abs(scales) > 0) & (abs(scales) < np.inf) & (scales != 1)
    return bool((is_in_tail.all() and channel_mhz[-1] == 0) or (is_in_tail & has_data).any())


def _describe_band(band_mhz: Floats, primary: fits.Header, subint: fits.Table) -> tuple[float, float]:
    """The centre and the width. The keywords that give them are often wrong, so they serve only for one channel."""
    low_mhz, high_mhz, channels = float(band_mhz[0]), float(band_mhz[-1]), len(band_mhz)
    centre_mhz = (low_mhz + high_mhz) / 2 if low_mhz else math.nan
    if channels > 1:
        return centre_mhz, (high_mhz - low_mhz) * channels / (channels - 1) if low_mhz else math.nan
    widths_mhz = abs(subint.number("CHAN_BW")), abs(primary.number("OBSBW"))
    return centre_mhz, next((width for width in widths_mhz if 1e-9 < width < 2 * centre_mhz), math.nan)


def _start_mjd(primary: fits.Header) -> float:
    seconds, fraction = primary.number("STT_SMJD"), primary.number("STT_OFFS")
    mjd = primary.number("STT_IMJD") + (seconds + (0.0 if math.isnan(fraction) else fraction)) / 86400
    return mjd if 1 <= mjd < 1e6 else math.nan


def _find_dm(tables: _Tables) -> float:
    """As in psrchive, the history's DM counts only if the SUBINT table has none."""
    dm = tables["SUBINT"].number("DM")
    if not abs(dm) > 0:
        earlier = last_in_history(tables, "DM")
        dm = dm if math.isnan(earlier) else earlier
    if abs(dm) > _MAX_DM:
        raise BadCandidate(f"the header's DM is {dm:g}")
    return 0.0 if math.isnan(dm) and tables["SUBINT"].count("NCHAN") > 1 else dm  # The channels are then as at DM 0.


def _header(
    primary: fits.Header, mjd: float, spin: Spin, timeline: Timeline, dm: float, centre_mhz: float, width_mhz: float
) -> Header:
    middle_s = timeline.start_s + (0.0 if math.isnan(timeline.duration_s) else timeline.duration_s / 2)
    start_hz, middle_hz = spin.at(timeline.start_s), spin.at(middle_s)
    if not (1e-12 < start_hz < 1e12 and start_hz / 2 < middle_hz < 2 * start_hz):
        raise BadCandidate(f"the header's fold frequency goes from {start_hz:g} Hz to {middle_hz:g} Hz")
    ra_deg, dec_deg = _position(primary.text("RA"), primary.text("DEC"))
    if math.isnan(ra_deg) and primary.text("COORD_MD") in ("J2000", "EQUAT"):
        ra_deg, dec_deg = _position(primary.text("STT_CRD1"), primary.text("STT_CRD2"))
    doppler = doppler_factor(mjd + middle_s / 86400, ra_deg, dec_deg)
    frame = 1.0 if math.isnan(doppler) else doppler
    return Header(
        period_s=frame / start_hz,
        period_topo_s=1 / start_hz,
        period_bary_s=doppler / start_hz,
        period_derivative=0.0 - frame * spin.derivative / (start_hz * middle_hz),  # It gives the middle's period.
        dm=dm,
        mjd=mjd + timeline.start_s / 86400,
        duration_s=timeline.duration_s,
        ra_deg=ra_deg,
        dec_deg=dec_deg,
        centre_mhz=centre_mhz,
        bandwidth_mhz=width_mhz,
        beam=math.nan,  # PulsarX always writes an IBEAM of 1, so the beam comes from the file's name.
    )


@lru_cache(maxsize=256)
def _position(ra: str, dec: str) -> tuple[float, float]:
    """In degrees. Writers that have no position leave it unset, or give zeros."""
    try:
        ra_deg, dec_deg, _ = parse_position(ra, dec)
    except ValueError:
        return math.nan, math.nan
    return (ra_deg, dec_deg) if ra_deg or dec_deg else (math.nan, math.nan)


def _name(text: str) -> str:
    return "" if text.lower() in _UNSET else text


@compiled
def _times(lengths_s: Floats, epochs_s: Floats) -> tuple[Floats, Floats]:
    """The two columns as vectors. An impossible length becomes 0, and an impossible epoch the row's middle."""
    lengths, epochs, elapsed_s = np.zeros(len(lengths_s)), np.empty(len(lengths_s)), 0.0
    for i in range(len(lengths)):
        if 0 < lengths_s[i, 0] < 1e9:
            lengths[i] = lengths_s[i, 0]
        epochs[i] = epochs_s[i, 0] if abs(epochs_s[i, 0]) < 1e9 else elapsed_s + lengths[i] / 2
        elapsed_s += lengths[i]
    return lengths, epochs


@compiled
def _gains(weights: Floats, scales: Floats, offsets: Floats, summed: int) -> Floats:
    """The offsets go with the baseline. As in psrchive, one that is not finite still marks its profile as bad."""
    count, channels = weights.shape
    gains = np.zeros((count, summed, channels))
    for i in range(count):
        for p in range(summed):
            first_scale = p * channels if scales.shape[1] > channels else 0
            first_offset = p * channels if offsets.shape[1] > channels else 0
            for j in range(channels):
                gain = weights[i, j] * scales[i, first_scale + j]
                if weights[i, j] > 0 and abs(gain) < np.inf and abs(offsets[i, first_offset + j]) < np.inf:
                    gains[i, p, j] = gain
    return gains


@compiled
def _sort_band(channel_mhz: Floats) -> tuple[Ints, Floats]:
    """The channels from lowest to highest, and their frequencies: the first possible one of each, or else 0."""
    count, channels = channel_mhz.shape
    band_mhz = np.zeros(channels)
    for j in range(channels):
        for i in range(count):
            if _LOWEST_MHZ < channel_mhz[i, j] < _HIGHEST_MHZ:
                band_mhz[j] = channel_mhz[i, j]
                break
    order = np.argsort(band_mhz, kind="mergesort")
    return order, band_mhz[order]


@compiled
def _dispersion(
    channel_mhz: Floats,
    order: Ints,
    band_mhz: Floats,
    bins_at_1_mhz: Floats,
    bins: int,
    in_whole_bins: bool,
    is_dedispersed: bool,
) -> tuple[Floats, Ints]:
    """Each sub-band's delay in bins, and the bins by which each profile must move earlier to have just that delay.

    A cube has one delay for each sub-band. In an archive it changes with each row's period, and with its frequency
    where channels were summed with weights. A dedispersed archive gets its delays back, so that all cubes are alike.
    """
    count, channels = channel_mhz.shape
    shifts, turns = np.zeros(channels), np.zeros((count, channels), np.int64)
    top = 1 / (band_mhz[-1] * band_mhz[-1])
    for j in range(channels if band_mhz[0] else 0):
        shift = bins_at_1_mhz[count // 2] * (1 / (band_mhz[j] * band_mhz[j]) - top)
        if abs(shift) < 1e15:
            shifts[j] = np.floor(shift + 0.5) if in_whole_bins or is_dedispersed else shift
        for i in range(count):
            mhz = channel_mhz[i, order[j]]
            mhz = mhz if _LOWEST_MHZ < mhz < _HIGHEST_MHZ else band_mhz[j]
            own = 0.0 if is_dedispersed else bins_at_1_mhz[i] * (1 / (mhz * mhz) - top)
            turn = np.floor(own - shifts[j] + 0.5)
            if turn != 0 and abs(turn) < 1e15:
                turns[i, j] = int(turn) % bins
    return shifts, turns


@compiled
def _decode(data: NDArray[Any], gains: Floats, order: Ints, turns: Ints, rows: Ints, shares: Floats) -> Floats:
    """(rows, sub-bands, bins): each profile less its mean, times its gain, and moved earlier by its turn."""
    count, summed, channels, bins = data.shape
    cube = np.zeros((rows[-1] + 1, channels, bins))
    for i in range(count):
        row = np.uint64(rows[i])
        for j in range(channels):
            channel, turn = np.uint64(order[j]), np.uint64(turns[i, j])  # Unsigned indices need no wrap-around test.
            rest = np.uint64(bins) - turn
            for p in range(summed):
                gain, total = gains[i, p, channel] * shares[i], 0.0
                if gain == 0:
                    continue
                for b in range(bins):
                    total += data[i, p, channel, b]
                mean = total / bins
                for at in range(rest):
                    cube[row, j, at] += (data[i, p, channel, turn + at] - mean) * gain
                for at in range(turn):
                    cube[row, j, rest + at] += (data[i, p, channel, at] - mean) * gain
    return cube
