from copy import deepcopy

import numpy as np
import pytest

from sifter import read_candidate
from sifter.formats import pfd
from sifter.formats.prepfold import align
from sifter.models.examples import simulate_examples
from sifter.producers.simulator.night import plan_night
from sifter.producers.simulator.render import to_fold, to_fold_with_cube, to_pfd
from sifter.producers.simulator.scenes import NONPULSAR_KINDS
from sifter.reduction.record import reduce
from support import read_csv, sifter


def test_the_truth_table_describes_every_file(night):
    truth = read_csv(night / "truth.csv")
    assert [row["path"] for row in truth] == sorted(path.name for path in night.glob("*.pfd"))
    assert {row["kind"] for row in truth} == {"pulsar", *NONPULSAR_KINDS}
    assert {int(row["beam"]) for row in truth} == set(range(1, 20))
    for row in truth[::20]:
        candidate = read_candidate(night / row["path"])
        header = candidate.header._replace(period_s=candidate.file_period_s, dm=candidate.file_dm)
        for name in ("period_s", "dm", "beam", "mjd", "ra_deg", "dec_deg"):
            assert getattr(header, name) == pytest.approx(float(row[name]), abs=1e-6)


def test_the_sky_drifts_through_the_beams_and_a_pulsar_stays_in_one_place(night):
    truth = read_csv(night / "truth.csv")
    mjd, ra = np.array([(row["mjd"], row["ra_deg"]) for row in truth if row["beam"] == "1"], float).T
    np.testing.assert_allclose(np.diff(np.unwrap(ra, period=360)), np.diff(mjd) * 360.9856, atol=1e-3)
    for source in {row["source"] for row in truth} - {""}:
        places = np.array([(row["ra_deg"], row["dec_deg"]) for row in truth if row["source"] == source], float)
        assert np.ptp(places, axis=0).max() < 0.4


def test_a_seed_gives_the_same_files_at_any_worker_count(tmp_path):
    for name, seed, workers in (("a", 1, 1), ("b", 1, 2), ("c", 2, 1)):
        sifter("simulate", "--out", tmp_path / name, "-n", 40, "--seed", seed, "--workers", workers, "--bands", 4)
    a, b, c = ([path.read_bytes() for path in sorted((tmp_path / name).iterdir())] for name in "abc")
    assert a == b != c
    assert "not empty" in sifter("simulate", "--out", tmp_path / "a", status=1).stderr


def test_files_hold_the_cubes_that_training_sees():
    night = plan_night(60, seed=3)
    for index in range(60):
        rng = night.generator(index)
        name, scene, pointing, _ = night.draw(rng, index)
        for_training = to_fold_with_cube(deepcopy(rng), scene)
        from_file = align(pfd.parse(memoryview(bytearray(to_pfd(rng, scene, pointing, name)))))
        np.testing.assert_allclose(reduce(from_file)["evidence"], reduce(for_training)["evidence"], atol=2e-3)


def test_a_cube_holds_the_planes_of_its_scene():
    night = plan_night(20, seed=3)
    for index in range(20):
        rng = night.generator(index)
        scene = night.draw(rng, index).scene
        profiles, _, delays = to_fold_with_cube(rng, scene).cube
        spectra = np.fft.rfft(profiles)[..., 1:-1] * np.exp(2j * np.pi * np.outer(delays, np.arange(1, 32)) / 64)
        for axis, plane in ((1, to_fold(scene).time_phase), (0, to_fold(scene).freq_phase)):
            np.testing.assert_allclose(spectra.sum(axis=axis), np.fft.rfft(plane)[:, 1:-1], atol=1e-6)


def test_pulsars_have_about_the_stated_snr_and_noise_is_searched():
    night = plan_night(1200, seed=4, pulsars=60)
    drawn = [night.draw(night.generator(index), index) for index in range(1200)]
    measured = [(one.truth, reduce(to_fold(one.scene))["snr"][0]) for one in drawn]
    ratios = [snr / truth.snr for truth, snr in measured if truth.period_ratio == "1/1" and truth.snr < 30]
    noise = [snr for truth, snr in measured if truth.kind == "noise"]
    assert 0.8 < np.median(ratios) < 1.1
    assert np.median(noise) > 4
    assert 7 < np.quantile(noise, 0.995) < 9.5


def test_training_examples_do_not_depend_on_the_worker_count():
    one, two = (simulate_examples(520, seed=5, workers=workers) for workers in (1, 2))
    assert one.records.tobytes() == two.records.tobytes()
    assert 0.2 < one.is_pulsar.mean() < 0.4
