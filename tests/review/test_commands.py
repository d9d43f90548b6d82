"""`show`, `export` and `regroup`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from review.hostile import HOSTILE_NAMES, HOSTILE_TEXT
from sources.handmade import add_to_store

from driving import give_knowledge
from sifter import read_candidate
from sifter.formats.files import Reader
from sifter.pipeline.records import Recovered, load_record
from sifter.reduction.record import reduce_as_filed
from sifter.review.explanation import why
from sifter.review.exports import export
from sifter.review.panels import draw_up
from sifter.sources.birdies import read_birdies
from sifter.store import candidates
from sifter.store.database import connect
from sifter.store.labels import add_label
from sifter.store.reports import write_reports
from support import SYNTHETIC, read_csv, sifter, verdicts_by_name


def stored(folder, name):
    with connect(folder) as connection:
        return candidates.find_path(connection, f"/night/{name}")


def test_show_judges_and_draws_a_file_alone(tmp_path):
    said = sifter("show", SYNTHETIC / "pulsar.pfd", cwd=tmp_path).stdout
    assert all(words in said for words in ("the CNN scores it", "+ Dispersion: beats DM 0"))
    dm = re.search(r"^DM +([\d.]+).* pc/cm³$", said, re.MULTILINE)[1]
    assert dm == f"{read_candidate(SYNTHETIC / 'pulsar.pfd').header.dm:.{len(dm.partition('.')[2])}f}"
    darkness = 1 - imread(tmp_path / "pulsar.pfd.sifter.png")[300:700, 85:360, :3].mean(axis=(0, 2))
    assert abs(darkness[:140].argmax() - 65) < 8  # The pulse runs up the time plot at phase 0.5.


def test_show_takes_a_sources_id_and_says_why(folder, tmp_path):
    said = sifter("show", folder, f"S{stored(folder, 'mains.pfd').id[:12]}", "--out", tmp_path / "a.png").stdout
    assert "Accepted: " in said
    assert "Cluster: shared with 2 more, 1 of them passed" in said
    assert "at the birdie of 50 Hz (site.birds, line 1)" in said


def test_show_finds_a_merged_source_by_its_old_id_and_gives_its_history(records, tmp_path):
    """Two sources are one once a pointing table has put them at one place."""

    def update_tables():
        with connect(tmp_path, write=True) as connection:
            write_reports(connection, tmp_path)

    rows = records[[0, 0]]
    rows["ra_deg"][1], rows["mjd"][1], rows["snr"][1] = 100, rows["mjd"][0] + 2, 30
    add_to_store(tmp_path, rows, "accept", ["/night/bright.pfd", "/night/faint.pfd"])
    update_tables()
    kept, old = (row["source_id"] for row in read_csv(tmp_path / "sources.csv"))
    (table := tmp_path / "pointings.csv").write_text("observation,ra_deg,dec_deg\nfaint,10,-20\n")
    give_knowledge(tmp_path, pointings=table)
    update_tables()
    said = " ".join(sifter("show", tmp_path, old, "--out", tmp_path / "a.png").stdout.split())
    assert said.startswith("bright.pfd accept")
    assert f"Source {kept}: new, 2 folds" in said
    assert "Detections 2 independent, confirmed on another night Nights 2023-02-24, 2023-02-26 Beams 3" in said
    assert f"Earlier ids {old}" in said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["abcdef12"], "give its result folder"),
        (["results", "abcdef12"], "holds no candidate"),
        (["results/site.birds"], "not a PRESTO fold"),
    ],
)
def test_show_names_the_cause_when_it_cannot(folder, arguments, cause):
    assert cause in sifter("show", *arguments, status=1, cwd=folder.parent).stderr


@pytest.mark.parametrize(
    ("reason", "cnn", "words"),
    [
        ("cnn_sure", 0.5, "but the CNN would take it"),
        ("clustering_sure", 1.0, "but the clustering would take it"),
        ("both_sure", 0.5, "but the CNN and the clustering would take it"),
        ("outlier", 1.0, "a significant outlier"),
        ("low_score", 1.0, "Rejected: the CNN scores it 1.00"),
        ("high_score", None, "Accepted: with no fold for the CNN"),
    ],
)
def test_the_page_gives_the_stored_reason_whatever_the_scores(folder, reason, cnn, words):
    assert words in why(stored(folder, "first.pfd")._replace(verdict_reason=reason, cnn_score=cnn))


def test_show_gives_what_refining_found_or_else_the_files_own_fold(refined_folder, tmp_path):
    def show(*options, status=0):
        return sifter("show", refined_folder, tmp_path / "binary.pfd", *options, status=status, cwd=tmp_path)

    def pulse_column(name):
        return (1 - imread(tmp_path / name)[300:700, 85:225, :3].mean(axis=(0, 2))).argmax()

    said = show().stdout
    assert "12.345679(23) ms" in said
    assert all(words in said for words in ("91.23 ± 0.46 pc/cm³", "-12.3 ± 1.2 m/s²", "12.5% of", "3 times the period"))
    assert re.search("^File's DM +85.84 pc/cm³$", said, re.MULTILINE)
    said = show("--as-filed").stdout
    assert re.search("^DM +85.84 pc/cm³$", said, re.MULTILINE)
    assert not re.search("±|77.7|Masked", said)
    assert pulse_column("binary.pfd.sifter.png") - pulse_column("binary.pfd.as-filed.sifter.png") > 25

    (tmp_path / "binary.pfd").unlink()
    assert "binary.pfd has moved or changed" in show("--as-filed", status=1).stderr


@pytest.mark.parametrize("was_refined", [False, True])
def test_planes_that_are_read_again_are_those_that_were_judged(was_refined, tmp_path, monkeypatch):
    def refine(fold):
        refined = reduce_as_filed(fold)
        refined["masked_share"], refined["planes"] = 0, 255 - refined["planes"]
        return refined

    monkeypatch.setattr("sifter.pipeline.records.reduce", refine)
    identity, fold = Reader().read(str(SYNTHETIC / "noise.pfd"))
    judged = refine(fold) if was_refined else reduce_as_filed(fold)
    add_to_store(tmp_path, judged, "reject", [SYNTHETIC / "noise.pfd"], [identity])
    with connect(tmp_path) as connection:
        assert candidates.arrays(connection, 1)[1] is None
        assert (load_record(connection, identity)["planes"] == judged["planes"]).all()


def test_a_fold_with_one_sub_band_is_a_time_series_even_if_its_frequency_is_known(tmp_path):
    record = reduce_as_filed(Reader().read(str(SYNTHETIC / "series.pfd"))[1])
    record["centre_mhz"], record["bandwidth_mhz"] = 1400, 300
    add_to_store(tmp_path, record, "accept", ["/night/scrunched.ar"])
    assert stored(tmp_path, "scrunched.ar").time_series == 1


def test_a_pulse_that_drifts_late_peaks_at_a_longer_period(records):
    record = records[[0]]
    phase, time = np.meshgrid(np.arange(64) / 64, np.arange(64) / 64 - 0.5)
    record["planes"][0, 0] = 80 + 100 * np.exp(-0.5 * ((phase - 0.5 - 0.1 * time) / 0.02) ** 2)
    low, high, values = draw_up(Recovered(record, True)).period_curve
    expected_ms = 1e3 * 0.1 * record["period_s"][0] ** 2 / record["duration_s"][0]
    assert np.linspace(low, high, len(values))[values.argmax()] == pytest.approx(expected_ms, rel=0.2)


def test_export_writes_every_format(folder):
    for name, label in (("third.pfd", "T2_CAND"), ("noise1.pfd", "T1_CAND"), ("first.pfd", "RFI")):
        add_label(folder, "ada", stored(folder, name).id, f"/night/{name}", label)
    sifter("export", folder, "--top", 1)
    out = folder / "export"
    for name, count in (("verdicts", 12), ("sources", 6), ("labels", 3)):
        text, binary = pd.read_csv(out / f"{name}.csv"), pd.read_parquet(out / f"{name}.parquet")
        assert (len(text), list(text.columns), list(text["id"])) == (count, list(binary.columns), list(binary["id"]))
    assert (out / "clfresult.txt").read_text().splitlines()[0] == "/night/first.pfd 0.990000"

    targets = read_csv(out / "followup.csv")
    assert [Path(row["path"]).stem for row in targets] == ["noise1", "third", "second"]
    third = targets[1]
    assert third["position"] == "04:40:00.0 -20:00:00"
    assert (third["period_s"], third["period_frame"]) == ("0.91", "barycentric")
    assert (third["prepfold"], "file has moved" in third["prepfold_note"]) == ("", True)
    assert all(imread(out / row["plot"]).std() > 0.05 for row in targets)


def test_learnt_birdies_are_exported_as_a_zaplist(folder, records, tmp_path):
    hum = records[[7] * 30]
    hum["period_topo_s"], hum["ra_deg"], hum["dm"] = 1 / 60, np.arange(30) * 5 + 1, np.geomspace(1, 900, 30)
    hum["duty_cycle"] = 0.25
    add_to_store(folder, hum, "reject", [f"/night/hum{n}.pfd" for n in range(30)])
    (path,) = export(folder, tmp_path, ["zaplist"], 0)
    birdies = read_birdies(path)
    assert [birdie.frequency_hz for birdie in birdies] == pytest.approx([60, 120, 180, 240])
    assert birdies[3].width == pytest.approx(4 * birdies[0].width)
    assert 3 < birdies[0].width * hum["duration_s"][0] < 6  # A tone spills over several Fourier bins.


def test_a_pointing_table_gives_the_true_position_and_a_name(folder, records, tmp_path):
    lost = records[[6]]
    lost["ra_deg"], lost["dec_deg"] = 160, -2
    add_to_store(folder, lost, "accept", ["/night/scan7_DM90.pfd"])
    assert "J1040-2000?" in sifter("regroup", folder).stdout
    assert verdicts_by_name(folder)["scan7_DM90.pfd"]["known_pulsar"] == ""
    (table := tmp_path / "pointings.csv").write_text("observation,ra,dec\nscan7,10:40:00,-20:00:00\n")
    assert "position of 1 of 13 candidates" in sifter("regroup", folder, "--pointings", table).stdout
    assert verdicts_by_name(folder)["scan7_DM90.pfd"]["known_pulsar"] == "J1040-2000"


def test_with_no_catalogue_the_summary_says_so(records, tmp_path):
    add_to_store(tmp_path, records[:1], "accept", ["/night/a.pfd"])
    assert "No pulsar catalogue was found" in sifter("regroup", tmp_path, env={}).stdout


def test_hostile_text_stays_text_in_tables_commands_plots_and_the_terminal(hostile_folder, tmp_path):
    add_label(hostile_folder, "@SUM(A1)", stored(hostile_folder, HOSTILE_NAMES[4]).id, "/night/x", "T1_CAND")
    written = list(export(hostile_folder, tmp_path / "out", ["csv", "parquet", "pics", "followup"], 9))
    texts = [cell for path in written if path.suffix == ".csv" for row in read_csv(path) for cell in row.values()]
    assert {f"'{HOSTILE_TEXT}", "'@SUM(A1)"} <= set(texts)
    assert not [cell for cell in texts if cell.startswith(("=", "@", "+"))]
    assert HOSTILE_TEXT in set(pd.read_parquet(tmp_path / "out/sources.parquet")["known_pulsar"])
    assert len((tmp_path / "out/clfresult.txt").read_text().splitlines()) == len(HOSTILE_NAMES)
    assert "\x1b" not in sifter("regroup", hostile_folder).stdout


def test_a_rejects_planes_come_back_from_the_archive_of_a_night_without_files(tmp_path):
    sifter("simulate", "--archive", tmp_path / "archive", "-n", 40, "--workers", 1)
    sifter("replay", tmp_path / "archive", "--out", tmp_path / "out", "--workers", 1)
    with connect(tmp_path / "out") as connection:
        reject = candidates.sample_rejects(connection, 40)[-1]
        assert candidates.arrays(connection, reject.number)[1] is None
        assert load_record(connection, reject.id)["planes"].std() > 5
