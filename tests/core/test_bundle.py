import json
import shutil

import numpy as np
import pytest

from sifter import SifterError
from sifter.models.examples import simulate_examples
from sifter.pipeline import stages
from sifter.scoring.bundle import load_bundle
from support import ROOT

SHIPPED = ROOT / "models" / "shipped"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "model")


def test_the_shipped_bundle_is_small_and_holds_no_pickle():
    files = list(SHIPPED.iterdir())
    assert sum(file.stat().st_size for file in files) < 10e6
    assert {file.suffix for file in files} == {".json", ".npy", ".onnx"}
    assert all(np.load(file, allow_pickle=False).size for file in SHIPPED.glob("*.npy"))


def test_a_saved_bundle_keeps_its_identity(bundle, small_unit_model, tmp_path):
    bundle.save(tmp_path)
    assert load_bundle(tmp_path).identity == bundle.identity != load_bundle(small_unit_model).identity


@pytest.mark.parametrize("name", ["cnn.onnx", "encoder.onnx", "reference_points.npy"])
def test_a_changed_file_is_refused(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-1])
    with pytest.raises(SifterError, match=f"{name} does not match its checksum"):
        load_bundle(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "format 99"),
        ({"feature_kind": "other"}, "trained on 'other' features"),
        ({"merging": {}}, "damaged"),
        ({"unit_size": 0}, "unit_size"),
    ],
)
def test_a_manifest_that_does_not_suit_is_refused(folder, change, message):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(SifterError, match=message):
        load_bundle(folder)


def test_a_folder_that_is_no_bundle_is_refused(tmp_path):
    with pytest.raises(SifterError, match="not a model bundle"):
        load_bundle(tmp_path)


@pytest.mark.parametrize("stage", [stages.score, stages.fuse])
def test_a_rows_result_does_not_depend_on_its_batch(bundle, stage):
    records = simulate_examples(45, seed=99, workers=1).records
    chunks = np.concatenate([stage(bundle, chunk) for chunk in np.split(records, [0, 1, 4, 21])])
    assert np.array_equal(chunks, stage(bundle, records))
