import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_files import make_fold, pulsar_cube
from scipy import stats

from sifter import BadCandidate
from sifter.formats.fold import DISPERSION_S
from sifter.pipeline import stages
from sifter.reduction.planes import IMAGE_ZERO
from sifter.reduction.record import EVIDENCE, reduce

shapes = st.tuples(st.integers(1, 140), st.integers(1, 140), st.integers(2, 260)).filter(lambda s: s != (1, 1, 2))


def reduced(cube, **header):
    return reduce(make_fold(cube, **header))[0]


def test_snr_and_width_are_those_injected():
    records = [reduced(pulsar_cube(seed, snr=30, width=4)) for seed in range(20)]
    assert np.mean([record["snr"] for record in records]) == pytest.approx(30, rel=0.05)
    assert {record["duty_cycle"] for record in records} == {4 / 64}


def test_correlated_bins_do_not_raise_the_snr_of_noise():
    white = np.random.default_rng(0).normal(size=(60, 32, 8, 64))
    smooth = sum(np.roll(white, shift, axis=3) for shift in range(8))
    assert np.mean([reduced(cube)["snr"] for cube in smooth]) <= np.mean([reduced(cube)["snr"] for cube in white]) < 3.2


@pytest.mark.parametrize("row", [0, 1, 100, 255])
def test_planes_are_averaged_so_no_row_or_bin_is_missed(row):
    cube = np.random.default_rng(0).normal(0, 0.01, (256, 4, 256))
    cube[row, :, row] = 1
    image = reduced(cube)["planes"][0]
    assert np.unravel_index(image.argmax(), image.shape)[0] == row // 4
    assert image.max() > IMAGE_ZERO + 100


@given(shapes)
def test_any_shape_gives_finite_values_and_a_centred_pulse(shape):
    record = reduced(pulsar_cube(shape=shape, snr=200, width=1))
    assert all(np.isfinite(record[name]).all() for name in ("snr", "reduced_chi2", "evidence", "features", "dm_curve"))
    if shape[2] > 16 and shape[0] * shape[1] > 1:
        assert abs(record["profile"].argmax() - 32) <= 3


@given(turn=st.integers(0, 99), baseline=st.floats(-1e6, 1e6), gain=st.floats(-20, 20), seed=st.integers(0, 50))
def test_scores_do_not_change_with_phase_baseline_or_gain(bundle, turn, baseline, gain, seed):
    cube = pulsar_cube(seed, (20, 24, 100), snr=8)
    bandpass = baseline * np.linspace(0.5, 1, 24)[:, None]
    records = np.array([reduced(cube), reduced((np.roll(cube, turn, axis=2) + bandpass) * 10**gain)])
    np.testing.assert_allclose(*records["evidence"], atol=1e-3)
    np.testing.assert_allclose(*stages.score(bundle, records), atol=0.02)


def test_lyons_features_are_the_population_moments():
    record = reduced(pulsar_cube())
    expected = [
        moment(curve.astype(float))
        for curve in (255 * record["profile"], record["dm_curve"])
        for moment in (np.mean, np.std, stats.skew, stats.kurtosis)
    ]
    np.testing.assert_allclose(record["features"], expected, rtol=1e-4)


def test_the_dm_curve_peaks_at_the_signals_own_dm():
    cube = pulsar_cube(snr=40)
    assert reduced(cube)["dm_curve"].argmax() == 16
    mhz = np.linspace(1200, 1500, 32)
    for band, turns in enumerate(50 * DISPERSION_S * (mhz**-2 - mhz[-1] ** -2) / 0.1):
        cube[:, band] = np.roll(cube[:, band], -round(64 * turns), axis=1)
    assert reduced(cube)["dm_curve"].argmax() == 0


def test_zapped_rows_are_no_data_rather_than_quiet_data():
    cube = pulsar_cube(snr=40) + 4e7
    cube[:16], cube[:, :8] = 4e7, 0
    record = reduced(cube)
    evidence = dict(zip(EVIDENCE, record["evidence"], strict=True))
    assert np.exp([evidence["time_rows"], evidence["band_rows"]]) == pytest.approx([16, 24])
    assert record["snr"] == pytest.approx(40 * np.sqrt(16 * 24) / 32, rel=0.2)
    assert (record["planes"][0, :32] == IMAGE_ZERO).all()


def test_a_lone_profile_of_two_bins_is_refused():
    with pytest.raises(BadCandidate, match="too few"):
        reduced(np.array([[[0.0, 1.0]]]))


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "not finite"), (np.inf, "not finite"), (0.0, "flat")])
def test_unusable_profiles_are_refused(value, cause):
    cube = np.zeros((4, 4, 16))
    cube[1, 2, 3] = value
    with pytest.raises(BadCandidate, match=cause):
        reduced(cube)
