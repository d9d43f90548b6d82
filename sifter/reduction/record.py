"""The fixed-size record that every later stage works on, and the reduction of a fold to it."""

import math

import numpy as np

from sifter.arrays import Bools, Floats, Records
from sifter.errors import BadCandidate
from sifter.formats.fold import Fold, Header
from sifter.reduction import dispersion, planes, pulse
from sifter.reduction.planes import SIZE

# Names what `reduce` computes. A bundle refuses any other kind, so change it whenever a value changes its meaning.
FEATURE_KIND = "planes-1"
TABLE_KIND = "table-8"  # Eight features that another program computed; see `from_features`.

LYON_FEATURES = tuple(
    f"{curve}_{moment}" for curve in ("profile", "dm_curve") for moment in ("mean", "std", "skewness", "kurtosis")
)
EVIDENCE = (
    "snr",
    "duty_cycle",
    "has_time",
    "has_band",
    "at_dm_0",
    *(f"time_{name}" for name in pulse.MEASURES),
    *(f"band_{name}" for name in pulse.MEASURES),
    *dispersion.MEASURES,
)
_TIME = slice(5, 5 + len(pulse.MEASURES))
_BAND = slice(_TIME.stop, _TIME.stop + len(pulse.MEASURES))
_DISPERSION = slice(_BAND.stop, None)
_LOWEST_DM = 1.0  # No radio pulsar is known below 2. This one bit is all that the networks learn of the DM itself.

SCALARS = (*Header._fields, "snr", "reduced_chi2", "duty_cycle")
RECORD = np.dtype(
    [
        *((name, "<f8") for name in SCALARS),
        ("profile", "<f4", SIZE),  # 0 to 1, with the pulse in the middle.
        ("dm_curve", "<f4", dispersion.CURVE_POINTS),  # S/N from DM 0 to twice `dm`; zeros with one sub-band.
        ("features", "<f4", len(LYON_FEATURES)),
        ("evidence", "<f4", len(EVIDENCE)),
        ("planes", "u1", (2, SIZE, SIZE)),  # Time-phase and frequency-phase; see `planes.draw`.
    ]
)


def reduce(fold: Fold) -> Records:
    """(1,) record. Nothing but the header depends on the pulse's phase, the baseline or the gain."""
    header = fold.header
    first_bin = planes.strongest_bin(fold.time_phase)
    if first_bin < 0:
        raise BadCandidate("the profiles hold values that are not finite (NaN or infinity)")
    plain = planes.standardise(fold.time_phase, first_bin)
    time, time_live, time_loudest = planes.level_rows(plain)
    band, band_live, band_loudest = planes.level_rows(planes.standardise(fold.freq_phase, first_bin))
    parts, bands = int(np.count_nonzero(time_live)), int(np.count_nonzero(band_live))
    if not parts or not bands:
        raise BadCandidate("every profile is flat: the fold holds no data")

    records = np.zeros(1, RECORD)
    record = records[0]
    evidence, images, profile, curve = (
        record["evidence"],
        record["planes"],
        record["profile"],
        record["dm_curve"],
    )
    images.fill(planes.IMAGE_ZERO)
    time_rows = len(fold.time_phase)
    if parts == 1:  # No scatter in time to take the noise from.
        plain = band if bands > 1 else _split_alternate_bins(fold.time_phase)
        time, time_live, time_loudest = planes.level_rows(plain)
        if np.count_nonzero(time_live) < 2:
            raise BadCandidate("a lone profile with too few bins to measure its noise")
        time_rows = len(fold.freq_phase) if bands > 1 else 2
    snr, width, start, rows = pulse.measure(time, time_live, time_loudest, evidence[_TIME])
    centre = start + width // 2
    planes.draw(time, time_rows, rows, centre, images[0])
    pulse.sum_rows(time, centre, profile)
    power = math.expm1(evidence[_TIME.start + len(pulse.WIDTHS)])
    if time_loudest > planes.LOUDEST_ROW:  # Report the S/N of the fold as it is, not as levelled.
        snr = pulse.measure(plain, time_live, time_loudest, np.zeros(len(pulse.MEASURES), np.float32))[0]

    if bands > 1:
        band_snr = pulse.measure(band, band_live, band_loudest, evidence[_BAND])[0]
        planes.draw(band, len(fold.freq_phase), bands, centre, images[1])
        dm_per_s = header.dm / header.period_s
        dispersion.measure(band, fold.band_mhz, dm_per_s, width, band_snr, curve, evidence[_DISPERSION])
    undispersed = header.dm < _LOWEST_DM
    evidence[:5] = (
        math.log1p(min(max(snr, 0), 100)),
        math.log(width / SIZE),
        parts > 1,
        bands > 1,
        undispersed,
    )

    features = record["features"]
    pulse.moments(profile, 255.0, features[:4])
    pulse.moments(curve, 1.0, features[4:])
    reduced_chi2 = fold.reduced_chi2 if math.isfinite(fold.reduced_chi2) else power
    records.view(np.uint8)[: 8 * len(SCALARS)].view("<f8")[:] = (*header, snr, reduced_chi2, width / SIZE)
    return records


def from_features(features: Floats) -> Records:
    """Records for the (rows, 8) of a feature table, of which nothing else is known."""
    records = np.zeros(len(features), RECORD)
    for name in SCALARS:
        records[name] = np.nan
    records["features"] = features
    return records


def is_from_table(records: Records) -> Bools:
    from_table: Bools = np.isnan(records["period_s"])
    return from_table


def _split_alternate_bins(plane: Floats) -> Floats:
    """A lone profile as a standardised plane of two rows, its even and odd bins, whose difference is noise."""
    profile = plane.sum(axis=0)
    profile = np.roll(profile, -int(profile.argmax()))
    neighbours = (np.roll(profile, 1) + np.roll(profile, -1)) / 2
    even = np.arange(len(profile)) % 2 == 0
    return planes.standardise(np.array([np.where(even, profile, neighbours), np.where(even, neighbours, profile)]), 0)
