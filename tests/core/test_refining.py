"""Cleaning and refining, on cubes made here with plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sifter import BadCandidate, read_candidate
from sifter.formats.cube import Cube, sum_planes
from sifter.formats.fold import DISPERSION_S, Fold, Header
from sifter.pipeline import stages
from sifter.reduction.record import reduce, reduce_as_filed
from support import SYNTHETIC

PERIOD_S, DM, DURATION_S, LIGHT_M_S = 0.02, 100.0, 300.0, 299_792_458
SHAPE = (32, 32, 64)
TIMES = ((np.arange(32) + 0.5) / 32)[:, None]
BAND_MHZ = np.linspace(1200, 1500, 32)
TURNS_PER_DM = DISPERSION_S * (BAND_MHZ**-2 - BAND_MHZ[-1] ** -2) / PERIOD_S


def pulse(snr=30.0, turns=0.0, gains=1.0, width=0.05, shape=SHAPE, components=((0.3, 1.0),)):
    """A signal that a matched filter finds at `snr` in noise of unit variance. `turns` makes its cells late."""
    phases = np.arange(shape[2]) / shape[2] - np.broadcast_to(turns, shape[:2])[..., None]
    profiles = sum(
        height * np.exp(-0.5 * (((phases - centre + 0.5) % 1 - 0.5) / (width / 2.355)) ** 2)
        for centre, height in components
    )
    gains = np.broadcast_to(gains, shape[:2])
    return profiles * gains[..., None] * snr * np.sqrt(gains.size / shape[2]) / (gains.sum() * profiles[0, 0].std())


def noise(seed=0, shape=SHAPE):
    return np.random.default_rng(seed).normal(size=shape)


def fold_of(profiles, with_cube=True, **header):
    known = {"period_s": PERIOD_S, "period_topo_s": PERIOD_S, "period_derivative": 0.0, "dm": DM}
    known |= {"duration_s": DURATION_S, "centre_mhz": 1350.0, "bandwidth_mhz": 300.0}
    cube = Cube(profiles, np.zeros(profiles.shape[0]), np.zeros(profiles.shape[1]))
    header = Header(*[np.nan] * len(Header._fields))._replace(**known | header)
    band_mhz = np.linspace(1200, 1500, profiles.shape[1])
    return Fold(header, *sum_planes(cube), band_mhz, np.nan, cube=cube if with_cube else None)


def refined(profiles, **options):
    return reduce(fold_of(profiles, **options))[0]


def outcome(bundle, profiles, **options):
    return stages.judge(bundle, reduce(fold_of(profiles, **options)))[["verdict", "verdict_reason"]][0].tolist()


@pytest.mark.parametrize("with_cube", [True, False])
@pytest.mark.parametrize("drift", [-2, -0.3, 0.08, 1, 2])
def test_a_drifting_pulse_gives_its_true_period(drift, with_cube):
    record = refined(noise() + pulse(turns=drift * TIMES), with_cube=with_cube)
    true_s = 1 / (1 / PERIOD_S - drift / DURATION_S)
    assert abs(record["period_s"] - true_s) < 3 * record["period_error_s"] < 0.1 * PERIOD_S**2 / DURATION_S
    assert record["period_topo_s"] == record["period_s"]
    assert record["file_period_s"] == PERIOD_S
    assert record["snr"] == pytest.approx(30, rel=0.15)


@pytest.mark.parametrize("with_cube", [True, False])
@pytest.mark.parametrize("sweep", [-2, -0.3, 0.08, 1, 2])
def test_a_swept_pulse_gives_its_true_dm(sweep, with_cube):
    change = sweep / TURNS_PER_DM[0]
    record = refined(noise() + pulse(turns=change * TURNS_PER_DM), with_cube=with_cube)
    assert abs(record["dm"] - DM - change) < 3 * record["dm_error"] < 0.05 / TURNS_PER_DM[0]
    assert record["file_dm"] == DM
    assert record["snr"] > (26 if with_cube else 20)


def test_period_and_dm_are_found_when_both_are_a_whole_turn_off():
    record = refined(noise() + pulse(40, TIMES + TURNS_PER_DM / TURNS_PER_DM[0]))
    assert record["file_snr"] < 5
    assert record["snr"] == pytest.approx(40, rel=0.15)


@pytest.mark.parametrize("turns", [-2, 0.5, 2])
def test_a_curved_track_gives_the_acceleration_and_the_period_at_the_start(turns):
    record = refined(noise(1) + pulse(turns=turns * TIMES**2))
    acceleration = LIGHT_M_S * 2 * turns * PERIOD_S / DURATION_S**2
    assert abs(record["acceleration_m_s2"] - acceleration) < 3 * record["acceleration_error_m_s2"]
    assert record["acceleration_error_m_s2"] < 0.1 * abs(acceleration)
    assert abs(record["period_s"] - PERIOD_S) < 3 * record["period_error_s"]


def test_a_cubic_track_gives_the_jerk():
    record = refined(noise() + pulse(turns=2 * TIMES**3))
    assert record["jerk_m_s3"] == pytest.approx(LIGHT_M_S * 12 * PERIOD_S / DURATION_S**3, rel=0.2)


@settings(max_examples=25)
@given(cycles=st.floats(0.5, 2.3), phase=st.floats(0, 1), turns=st.floats(0.05, 0.22))
def test_an_orbit_is_followed(cycles, phase, turns):
    track = turns * np.sin(2 * np.pi * (cycles * TIMES + phase))
    assert refined(noise() + pulse(turns=track))["snr"] == pytest.approx(30, rel=0.2)


def test_the_errors_are_standard_deviations():
    records = np.array([refined(noise(seed) + pulse(20, 0.4 * TIMES + 2 * TURNS_PER_DM)) for seed in range(60)])
    period_sigmas = (records["period_s"] - 1 / (1 / PERIOD_S - 0.4 / DURATION_S)) / records["period_error_s"]
    dm_sigmas = (records["dm"] - DM - 2) / records["dm_error"]
    assert 0.6 < np.sqrt(np.mean(dm_sigmas**2)) < 1.4
    assert np.sqrt(np.mean(period_sigmas**2)) < 1.4


def test_the_errors_of_a_faint_wide_pulse_are_standard_deviations_too():
    shape = (16, 32, 64)
    records = np.array(
        [refined(noise(seed, shape) + pulse(14, 0.5 * TIMES[::2] ** 2, width=0.15, shape=shape)) for seed in range(80)]
    )
    sigmas = (records["acceleration_m_s2"] - LIGHT_M_S * PERIOD_S / DURATION_S**2) / records["acceleration_error_m_s2"]
    assert np.sqrt(np.mean(sigmas**2)) < 1.4


def test_a_lone_profile_has_about_its_true_snr():
    shape = (1, 1, 64)
    snrs = [refined(noise(seed, shape) + pulse(25, width=0.12, shape=shape))["snr"] for seed in range(40)]
    assert np.quantile(snrs, [0.1, 0.9]) == pytest.approx([25, 25], rel=0.5)


@pytest.mark.parametrize(("bins", "gain"), [(2, 1.0), (64, 1e-100), (64, 1e100)])
def test_two_bins_and_extreme_gains_give_a_finite_record(bins, gain):
    record = refined(gain * (noise(0, (8, 8, bins)) + 3 * (np.arange(bins) == 1)))
    assert record["snr"] > 10
    assert np.isfinite(record["evidence"]).all()


def test_noise_gains_nothing_from_the_search():
    records = np.array([refined(noise(seed, (32, 16, 32))) for seed in range(600)])
    assert np.mean((records["period_s"] != PERIOD_S) | (records["dm"] != DM)) <= 0.005
    assert np.mean(records["snr"] - records["file_snr"]) < 0.03
    assert records["masked_share"].mean() < 0.001


@pytest.mark.parametrize("multiple", [2, 3, 7, 11])
def test_a_fold_at_a_multiple_gives_the_true_period(multiple):
    pulses = [(n / multiple, 1.0) for n in range(multiple)]
    record = refined(noise() + pulse(width=0.2 / multiple, components=pulses))
    assert record["period_multiple"] == multiple
    assert record["period_s"] == pytest.approx(PERIOD_S / multiple)


def test_an_interpulse_is_no_multiple_and_counts_in_the_snr():
    record = refined(noise() + pulse(components=[(0.2, 1.0), (0.7, 0.6)]))
    assert record["period_multiple"] == 1
    assert record["snr"] == pytest.approx(30, rel=0.1)


def test_a_narrow_pulse_keeps_its_snr_and_is_accepted(bundle):
    shape = (16, 16, 512)
    cubes = [noise(seed, shape) + pulse(14, width=0.005, shape=shape) for seed in range(8)]
    assert np.mean([refined(cube)["snr"] for cube in cubes]) == pytest.approx(14, rel=0.12)
    assert {outcome(bundle, cube)[0] for cube in cubes} == {"accept"}


def with_burst(cube):
    cube[7] += 200 * pulse(1e3, -DM * TURNS_PER_DM, width=0.03)[0] / pulse(1e3).max()


def with_tone(cube):
    cube[:, 9] += 5 * np.sin(2 * np.pi * 3 * np.arange(64) / 64)


def with_weak_tone(cube):
    cube[:, 9] += 0.8 * np.sin(2 * np.pi * np.arange(64) / 64)


def with_noisy_sub_band(cube):
    cube[:, 20] += 100 * noise(1)[:, 0]


def with_nan_sub_band(cube):
    cube[:, 3] = np.nan


def with_spike_on_the_pulse(cube):
    cube[4, 5, 19] = 1e30


def with_infinity(cube):
    cube[4, 5, 0] = np.inf


@pytest.mark.parametrize(
    "spoil",
    [
        with_burst,
        with_tone,
        with_weak_tone,
        with_noisy_sub_band,
        with_nan_sub_band,
        with_spike_on_the_pulse,
        with_infinity,
    ],
)
def test_interference_and_bad_values_are_masked(bundle, spoil):
    cube = noise() + pulse()
    spoil(cube)
    record = refined(cube)
    assert record["snr"] == pytest.approx(30, rel=0.12)
    assert 0 < record["masked_share"] < 0.04
    assert outcome(bundle, cube)[0] == "accept"


def test_sub_bands_are_weighed_by_their_noise():
    record = refined(noise() * np.where(np.arange(32) % 3, 1, 4)[:, None] + pulse())
    assert record["snr"] > 1.6 * record["file_snr"]


@pytest.mark.parametrize("snr", [30, 300, 30_000])
@pytest.mark.parametrize(
    "gains",
    [
        1.0,
        np.isin(np.arange(32), [3, 11, 12])[:, None],
        np.arange(32)[:, None] == 9,
        (np.arange(32) >= 4) & (np.arange(32) < 8),
        np.random.default_rng(2).exponential(size=(8, 8)).repeat(4, axis=0).repeat(4, axis=1) ** 3,
        np.random.default_rng(3).lognormal(0, 2, (32, 1)),
    ],
    ids=["steady", "three spells", "one spell", "one scintle", "scintillating", "giant pulses"],
)
def test_the_pulsar_itself_is_never_masked(snr, gains):
    record = refined(noise() + pulse(snr, gains=gains))
    assert record["masked_share"] < 0.005
    assert record["snr"] > 0.8 * snr


def test_a_pulsar_is_not_given_up_for_stronger_interference_at_its_period():
    hum = pulse(60, -4 * TURNS_PER_DM, width=0.3, components=[(0.8, 1.0)])
    assert refined(noise() + pulse(20) + hum, dm=4.0)["dm"] == pytest.approx(4, abs=0.5)


def test_undispersed_red_noise_does_not_draw_the_dm_to_0():
    red = np.cumsum(noise(5, (32, 1, 64)), axis=2) * 0.15
    sheared = np.fft.irfft(np.fft.rfft(red) * np.exp(2j * np.pi * np.arange(33) * 6 * TURNS_PER_DM[:, None]))
    assert refined(noise() + pulse(width=0.03) + sheared, dm=6.0)["dm"] == pytest.approx(6, abs=0.5)


@settings(max_examples=40)
@given(shape=st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(3, 300)), seed=st.integers(0, 99))
def test_any_shape_of_cube_gives_a_finite_record(shape, seed):
    turns = np.linspace(0, seed / 50, shape[0])[:, None]
    record = refined(noise(seed, shape) + pulse(50, turns, width=0.2, shape=shape))
    assert all(np.isfinite(record[name]).all() for name in ("snr", "period_s", "dm", "evidence", "masked_share"))


def test_a_cube_with_no_finite_profile_is_refused():
    cube = noise()
    cube[..., 5] = np.nan
    with pytest.raises(BadCandidate, match="not finite"):
        refined(cube)


def test_the_files_own_fold_is_left_as_it_is():
    record = reduce_as_filed(fold_of(noise() + pulse(turns=TIMES)))[0]
    assert record["period_s"] == PERIOD_S
    assert record["snr"] < 5


def test_prepfolds_whole_bin_dm_is_refined_to_the_truth():
    header = read_candidate(SYNTHETIC / "pulsar_topo.pfd").header
    assert (header.dm, header.period_s) == (pytest.approx(85, abs=0.3), pytest.approx(0.0731, abs=1e-6))


SLOW = {"period_s": 1.0, "dm": 0.0}


@pytest.mark.parametrize(
    ("signal", "header", "expected"),
    [
        (pulse(), SLOW, ("review", "bright_unresolved")),
        (pulse(), {"dm": 0.0}, ("reject", "undispersed")),
        (pulse(turns=-DM * TURNS_PER_DM / 200), {"dm": 0.5}, ("reject", "undispersed")),
        (pulse(gains=np.arange(32) == 9), {}, ("reject", "narrow_band")),
        (pulse(gains=np.arange(32)[:, None] == 9), SLOW, ("reject", "brief")),
        (pulse(width=0.6), SLOW, ("reject", "no_pulse")),
        (pulse(turns=0.2 * np.sin(5 * TIMES)), SLOW, ("reject", "wandering")),
    ],
)
def test_a_bright_signal_is_reviewed_or_has_a_named_reason(bundle, signal, header, expected):
    assert outcome(bundle, noise() + signal, **header) == expected


def test_a_time_series_is_reviewed_and_never_accepted(bundle):
    shape = (32, 1, 64)
    assert outcome(bundle, noise(0, shape) + pulse(shape=shape))[0] == "review"
    assert outcome(bundle, noise(0, shape) + pulse(shape=shape), dm=0.0) == ("reject", "undispersed")
