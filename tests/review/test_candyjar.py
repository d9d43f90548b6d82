"""Trading with CandyJar, and what a result folder knows of PulsarX's candidates."""

import json
import math
import re
import shutil
from datetime import datetime

import numpy as np
import pytest
from made_archives import BINARY, CANDS, NOISE, PULSAR, PULSARX, trapum_labels
from made_files import made_records
from matplotlib.image import imread
from review.hostile import HOSTILE_NAMES, HOSTILE_TEXT
from sources.handmade import add_to_store

import sifter as package
from sifter.formats.candyjar import read_labels
from sifter.producers.watch import WatchProducer
from sifter.review.exports import export
from sifter.store.database import connect
from sifter.store.label_import import import_labels
from sifter.store.labels import CLASSES, add_imported_labels, add_label, training_labels
from support import SYNTHETIC, read_csv, sifter, verdicts_by_name

COLUMNS = (
    "pointing_id,beam_id,beam_name,source_name,ra,dec,gl,gb,mjd_start,utc_start,f0_user,f0_opt,f0_opt_err,f1_user,"
    "f1_opt,f1_opt_err,acc_user,acc_opt,acc_opt_err,dm_user,dm_opt,dm_opt_err,sn_fft,sn_fold,pepoch,maxdm_ymw16,"
    "dist_ymw16,pics_trapum_ter5,pics_palfa,png_path,metafile_path,filterbank_path,candidate_tarball_path"
)
NAMES = COLUMNS.split(",")
POSITION = r"\d\d:\d\d:\d\d\.\d+, -?\d\d:\d\d:\d\d\.\d+"


def load_as_candyjar_does(folder):
    """The rows, after checking each rule that CandyJar's readers hold a folder to."""
    header, *lines = (folder / "candidates.csv").read_bytes().decode("ascii").removesuffix("\n").split("\n")
    assert header.startswith(COLUMNS)
    rows = [dict(zip(header.split(","), line.split(","), strict=True)) for line in lines]
    for line, row in zip(lines, rows, strict=True):
        assert all(row.values()) and not re.search("utc_start|pointing_id|[\"'\r ]", line)
        assert all(0 <= int(row[name]) < 2**31 for name in NAMES[:2])
        assert all(re.fullmatch(r"NaN|-?[\d.]+(e[+-]\d+)?", row[name]) for name in NAMES[6:9] + NAMES[10:29])
        assert not any(row[name][0] in "=+-@" for name in (NAMES[3], *NAMES[29:]))
        assert re.fullmatch(POSITION, f"{row['ra']}, {row['dec']}")
        assert sum(row["png_path"] in other["png_path"] for other in rows) == 1
        assert row["png_path"][0] != "/" != row["metafile_path"][0]
        assert imread(folder / row["png_path"]).shape[:2] == (850, 1300)

        meta = json.loads((folder / row["metafile_path"]).read_text(), parse_constant=pytest.fail)
        start = datetime.strptime(row["utc_start"], "%Y-%m-%dT%H:%M:%S")
        assert datetime.strptime(meta["utc_start"], "%Y/%m/%d %H:%M:%S") == start
        assert {type(meta[name]) for name in ("bandwidth", "centre_frequency", "coherent_tsamp")} == {float}
        assert type(meta["incoherent_tsamp"]) is float
        assert {type(meta[name]) for name in ("project_name", "sb_id", "output_dir")} == {str}
        assert json.loads(meta["beamshape"]).keys() == {"x", "y", "angle"}
        assert re.fullmatch(f"(?!unset,)[^,]+, radec, {POSITION}", meta["boresight"])
        assert meta["beams"][row["beam_name"]].endswith(f", radec, {row['ra']}, {row['dec']}")
    scores = [float(row["pics_palfa"]) for row in rows]
    assert scores == sorted(scores, reverse=True)
    return rows


@pytest.fixture(scope="module")
def sifted(tmp_path_factory):
    package.sift([PULSARX, SYNTHETIC / "pulsar.pfd"], folder := tmp_path_factory.mktemp("sifted"), workers=1)
    return folder


@pytest.fixture
def results(sifted, tmp_path):
    return shutil.copytree(sifted, tmp_path / "results")


def standing(folder):
    list(export(folder, folder / "tables", ["csv"], 0))
    rows = read_csv(folder / "tables" / "labels.csv")
    return sorted((row["path"].rpartition("/")[2], row["reviewer"], row["label"]) for row in rows)


