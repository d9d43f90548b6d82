import json
import subprocess
import sys

import numpy as np
import pytest

import sifter as package
from sifter import SifterError
from sifter.formats.features import read_features
from support import SYNTHETIC, read_csv, sifter

NAMES = [f"{curve} {moment}" for curve in ("Profile", "DM") for moment in ("mean", "stdev", "skewness", "kurtosis")]


def make_table(count, seed):
    rng = np.random.default_rng(seed)
    is_pulsar = rng.random(count) < 0.15
    features = rng.normal(np.where(is_pulsar[:, None], 4.0, 1.0), 0.6, (count, 8))
    features[:, [3, 7]] = features[:, [2, 6]] ** 2 + rng.random((count, 2))
    return features.round(5), is_pulsar


FEATURES, IS_PULSAR = make_table(40, 0)
ROWS = [[*map(str, values), str(int(label))] for values, label in zip(FEATURES, IS_PULSAR, strict=True)]
HEADED = [[*NAMES, "target_class"], *ROWS]


def text(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def save(path, features, is_pulsar=None):
    np.savetxt(path, features if is_pulsar is None else np.column_stack([features, is_pulsar]), "%.5f", ",")
    return path


SAVED = {
    "plain": text(ROWS),
    "bare CR": text(ROWS, end="\r"),
    "header, BOM and CRLF": "\ufeff" + text(HEADED, end="\r\n"),
    "title and empty rows": "Candidates of the north\n\n" + text(HEADED, end="\n,,,,,,,,\n"),
    "semicolons and decimal commas": text(HEADED, ";").replace(".", ","),
    "units under the header": text([HEADED[0], ["(counts)"] * 8 + [""], *ROWS]),
    "tabs": text(HEADED, "\t"),
    "spaces": text(ROWS, "   "),
    "quoted": text([[f'"{cell}"' for cell in row] for row in HEADED]),
    "trailing separator": text(ROWS, end=",\n"),
    "label first": text([[row[8], *row[:8]] for row in ROWS]),
    "labels in words": text([[*row[:8], "Pulsar" if row[8] == "1" else "RFI"] for row in ROWS]),
    "columns reversed": text([row[::-1] for row in HEADED]),
    "kurtosis first": text([[row[i] for i in (0, 1, 3, 2, 4, 5, 7, 6, 8)] for row in ROWS]),
    "pandas index": text([[str(n - 1) if n else "", *row] for n, row in enumerate(HEADED)]),
    "pandas with no names": text([["", *map(str, range(9))], *([str(n), *row] for n, row in enumerate(ROWS))]),
    "file names": text([[f"beam{n}.pfd", *row] for n, row in enumerate(ROWS)]),
    "ARFF": "% made\n@RELATION x\n" + "@attribute a numeric\n" * 8 + "@data\n" + text(ROWS, end=",%/a/b.pfd\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(way, tmp_path):
    (tmp_path / "table.csv").write_bytes(SAVED[way].encode())
    table = read_features(tmp_path / "table.csv")
    assert np.array_equal(table.features, FEATURES)
    assert (table.labels, table.faults) == (list(IS_PULSAR), {})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not a feature table"),
        (text([row[:6] for row in ROWS]), "6 columns of features"),
        (text([row[1:] for row in ROWS]), "7 columns of features"),
        (text([[*row[:8], "2.5"] for row in ROWS]), "9 columns of features"),
    ],
    ids=["empty", "six", "seven and a label", "nine"],
)
def test_other_tables_are_refused_by_cause(content, cause, tmp_path):
    (tmp_path / "table.csv").write_text(content)
    with pytest.raises(SifterError, match=cause):
        read_features(tmp_path / "table.csv")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A table, and a model made from it by a process that cannot import TensorFlow."""
    folder = tmp_path_factory.mktemp("table")
    table = save(folder / "table.csv", *make_table(800, 1))
    script = "import sys; sys.modules.update(tensorflow=None, keras=None); from sifter.cli import main; main()"
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "train", table, "--out", folder / "model"], text=True
    )
    assert "Cross-validation on 800 candidates" in printed
    assert printed.splitlines()[-1].startswith("Use the new model")
    return table, folder / "model"


def test_a_run_gives_each_row_a_verdict_and_quarantines_faulty_rows(trained, tmp_path):
    rows = [row[:8] for row in ROWS]
    rows[2][4], rows[5][0] = "", "#DIV/0!"
    (tmp_path / "new.csv").write_text(text([NAMES, *rows]))
    for _ in range(2):
        sifter("run", tmp_path / "new.csv", "--out", tmp_path / "out", "--model", trained[1], status=3)
    verdicts = {int(row["path"].split("#")[-1]): row for row in read_csv(tmp_path / "out/verdicts.csv")}
    assert {n: row["verdict"] == "accept" for n, row in verdicts.items()} == {
        n: label for n, label in enumerate(IS_PULSAR, 1) if n not in (3, 6)
    }
    assert verdicts[1]["cnn_score"] == verdicts[1]["period_s"] == ""
    empty, word = read_csv(tmp_path / "out/quarantine.csv")
    assert (empty["path"], word["path"]) == (f"{tmp_path}/new.csv#3", f"{tmp_path}/new.csv#6")
    assert "line 4: column 5 is empty" in empty["reason"]
    assert "'DIV/0!', which is not a number" in word["reason"]


def test_evaluation_leaves_out_what_the_model_learnt_from(trained, tmp_path):
    table, model = trained
    assert "trained on all these" in sifter("evaluate", table, "--model", model, status=1).stderr
    other = save(tmp_path / "other.csv", *make_table(160, 2))
    result = json.loads(sifter("evaluate", table, other, "--model", model, "--json").stdout)
    merged = result["branches"]["merged"]
    assert (result["left_out_as_learnt"], merged["pulsars"] + merged["nonpulsars"]) == (800, 160)
    assert merged["f1"]["value"] > 0.95
    assert set(result["branches"]) == {"merged", "clustering"}


def test_a_bundle_refuses_features_of_another_kind(trained, tmp_path):
    table, model = trained
    other = save(tmp_path / "other.csv", FEATURES * [1, 1, 1, 1, 1, 500, 1, 1])
    for paths, bundle, cause in (
        (table, None, "trained on folds"),
        (SYNTHETIC, model, "trained on a feature table"),
        (other, model, "another kind .* column 6"),
    ):
        with pytest.raises(SifterError, match=cause):
            package.sift(paths, tmp_path / "out", model=bundle)
    assert not (tmp_path / "out" / "store.sqlite").exists()
    assert "no label column" in sifter("train", other, "--out", tmp_path / "model", status=1).stderr


def test_htru2_reads_the_same_in_its_three_forms(real_data):
    first, *others = (
        read_features(real_data / "tables" / n) for n in ("HTRU_2.csv", "HTRU_2.arff", "pulsar_stars.csv")
    )
    assert (first.features.shape, sum(first.labels)) == ((17_898, 8), 1639)
    assert all(np.array_equal(first.features, other.features) and first.labels == other.labels for other in others)
