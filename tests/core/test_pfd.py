import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_files import pfd_bytes, synthetic_pfd

from sifter import BadCandidate, read_candidate
from sifter.formats import pfd
from sifter.formats.files import Reader
from sifter.formats.prepfold import align
from sifter.reduction.record import reduce
from support import SYNTHETIC

PULSAR = (SYNTHETIC / "pulsar.pfd").read_bytes()


def assert_matches_bestprof(bestprof):
    candidate = read_candidate(bestprof.with_suffix(""))
    lines = bestprof.read_text().splitlines()
    assert f"{candidate.reduced_chi2:.3f}" == next(line for line in lines if "Reduced chi" in line).split()[-1]
    printed = [float(line.split()[1]) for line in lines if not line.startswith("#")]
    assert [float(f"{value:.7g}") for value in candidate.profile.astype(np.float32)] == printed  # As prepfold has it.


@pytest.mark.parametrize("bestprof", sorted(SYNTHETIC.glob("*.bestprof")), ids=lambda path: path.name)
def test_profile_and_chi2_are_prepfolds(bestprof):
    assert_matches_bestprof(bestprof)


def test_profile_and_chi2_are_prepfolds_on_every_real_fold(real_data):
    bestprofs = sorted(real_data.glob("pfd/**/*.bestprof"))
    assert len(bestprofs) > 20
    for bestprof in bestprofs:
        assert_matches_bestprof(bestprof)


def test_header_is_as_prepfold_printed_it():
    header = Reader().read(str(SYNTHETIC / "pulsar.pfd"))[1].header
    assert header.period_s == header.period_bary_s == pytest.approx(0.0730960111720375, rel=1e-12)
    assert header.period_topo_s == pytest.approx(0.0731024256862394, rel=1e-12)
    assert (header.dm, header.mjd) == pytest.approx((85.844, 60000), abs=1e-3)
    assert header.duration_s == pytest.approx(115200 * 0.000256)
    assert (header.ra_deg, header.dec_deg) == pytest.approx((15 * (5 + 30 / 60 + 12.5 / 3600), 21.5 / 60))


@pytest.mark.parametrize("layout", ["big_endian", "no_position_fields", "unknown_position"])
def test_every_layout_gives_the_same_arrays(layout):
    plain, other = (read_candidate(SYNTHETIC / f"{name}.pfd") for name in ("pulsar", f"pulsar_{layout}"))
    assert np.array_equal(plain.planes, other.planes)
    assert plain.evidence == other.evidence
    assert math.isnan(other.header.ra_deg) == math.isnan(other.header.dec_deg) == ("position" in layout)


def test_a_time_series_has_no_band_and_no_topocentric_period():
    candidate = read_candidate(SYNTHETIC / "series.pfd")
    assert candidate.dm_curve is None
    assert math.isnan(candidate.header.period_topo_s)
    assert candidate.header.dm == 85


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(2, 70)),
    ra=st.floats(0, 359.99),
    dec=st.floats(-90, 90),
    name=st.text(max_size=20),
)
def test_files_round_trip(shape, ra, dec, name):
    rng = np.random.default_rng(0)
    arrays = {"cube": rng.normal(size=shape), "stats": rng.random((*shape[:2], 7))}
    fields = synthetic_pfd()._replace(ra_deg=ra, dec_deg=dec, name=name, **arrays)
    again = pfd.parse(memoryview(pfd_bytes(fields)))
    assert (again.ra_deg, again.dec_deg) == pytest.approx((ra, dec), abs=1e-6)
    assert all(np.array_equal(getattr(again, key), value) for key, value in arrays.items())
    apart = dict.fromkeys(["ra_deg", "dec_deg", *arrays])
    assert again._replace(**apart) == fields._replace(**apart)