def test_an_export_has_pulsarxs_numbers_and_its_labels_come_back(results, tmp_path):
    pulsar = verdicts_by_name(results)[PULSAR.name]
    add_label(results, "Ann", pulsar["id"], pulsar["path"], "T2_CAND")
    sifter("export", results, "--format", "candyjar", "--out", out := tmp_path / "jar")
    rows = {row["candidate_tarball_path"].rpartition("/")[2]: row for row in load_as_candyjar_does(out)}
    assert rows.keys() == {PULSAR.name, BINARY.name, "pulsar.pfd"}
    binary = rows[BINARY.name]
    expected = {"gl": 3.83928, "gb": 1.686921, "f0_opt": 43.28854, "dm_user": 48, "sn_fft": 9.5, "dist_ymw16": 1256.5}
    assert {name: float(binary[name]) for name in expected} == pytest.approx(expected, rel=1e-5)
    assert float(binary["acc_opt"]) == pytest.approx(5020, rel=0.03)
    assert (float(binary["pepoch"]) - 60500.25) * 86400 == pytest.approx(32, abs=1e-3)
    assert (binary["beam_name"], binary["utc_start"]) == ("cfbf00000", "2024-07-09T06:00:00")

    (saved,) = out.glob("sifter_labels_*.csv")
    assert [(it.plot, it.label) for it in read_labels(saved, ["T2_CAND"])] == [
        (rows[PULSAR.name]["png_path"], "T2_CAND")
    ]
    saved.write_text(judged := saved.read_text().replace("UNCAT", "KNOWN_PSR"))
    list(export(results, out, ["candyjar"], None))
    assert saved.read_text() == judged
    sifter("label", results, "--from", saved, "--reviewer", "Bo")
    assert standing(results) == [
        (PULSAR.name, "Ann", "T2_CAND"),
        (PULSAR.name, "Bo", "T2_CAND"),
        (BINARY.name, "Bo", "KNOWN_PSR"),
        ("pulsar.pfd", "Bo", "KNOWN_PSR"),
    ]


def test_unknown_numbers_and_awkward_text_still_load(tmp_path):
    records = made_records(4)
    records["mjd"][2:], records["beam"][2:], records["ra_deg"][2:], records["dec_deg"][2:] = (
        6e4,
        7,
        (1, 359.9999999),
        -0.1,
    )
    paths = [f"/night/utc_start,{name}" for name in HOSTILE_NAMES[:4]]
    add_to_store(
        tmp_path, records, ["accept", "review", "review", "reject"], paths, observation=f"-pointing_id,{HOSTILE_TEXT}"
    )
    list(export(tmp_path, tmp_path / "jar", ["candyjar"], 4))
    rows = load_as_candyjar_does(tmp_path / "jar")
    assert [row["beam_name"] for row in rows] == ["cfbf90000", "cfbf90000", "cfbf00007", "cfbf90000"]


@pytest.mark.parametrize(("name", "kind"), [("candidates.csv", "candyjar"), ("labels.csv", "csv")])
def test_an_export_does_not_write_over_candyjars_own_files(name, kind, results, tmp_path):
    (tmp_path / name).write_text(text := trapum_labels({2: "RFI"})[1])
    with pytest.raises(package.SifterError, match="another --out"):
        list(export(results, tmp_path, ["pics", kind], None))
    assert (tmp_path / name).read_text() == text and not (tmp_path / "clfresult.txt").exists()


def test_a_surveys_labels_are_imported_once_and_those_without_a_candidate_are_listed(results, tmp_path):
    (tmp_path / "ann").mkdir()
    path = tmp_path / "ann" / "saved_full.csv"
    path.write_text(trapum_labels({2: "T1_CAND", 4: "UNCAT", 5: "RFI", 7: "NOISE"})[1])
    done = sifter("label", results, "--from", path, status=3)
    assert "3 labels. 2 match a candidate (2 new), and 1 do not" in done.stdout
    assert "line 4: RFI for plots/2024-07-09_FIELD_A_cfbf00000_00000095.png: no candidate" in done.stderr
    assert [row["labels"] for row in read_csv(results / "sources.csv") if row["path"] == str(PULSAR)] == ["T1_CAND"]

    path.write_text(trapum_labels({2: "T2_CAND", 7: "NOISE"})[1])
    (other := tmp_path / "other.csv").write_text(trapum_labels({2: "RFI"})[1])
    assert "(1 new, 1 of them changed)" in sifter("label", results, "--from", path, "--from", other).stdout
    expected = [(PULSAR.name, "ann/saved", "T2_CAND"), (PULSAR.name, f"{tmp_path.name}/other", "RFI")]
    assert standing(results) == sorted([*expected, (NOISE.name, "ann/saved", "NOISE")])

    other.write_text(trapum_labels({4: "RFI"})[1])
    assert "classification" in sifter("label", results, "--from", other, "--from", CANDS, status=1).stderr
    assert len(standing(results)) == 3


def test_imported_labels_of_one_source_do_not_overrule_each_other(tmp_path):
    records = np.repeat(made_records(1), 3)
    records["snr"] = 30, 20, 10
    ids = add_to_store(tmp_path, records, ["accept"] * 3, ["/a.ar", "/b.ar", "/c.ar"])
    add_imported_labels(tmp_path, "Ann", list(zip(ids, "abc", ["T1_CAND", "NB_PSR", "NOISE"], strict=True)))
    assert standing(tmp_path) == [("a.ar", "Ann", "T1_CAND"), ("b.ar", "Ann", "NB_PSR"), ("c.ar", "Ann", "NOISE")]
    assert [row["labels"] for row in read_csv(tmp_path / "tables" / "sources.csv")] == ["T1_CAND"]
    assert {it.path: it.is_pulsar for it in training_labels(tmp_path)} == {"/a.ar": True, "/b.ar": True, "/c.ar": False}
    add_label(tmp_path, "Ann", ids[0], "/a.ar", "KNOWN_PSR", ids[0])
    assert standing(tmp_path) == [("a.ar", "Ann", "KNOWN_PSR"), ("b.ar", "Ann", "NB_PSR"), ("c.ar", "Ann", "NOISE")]


