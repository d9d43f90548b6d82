"""These files are development data: they guided the design, and these tests hold every model to them."""

import pytest
from sklearn.metrics import average_precision_score

from sifter import read_candidate
from support import SYNTHETIC, read_csv, sifter, verdicts_by_name


@pytest.fixture(scope="module")
def judged(real_data, tmp_path_factory):
    """Each row of labels.csv, joined with its row of verdicts.csv."""
    out = tmp_path_factory.mktemp("real")
    sifter("run", real_data / "pfd", real_data / "phcx", "--out", out)
    verdicts, labels = verdicts_by_name(out), read_csv(real_data / "labels.csv")
    assert len(verdicts) == len(labels)
    return [verdicts[row["path"].split("/")[-1]] | row for row in labels if row["label"] != "doubtful"]


def assert_meets(rows, precision, mistakes):
    is_pulsar = [row["label"] == "pulsar" for row in rows]
    assert average_precision_score(is_pulsar, [float(row["score"]) for row in rows]) >= precision
    assert sum((row["verdict"] == "accept") != truth for row, truth in zip(rows, is_pulsar, strict=True)) <= mistakes


def test_pfd_files_get_under_a_third_of_pics_resnets_11_mistakes(judged):
    rows = [row for row in judged if row["pics_resnet"]]
    assert len(rows) == 105
    assert_meets(rows, precision=0.995, mistakes=3)


def test_phcx_files_are_judged_by_the_same_model(judged):
    assert_meets([row for row in judged if row["path"].startswith("phcx")], precision=0.98, mistakes=2)


def test_no_pulsar_folded_with_one_sub_band_is_rejected(judged):
    verdicts = [row["verdict"] for row in judged if row["path"].startswith("pfd") and not row["pics_resnet"]]
    assert len(verdicts) == 9
    assert "reject" not in verdicts


def test_few_non_pulsars_go_to_review(judged):
    verdicts = [row["verdict"] for row in judged if row["label"] == "nonpulsar"]
    assert verdicts.count("review") <= 0.05 * len(verdicts)


def test_a_real_search_loses_no_clear_pulsar_and_has_no_interference_accepted(real_data, tmp_path):
    sifter("run", real_data / "searched", "--out", tmp_path)
    verdicts = verdicts_by_name(tmp_path)
    for truth in read_csv(real_data / "searched" / "truth.csv"):
        row = verdicts[truth["path"]]
        assert row["time_series"] == str(int("_dat_" in truth["path"]))
        if truth["label"] == "nonpulsar":
            assert row["verdict"] != "accept", truth["path"]
        elif truth["label"] == "pulsar" and float(truth["prepfold_sigma"]) >= 10:
            assert row["verdict"] != "reject", truth["path"]


def test_spoilt_and_unresolved_folds_of_pulsars_are_kept(real_data, tmp_path):
    sifter("run", real_data / "faults" / "folds", "--out", tmp_path)
    rows = verdicts_by_name(tmp_path)
    assert len(rows) == 10
    for name, row in rows.items():
        assert row["verdict"] in (("accept", "review") if name.startswith("unresolved") else ("accept",)), name
    for name in ("burst", "noisy_sub_band", "nan_sub_band", "spike"):
        assert float(rows[f"{name}.pfd"]["snr"]) == pytest.approx(50, rel=0.1)
    unspoilt = read_candidate(SYNTHETIC / "msp.pfd").snr
    for name in ("drift", "orbit"):
        assert float(rows[f"{name}.pfd"]["snr"]) == pytest.approx(unspoilt, rel=0.1)
    assert float(rows["short_position.pfd"]["dec_deg"]) == pytest.approx(13 + 29 / 60)
