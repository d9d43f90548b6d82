"""The fixed-size record that every later stage works on, and the reduction of a fold to it."""

import math
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from sifter.base.arrays import Bools, Floats, Records
from sifter.base.errors import BadCandidate
from sifter.formats.cube import Cube, sum_planes
from sifter.formats.fold import Fold, Header
from sifter.reduction import dispersion, planes, pulse
from sifter.reduction.planes import SIZE
from sifter.reduction.refining import Refinement, refine
from sifter.reduction.significance import Pulse, find_pulse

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

# These are NaN in a record of a release that did not refine. The last three are the values before refining.
REFINEMENT = (*Refinement._fields, "file_period_s", "file_dm", "file_snr")
SCALARS = (*Header._fields, "snr", "reduced_chi2", "duty_cycle", *REFINEMENT)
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
# The shape, type and offset of the scalars together, and of each array. Views made from these cost less than fields.
_FIELDS: Mapping[str, Any] = RECORD.fields or {}
_VIEWS = [
    ((len(SCALARS),), np.dtype("<f8"), 0),
    *((kind.shape, kind.base, offset) for kind, offset in _FIELDS.values() if kind.shape),
]


def reduce(fold: Fold, out: Records | None = None) -> Records:
    """The (1,) record of the cleaned and refined fold. Only its header depends on the phase, baseline or gain.

    `out` is a record of zeros to fill. It is left so if the fold is refused.
    """
    refined, time_pulse, snr_in_band, refinement = refine(fold)
    if not time_pulse.rows:
        _refuse(fold)
    found = _significant_pulse(refined, time_pulse)
    found = found._replace(snr=max(found.snr, snr_in_band))
    is_as_filed = refined.time_phase is fold.time_phase and refined.freq_phase is fold.freq_phase
    file_snr = found.snr if is_as_filed else _significant_pulse(fold, find_pulse(fold.time_phase)).snr
    duty_cycle = found.width / refined.time_phase.shape[1]
    if duty_cycle < 1 / SIZE:
        time_phase, freq_phase = (
            planes.sample(plane, found.start, found.width) for plane in (refined.time_phase, refined.freq_phase)
        )
        refined = refined._replace(time_phase=time_phase, freq_phase=freq_phase)
    return _fill(refined, found.snr, duty_cycle, (*refinement, fold.header.period_s, fold.header.dm, file_snr), out)


def reduce_as_filed(fold: Fold, out: Records | None = None) -> Records:
    """The record of the fold as its file has it, neither cleaned nor refined."""
    found = _significant_pulse(fold, find_pulse(fold.time_phase))
    unknown = [math.nan] * len(Refinement._fields)
    duty_cycle = found.width / fold.time_phase.shape[1]
    return _fill(fold, found.snr, duty_cycle, (*unknown, fold.header.period_s, fold.header.dm, found.snr), out)


def _refuse(fold: Fold) -> NoReturn:
    if planes.strongest_bin(fold.time_phase) < 0:
        raise BadCandidate("the profiles hold values that are not finite (NaN or infinity)")
    raise BadCandidate("every profile is flat: the fold holds no data")


def _significant_pulse(fold: Fold, time_pulse: Pulse) -> Pulse:
    """With one sub-integration the noise comes from the scatter between sub-bands, or failing that between bins."""
    if time_pulse.rows != 1:
        return time_pulse
    band_pulse = find_pulse(fold.freq_phase)
    return band_pulse if band_pulse.rows > 1 else find_pulse(_split_alternate_bins(fold.time_phase))


def _fill(fold: Fold, snr: float, duty_cycle: float, refinement: tuple[float, ...], out: Records | None) -> Records:
    header, time_phase, freq_phase, reduced_chi2 = fold.header, fold.time_phase, fold.freq_phase, fold.reduced_chi2
    first_bin = planes.strongest_bin(time_phase)
    if first_bin < 0:
        _refuse(fold)
    plain, plain_band = planes.standardise(time_phase, first_bin), planes.standardise(freq_phase, first_bin)
    space = np.empty((2, SIZE + 1, SIZE), np.float32)
    time, time_live, band, band_live = space[0, :SIZE], space[0, SIZE], space[1, :SIZE], space[1, SIZE]
    subints, time_loudest = planes.level_rows(plain, time, time_live)
    subbands, band_loudest = planes.level_rows(plain_band, band, band_live)
    if not subints or not subbands:
        _refuse(fold)
    rows, time_rows = subints, len(time_phase)
    if subints == 1:  # No scatter in time to take the noise from.
        plain, time_rows = band, len(freq_phase)
        if subbands == 1:
            plain, time_rows = planes.standardise(_split_alternate_bins(time_phase), first_bin), 2
        rows, time_loudest = planes.level_rows(plain, time, time_live)
        if rows < 2:
            raise BadCandidate("a lone profile with too few bins to measure its noise")

    records = np.zeros(1, RECORD) if out is None else out
    views: list[Any] = [np.ndarray(shape, kind, records, offset) for shape, kind, offset in _VIEWS]
    scalars, profile, curve, features, evidence, images = views
    _, width, start = pulse.measure(time, time_live, rows, time_loudest, evidence[_TIME])
    centre = start + width // 2
    planes.draw(time, time_rows, rows, centre, images[0])
    pulse.sum_rows(time, centre, profile)
    if not math.isfinite(reduced_chi2):
        reduced_chi2 = math.expm1(evidence[_TIME.start + len(pulse.WIDTHS)])

    if subbands > 1:
        band_snr = pulse.measure(band, band_live, subbands, band_loudest, evidence[_BAND])[0]
        planes.draw(band, len(freq_phase), subbands, centre, images[1])
        dm_per_s = header.dm / header.period_s
        dispersion.measure(band, fold.band_mhz, dm_per_s, width, band_snr, curve, evidence[_DISPERSION])
    else:
        images[1] = planes.IMAGE_ZERO
    undispersed = header.dm < _LOWEST_DM
    evidence[:5] = math.log1p(min(snr, 100)), math.log(width / SIZE), subints > 1, subbands > 1, undispersed
    pulse.moments(profile, 255.0, features[:4])
    pulse.moments(curve, 1.0, features[4:])
    scalars[:] = (*header, snr, reduced_chi2, duty_cycle, *refinement)
    return records


def load_compiled_code() -> None:
    """Reduce some noise, so that the first real fold need not wait for the compiled loops to load."""
    cube = Cube(np.random.default_rng(0).normal(size=(8, 8, 8)), np.zeros(8), np.zeros(8))
    reduce(Fold(Header._make([1.0] * len(Header._fields)), *sum_planes(cube), np.arange(1.0, 9.0), 1.0, cube=cube))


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
    """A lone profile as a plane of two rows, its even and odd bins, whose difference is noise."""
    profile = plane.sum(axis=0)
    neighbours = (np.roll(profile, 1) + np.roll(profile, -1)) / 2
    even = (np.arange(len(profile)) - profile.argmax()) % len(profile) % 2 == 0
    return np.array([np.where(even, profile, neighbours), np.where(even, neighbours, profile)])
