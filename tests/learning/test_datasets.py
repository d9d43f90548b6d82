import shutil
from pathlib import Path

import numpy as np
import pytest
from made_files import make_fold, pulsar_cube

import sifter as package
from sifter import SifterError
from sifter.models.datasets import Injections, load_dataset
from sifter.models.splits import deal_folds, find_groups
from sifter.producers.simulator.injection import inject
from sifter.reduction.record import reduce
from sifter.store.labels import add_label
from support import SYNTHETIC

LABELS = {"pulsar.pfd": True, "msp.pfd": True, "noise.pfd": False, "zero_dm.pfd": False}


@pytest.fixture
def classes(tmp_path):
    """HTRU1's layout."""
    for name, is_pulsar in LABELS.items():
        (folder := tmp_path / "my data" / ("pulsars" if is_pulsar else "RFI")).mkdir(parents=True, exist_ok=True)
        shutil.copy(SYNTHETIC / name, folder)
    return tmp_path / "my data"


def labels_in(*paths, **options):
    about = load_dataset(paths, workers=1, **options).about
    return {name.replace("#", "/").split("/")[-1]: label for name, label in about[["name", "is_pulsar"]].tolist()}


def test_class_folders_are_labels(classes):
    assert labels_in(classes) == labels_in(classes / "pulsars", classes / "RFI") == LABELS
    shutil.copy(SYNTHETIC / "series.pfd", classes)
    with pytest.raises(SifterError, match=r"series\.pfd has no label"):
        labels_in(classes)


@pytest.mark.parametrize(
    "content",
    [
        "pulsars/pulsar.pfd 1\npulsars/msp.pfd 1\nRFI/noise.pfd 0\nRFI/zero_dm.pfd 0\n",
        "My labels\r\n\r\npulsar.pfd\t1\r\n/elsewhere/msp.pfd\t1.0\r\nnoise.pfd\t0\r\nzero_dm.pfd\t0\r\n",
        "Label;File;Note\nPulsar;pulsar.pfd;a b\npulsar;msp.pfd;\nnon-pulsar;noise.pfd;\n"
        "RFI;zero_dm.pfd;\ndoubtful;x.pfd;",
    ],
    ids=["list", "bare names", "csv"],
)
def test_lists_are_labels(classes, content):
    (classes / "list.txt").write_bytes(content.encode())
    assert labels_in(classes / "list.txt") == LABELS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("pulsar.pfd 1\nmsp.pfd 0.97\n", "line 2: the label is '0.97'"),
        ("pulsar.pfd 1\npulsar.pfd 0\n", "differ in label"),
        ("gone.pfd 1\n", "can be used: .*No such file"),
    ],
)
def test_faulty_lists_are_refused_by_cause(classes, content, cause):
    (classes / "list.txt").write_text(content)
    with pytest.raises(SifterError, match=cause):
        labels_in(classes / "list.txt")


def test_reviewers_labels_are_labels(classes, tmp_path):
    for result in package.sift(classes, tmp_path / "out").results:
        label = "T1_CAND" if LABELS[Path(result.path).name] else "RFI"
        add_label(tmp_path / "out", "observer", result.id, result.path, label)
    assert labels_in(tmp_path / "out") == LABELS
    assert set(load_dataset([tmp_path / "out"]).about["id"]) == set(load_dataset([classes], workers=1).about["id"])


def test_arrays_are_read_once_their_band_is_known(tmp_path):
    candidates = {name: package.read_candidate(SYNTHETIC / name) for name in LABELS}
    arrays = {f"{n}_{p}_phase": getattr(c, f"{p}_phase") for n, c in candidates.items() for p in ("time", "freq")}
    np.savez(tmp_path / "planes.npz", **arrays)
    rows = [f"{n},{c.header.period_s},{c.header.dm},{int(LABELS[n])}\n" for n, c in candidates.items()]
    (tmp_path / "index.csv").write_text("id,period_s,dm,label\n" + "".join(rows))
    with pytest.raises(SifterError, match="--band"):
        labels_in(tmp_path)
    assert labels_in(tmp_path, band=(1051, 1499)) == LABELS
    records = load_dataset([tmp_path], (1051, 1499), workers=1).records
    np.testing.assert_allclose(records["file_snr"], [candidate.file_snr for candidate in candidates.values()])


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:70] + b"\xff" * 50 + data[120:]], ids=["empty", "hole"]
)
def test_damaged_arrays_are_refused_by_name(tmp_path, damage):
    np.savez_compressed(path := tmp_path / "planes.npz", a_time_phase=np.random.default_rng(0).random((8, 32)))
    path.write_bytes(damage(path.read_bytes()))
    (tmp_path / "index.csv").write_text("id,period_s,dm,label\na,0.1,50,1\n")
    with pytest.raises(SifterError, match=r"cannot read .*planes\.npz"):
        labels_in(tmp_path, band=(1051, 1499))


@pytest.mark.parametrize("named", [True, False])
def test_no_source_observation_or_background_is_split(night, named):
    dataset = load_dataset([night], injections=Injections(1), workers=1)
    sources = dataset.about["source"].copy()
    if not named:
        dataset.about["source"] = ""
    folds = deal_folds(dataset, 5, seed=0)
    for keys in (sources, dataset.about["observation"], dataset.about["id"], dataset.records["mjd"]):
        assert all(len(set(folds[keys == key])) == 1 for key in set(keys) - {""})
    assert np.bincount(folds[~dataset.is_injected]).min() > 70
    assert len(set(find_groups(dataset)[sources != ""])) == len(set(sources) - {""})


def test_an_injected_pulsar_has_about_the_stated_snr_and_spares_zapped_rows():
    rng, ratios = np.random.default_rng(0), []
    for seed in range(30):
        cube = 1e3 * pulsar_cube(seed, snr=0)
        cube[:, :3] = 7
        fold = make_fold(cube)
        fold = inject(rng, fold._replace(header=fold.header._replace(centre_mhz=1350, bandwidth_mhz=300)), 15)
        assert not np.ptp(fold.freq_phase[:3])
        np.testing.assert_allclose(fold.time_phase.sum(axis=0), fold.freq_phase.sum(axis=0), atol=1e-4)
        ratios.append(reduce(fold)["snr"][0] / 15)
    assert 0.8 < np.median(ratios) < 1.1
