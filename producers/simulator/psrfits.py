"""Write a simulated fold as the PSRFITS archive that PulsarX would leave."""

import math

import numpy as np

from sifter.base.arrays import Floats, Records
from sifter.formats import fits, pfd, prepfold
from sifter.formats.cube import Cube
from sifter.formats.fold import DISPERSION_S, Fold
from sifter.producers.simulator.folds import draw_file
from sifter.producers.simulator.night import Night, Truth
from sifter.sources.sky import format_position

_LARGEST_VALUE = 16383  # PulsarX scales each profile to this range.


def draw_archive(night: Night, index: int) -> tuple[str, bytes, Truth]:
    """A candidate's file name, its content and the truth. The cube is the one that its `.pfd` would hold."""
    _, content, truth = draw_file(night, index)
    padding = -len(content) % 8  # This aligns the doubles, which run to the file's end.
    fold = prepfold.align(pfd.parse(memoryview(bytearray(padding) + content)[padding:]))
    number = 1 + index - int(np.searchsorted(night.slots, night.slots[index]))  # PulsarX counts within each beam.
    return f"drift{night.seed}_{truth.mjd:.10f}_cfbf{truth.beam:05d}_{number:05d}.ar", to_psrfits(fold), truth


def archive_bytes(profiles: int, bins: int) -> int:
    """About the size of an archive: its headers, and for each profile its values, frequency, weight and scale."""
    return 4 * 2880 + profiles * (2 * bins + 20)


def to_psrfits(fold: Fold) -> bytes:
    """The fold must have a cube and a position, and a period that does not change."""
    assert fold.cube
    header, (_, subbands, bins) = fold.header, fold.cube.profiles.shape
    day, seconds = divmod(header.mjd * 86400, 86400)
    ra, dec = format_position(header.ra_deg, header.dec_deg, decimals=2).split()
    primary: fits.Keywords = {
        "HDRVER": "6.1",
        "FITSTYPE": "PSRFITS",
        "TELESCOP": fold.telescope,
        "OBS_MODE": "PSR",
        "OBSFREQ": float(fold.band_mhz.mean()),
        "OBSBW": -header.bandwidth_mhz,
        "OBSNCHAN": subbands,
        "SRC_NAME": fold.observation,
        "COORD_MD": "J2000",
        "RA": ra,
        "DEC": dec,
        "STT_IMJD": int(day),
        "STT_SMJD": math.floor(seconds),
        "STT_OFFS": seconds % 1,
    }
    subint: fits.Keywords = {"POL_TYPE": "AA+BB", "NPOL": 1, "NBIN": bins, "NCHAN": subbands, "DM": header.dm}
    delays_s = DISPERSION_S * header.dm * (fold.band_mhz**-2 - fold.band_mhz[-1] ** -2)
    profiles = _disperse(fold.cube, delays_s / header.period_topo_s * bins)
    return fits.serialise(primary, {"SUBINT": (subint, _subint_rows(fold, profiles))})


def _disperse(cube: Cube, delay_bins: Floats) -> Floats:
    """The profiles as aligned, and then with each sub-band delayed by whole bins."""
    later, earlier, delays = (
        np.floor(s + 0.5).astype(int) for s in (cube.subint_shifts, cube.subband_shifts, delay_bins)
    )
    moves = later[:, None] - earlier + delays
    bins = cube.profiles.shape[2]
    return np.take_along_axis(cube.profiles, (np.arange(bins) - moves[..., None]) % bins, axis=2)


def _subint_rows(fold: Fold, profiles: Floats) -> Records:
    """The highest frequency comes first, as it does in most filterbanks."""
    subints, subbands, bins = profiles.shape
    profiles = profiles[:, ::-1]
    rows = np.zeros(
        subints,
        [
            *((name, ">f8") for name in ("TSUBINT", "OFFS_SUB", "PERIOD")),
            ("DAT_FREQ", ">f8", (subbands,)),
            *((name, ">f4", (subbands,)) for name in ("DAT_WTS", "DAT_OFFS", "DAT_SCL")),
            ("DATA", ">i2", (1, subbands, bins)),
        ],
    )
    length_s = fold.header.duration_s / subints
    rows["TSUBINT"], rows["OFFS_SUB"] = length_s, (np.arange(subints) + 0.5) * length_s
    rows["PERIOD"], rows["DAT_FREQ"], rows["DAT_WTS"] = fold.header.period_topo_s, fold.band_mhz[::-1], 1
    lowest, highest = profiles.min(axis=2), profiles.max(axis=2)
    offsets, scales = (highest + lowest) / 2, (highest - lowest) / (2 * _LARGEST_VALUE)
    rows["DAT_OFFS"], rows["DAT_SCL"] = offsets, scales
    rows["DATA"][:, 0] = np.rint((profiles - offsets[..., None]) / np.where(scales > 0, scales, 1)[..., None])
    return rows
