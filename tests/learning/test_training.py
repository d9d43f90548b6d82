import re
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import sifter as package
from sifter.base.arrays import join_rows
from sifter.formats.files import Reader
from sifter.models.augmentation import mix_planes, mix_pulsars
from sifter.models.examples import simulate_examples
from sifter.models.training import epoch_rows
from sifter.pipeline import stages
from sifter.reduction.record import reduce
from sifter.scoring.bundle import load_bundle
from support import SYNTHETIC, sifter


@pytest.fixture(scope="module")
def examples():
    return simulate_examples(200, seed=8, workers=1)


def run_script(script):
    """TensorFlow stays out of the test process, which forks."""
    return subprocess.check_output([sys.executable, "-c", script], text=True, stderr=subprocess.DEVNULL)


def test_the_shipped_onnx_agrees_with_keras_and_the_paper_networks_export():
    printed = run_script("""
import numpy as np
from sifter.scoring.bundle import load_bundle
from sifter.models.examples import simulate_examples
from sifter.models.export import export, feed
from sifter.models.networks import build_autoencoder, build_cnn
from sifter.models.presets import PRESETS

def report(network, model):
    print(np.abs(network(records) - np.asarray(model(feed(model, records)))).max(), network(records).shape[1])

records, bundle, paper = simulate_examples(200, seed=8, workers=1).records, load_bundle(), PRESETS["paper"]
report(bundle.cnn, build_cnn(PRESETS["default"].cnn, bundle.cnn_weights))
for model in (build_cnn(paper.cnn), build_autoencoder(paper.encoder)[0]):
    report(export(model, records[:2]), model)
""")
    errors, outputs = np.array(printed.split(), float).reshape(3, 2).T
    assert errors.max() < 1e-4
    assert list(outputs) == [1, 1, 64]


def test_mixed_pulsars_have_one_centred_pulse(examples):
    bright = np.flatnonzero(examples.is_pulsar & (examples.records["snr"] > 20))
    mixed = mix_pulsars(np.random.default_rng(0), examples.records, bright, 20)
    assert len({record["planes"].tobytes() for record in mixed}) == 20
    assert np.median(np.abs(mixed["profile"].argmax(axis=1) - 32)) <= 2
    assert np.median(mixed["snr"]) > 15
    three = examples.records["planes"][:3].astype(float)
    np.testing.assert_allclose(
        mix_planes(three, np.array([0.5, 0.3, 0.2])), 0.5 * three[0] + 0.3 * three[1] + 0.2 * three[2]
    )


def test_one_seed_rebuilds_one_bundle_from_scratch_and_it_sifts(tmp_path, examples):
    for name, workers in (("a", 1), ("b", 2)):
        options = ("--simulated", 2500, "--epochs", 3, "--seed", 3, "--workers", workers)
        sifter("train", "--from-scratch", "--out", tmp_path / name, *options)
    first, second = (load_bundle(tmp_path / name) for name in "ab")
    assert first.identity == second.identity
    scores = stages.judge(first, examples.records)["score"]
    assert roc_auc_score(examples.is_pulsar, scores) > 0.9
    assert len(package.sift(SYNTHETIC, model=tmp_path / "a").results) == 10
    assert "not empty" in sifter("train", "--from-scratch", "--out", tmp_path / "a", status=1).stderr


def test_fine_tuning_follows_a_correction_keeps_what_was_learnt_and_compares(bundle, night, examples, tmp_path):
    corrected, alike = SYNTHETIC / "pulsar.pfd", SYNTHETIC / "pulsar_topo.pfd"
    (tmp_path / "list.txt").write_text(f"{corrected} 0\n")
    options = ("--out", tmp_path / "model", "--simulated", 2500, "--inject", 1, "--splits", 2)
    printed = sifter("train", night, tmp_path / "list.txt", *options).stdout
    tuned = load_bundle(tmp_path / "model")
    assert tuned.training["fine_tuned_from"] == bundle.identity
    assert len(tuned.learnt_ids) == 421
    assert "Cross-validation on 421 candidates" in printed
    assert f"old, {bundle.identity}" in printed
    assert "2,000 simulated folds that neither model has seen" in printed
    assert re.fullmatch(r"(Switch|Keep the old|Too few labels).* mends \d+ .* breaks \d+.*", printed.splitlines()[-1])
    records = join_rows([reduce(Reader().read(str(path))[1]) for path in (corrected, alike)])
    assert list(stages.judge(bundle, records)["verdict"]) == ["accept", "accept"]
    assert stages.judge(tuned, records)["score"].max() < 0.1
    assert set(stages.judge(tuned, records)["verdict"]) == {"review"}  # No model may reject so bright a pulsar.
    assert roc_auc_score(examples.is_pulsar, stages.score(tuned, examples.records)) > 0.98


def test_a_few_corrections_are_repeated_more_than_other_labels():
    is_correction = np.arange(91) < 2
    counts = np.bincount(epoch_rows(27_600, is_correction))
    assert set(counts[:27_600]) == {1}
    assert list(counts[27_600:]) == [200] * 2 + [20] * 89


def test_too_few_labels_without_the_simulator_are_refused(tmp_path):
    (tmp_path / "list.txt").write_text(f"{SYNTHETIC}/pulsar.pfd 1\n{SYNTHETIC}/noise.pfd 0\n")
    assert (
        "too few" in sifter("train", tmp_path / "list.txt", "--out", tmp_path / "m", "--simulated", 0, status=1).stderr
    )