def test_evaluate_measures_the_model_on_a_surveys_labels(tmp_path):
    (tmp_path / "saved.csv").write_text(trapum_labels({2: "T1_CAND", 4: "KNOWN_PSR", 5: "RFI", 7: "NOISE"})[1])
    done = sifter("evaluate", tmp_path / "saved.csv", "--archives", PULSARX, "--workers", 1, status=3)
    assert re.search(r"pulsars found +2 of 2", done.stdout) and re.search(r"false alarms +0 of 1", done.stdout)
    assert "saved.csv, line 4" in done.stderr


def test_the_example_labels_match_by_name_and_as_well_by_their_numbers(real_data, tmp_path):
    made = real_data / "psrfits" / "made"
    package.sift(made, tmp_path, workers=1)
    labels = read_labels(made / "candyjar_example" / "labels.csv", [kind.name for kind in CLASSES])
    renamed = [label._replace(plot=f"plots/{number}.png") for number, label in enumerate(labels)]
    with connect(tmp_path) as connection:
        assert import_labels(connection, tmp_path, "Ann", labels) == (23, 23, 0, [])
        assert import_labels(connection, tmp_path, "Ann", renamed) == (23, 0, 0, [])


def test_the_follow_up_sheet_gives_archives_a_pulsarx_line(results):
    list(export(results, results, ["followup"], None))
    rows = {row["path"].rpartition("/")[2]: row for row in read_csv(results / "followup.csv")}
    assert [(bool(rows[name]["prepfold"]), bool(rows[name]["pulsarx"])) for name in ("pulsar.pfd", BINARY.name)] == [
        (True, False),
        (False, True),
    ]
    _, dm, acceleration, frequency_hz, derivative, snr = map(float, rows[BINARY.name]["pulsarx"].split())
    assert (acceleration, frequency_hz) == (0, pytest.approx(1 / 0.0231007, rel=1e-5))
    assert (dm, derivative, snr) == pytest.approx((48, -7.22e-4, 28), rel=0.1)


def test_a_cands_that_comes_late_or_in_parts_is_taken_in_and_kept(sifted, tmp_path):
    night = shutil.copytree(PULSARX, tmp_path / "night", ignore=shutil.ignore_patterns("*.cands"))

    def run():
        package.sift(night, tmp_path / "out", workers=1)
        rows = verdicts_by_name(tmp_path / "out")
        return [(rows[path.name]["telescope"], rows[path.name]["search_snr"]) for path in (PULSAR, BINARY, NOISE)]

    assert run() == [("", "")] * 3
    assert math.isnan(package.read_candidate(night / PULSAR.name).search_snr)
    text = CANDS.read_text().replace("MeerKAT", "=MeerKAT")
    (night / CANDS.name).write_text(text[: text.index("27.12689")])
    said = sifter("show", tmp_path / "out", night / PULSAR.name, "--out", tmp_path / "a.png").stdout
    assert re.search(r"Telescope +=MeerKAT, beam 0", said) and re.search(r"Search S/N\W+9\.5", said)
    assert run() == [("'=MeerKAT", "9.5"), ("", ""), ("", "")]
    (night / CANDS.name).write_text(text)
    assert run() == [("'=MeerKAT", "9.5")] * 3
    (night / CANDS.name).unlink()
    (tmp_path / "out" / "verdicts.csv").unlink()
    assert run() == [("'=MeerKAT", "9.5")] * 3

    candidate, on_time = package.read_candidate(PULSAR), verdicts_by_name(sifted)[PULSAR.name]
    assert (candidate.telescope, candidate.search_snr) == (on_time["telescope"], float(on_time["search_snr"]))
    assert (candidate.telescope, candidate.search_snr) == ("MeerKAT", 9.5)


def test_a_run_counts_the_files_that_it_passes_over(tmp_path):
    night = shutil.copytree(PULSARX, tmp_path / "night")
    for name in ("a.ar.gz", "b.ar.gz", "a.png", "raw.fil", "._a.ar", "c.ar.part"):
        (night / name).touch()
    assert "\nPassed over: 2 .ar.gz, 1 .fil, 1 .part\n" in sifter("run", night, "--out", tmp_path / "out").stdout
    watch = WatchProducer([str(night)], 1.0)
    list(watch.look(lambda _: True))
    assert watch.counts.passed_over == {".ar.gz": 2, ".fil": 1, ".part": 1}
    shutil.rmtree(night)
    list(watch.look(lambda _: True))
    assert not watch.counts.passed_over