@given(dm=st.floats(0, 3000), slip=st.floats(-1e-2, 1e-2), derivative=st.floats(-1e-5, 1e-5))
def test_alignment_follows_the_formulae(dm, slip, derivative):
    fields = synthetic_pfd()
    f, fd, _ = fields.fold_frequency
    fields = fields._replace(dm=dm, period_topo=(1 / (f + slip), derivative, 0))
    parts, bands, bins = fields.cube.shape
    channels = np.arange(1, bands + 1) * (fields.channels // bands) - 1
    mhz = (fields.lowest_channel_mhz + channels * fields.channel_width_mhz) * (1 + fields.v_over_c)
    k = np.floor(dm / 0.000241 * (mhz**-2 - mhz[-1] ** -2) * f * bins + 0.5).astype(int)
    t = np.float32(np.arange(parts) * fields.stats[0, 0, 0] * fields.sample_s).astype(float)
    s = np.floor(bins * (slip * t + (-derivative * f * f - fd) * t**2 / 2) + 0.5).astype(int)
    aligned = np.take_along_axis(fields.cube, (np.arange(bins) + k[:, None] - s[:, None, None]) % bins, axis=2)
    fold = align(fields)
    np.testing.assert_allclose(fold.time_phase, aligned.sum(axis=1), rtol=1e-13)
    np.testing.assert_allclose(fold.freq_phase, aligned.sum(axis=0), rtol=1e-13)


def assert_refused_or_finite(data):
    with contextlib.suppress(BadCandidate):
        (record,) = reduce(align(pfd.parse(memoryview(bytearray(data)))))
        assert all(np.isfinite(record[name]).all() for name in ("evidence", "features", "profile", "dm_curve", "snr"))


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 420) | st.integers(0, len(PULSAR) - 1), st.integers(0, 255)), max_size=6))
def test_damaged_bytes_are_refused_or_give_finite_evidence(damage):
    data = bytearray(PULSAR)
    for offset, value in damage:
        data[offset] = value
    assert_refused_or_finite(data)


@settings(max_examples=400)
@given(
    st.dictionaries(
        st.sampled_from(["sample_s", "v_over_c", "lowest_channel_mhz", "channel_width_mhz", "dm", "mjd_topo"]),
        st.floats(),
        max_size=2,
    ),
    st.dictionaries(
        st.sampled_from(["period_topo", "period_bary", "fold_frequency"]),
        st.tuples(st.floats(), st.floats(), st.floats()),
        max_size=1,
    ),
)
def test_absurd_headers_are_refused_or_give_finite_evidence(numbers, triples):
    assert_refused_or_finite(pfd_bytes(synthetic_pfd()._replace(**numbers, **triples)))


@given(st.integers(0, len(PULSAR) - 1))
def test_a_file_cut_anywhere_is_refused(size):
    with pytest.raises(BadCandidate):
        pfd.parse(memoryview(PULSAR[:size]))


def test_a_file_cut_by_the_length_of_the_position_is_not_taken_for_the_old_layout():
    with pytest.raises(BadCandidate, match="cut off"):
        pfd.parse(memoryview(PULSAR[:-32]))


def test_statistics_that_we_do_not_use_may_be_nan():
    fields = synthetic_pfd()
    fields.stats[..., 6] = np.nan
    assert align(fields).reduced_chi2 == pytest.approx(93.765, abs=1e-3)


def test_a_position_may_lack_its_seconds():
    data = (SYNTHETIC / "pulsar.pfd").read_bytes()
    start = data.index(b"05:30:12.5")
    short = data[:start] + b"05:30".ljust(16, b"\0") + b"-13:29".ljust(16, b"\0") + data[start + 32 :]
    fields = pfd.parse(memoryview(bytearray(short)))
    assert (fields.ra_deg, fields.dec_deg) == pytest.approx((82.5, -13 - 29 / 60))


def test_the_cube_and_its_shifts_give_the_planes():
    fold = Reader().read(str(SYNTHETIC / "pulsar.pfd"))[1]
    profiles, subint_shifts, subband_shifts = fold.cube[0], *(np.floor(shifts + 0.5) for shifts in fold.cube[1:])
    aligned = np.empty_like(profiles)
    for i, j in np.ndindex(profiles.shape[:2]):
        aligned[i, j] = np.roll(profiles[i, j], int(subint_shifts[i] - subband_shifts[j]))
    assert aligned.sum(axis=1) == pytest.approx(fold.time_phase)
    assert aligned.sum(axis=0) == pytest.approx(fold.freq_phase)
