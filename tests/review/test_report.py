"""`sifter report` and `export --night`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from lxml import html
from review.hostile import HOSTILE_TEXT
from sources.handmade import add_to_store

from sifter import open as open_folder
from sifter import sift
from sifter.base.errors import SifterError
from sifter.reduction.record import EVIDENCE
from sifter.review.exports import export
from sifter.review.report import write_report
from sifter.sources.coverage import Span, find_gaps
from sifter.store.database import connect
from sifter.store.labels import add_label
from support import SYNTHETIC, read_csv, sifter

TONIGHT, MJD = "2023-03-06", 60009.75  # The evening is at 18:00 UTC.


def noise(records, beams, minutes, mjd):
    """A reject from each beam at each of those minutes."""
    rows = records[[7] * (len(beams) * len(minutes))]
    rows["beam"], rows["mjd"] = np.repeat(beams, len(minutes)), mjd + np.tile(minutes, len(beams)) / 1440
    rows["dm"], rows["ra_deg"], rows["snr"] = 400 + np.arange(len(rows)), 300, 4
    for name in ("period_s", "period_topo_s", "period_bary_s"):
        rows[name] = np.random.default_rng(len(rows)).uniform(0.3, 3, len(rows))
    return rows


@pytest.fixture
def season(folder, records):
    """Beam 4 dies after the night before, and beam 2 stops for an hour. `first` and `known` are seen again."""
    again = records[[0, 6, 5, 3]]
    again["mjd"], again["beam"], again["snr"] = MJD + 0.01, 1, again["snr"] - 5
    again["ra_deg"][3], again["dm"][3] = 250, 600
    minutes = np.arange(0, 180, 3)
    parts = {
        "before": noise(records, [1, 2, 4], minutes[:2], MJD - 1),
        "beam1": noise(records, [1], minutes, MJD),
        "beam2": noise(records, [2], minutes[(minutes <= 60) | (minutes >= 120)], MJD),
    }
    for name, rows in parts.items():
        add_to_store(folder, rows, "reject", [f"/night/{name}_{n}.pfd" for n in range(len(rows))])
    names = ("first_confirmed", "known_again", "mains_again", "fresh")
    add_to_store(folder, again, "accept", [f"/night/{name}.pfd" for name in names])
    return folder


def sections(path):
    page = html.fromstring(path.read_text())
    return page, {it.get("id"): " ".join(" ".join(it.itertext()).split()) for it in page.iter("section")}


def test_the_report_tells_the_night(season):
    said = sifter("report", season).stdout
    assert f"The night of {TONIGHT}: 105 candidates. Sources: 1 new, 1 seen again, 1 known." in said
    page, text = sections(season / f"reports/{TONIGHT}.html")
    assert text["coverage"].endswith("1 64 6.2% 2 41 0.0% 19:00 to 20:00")
    assert all(words in text["confirmed"] for words in ("first_confirmed.pfd", "Seen before 2023-02-24"))
    assert "fresh.pfd" in text["new"]
    assert "J1040-2000" in text["known"]
    assert "birdie of 50 Hz" in text["interference"]
    assert "gave candidates the night before, and none on this one: 4." in text["faults"]
    assert "No shadow" in text["sensitivity"]
    assert [source[:22] for source in page.xpath("//@src")] == ["data:image/png;base64,"] * 2
    assert all(page.get_element_by_id(link[1:]) is not None for link in page.xpath("//@href"))


def test_an_earlier_night_is_told_as_it_was(season, tmp_path):
    _, morning = write_report(season, "2023-02-24", tmp_path / "a.html", 0)
    assert not morning.confirmed
    assert {Path(seen.best.path).stem for seen in morning.new} == {"first", "second", "third", "doubtful"}
    page, text = sections(tmp_path / "a.html")
    assert all(seen.listed.id in text["new"] for seen in morning.new)
    assert not page.xpath("//img")


def test_a_refold_that_shows_nothing_is_no_confirmation(season, records):
    empty = records[[2]]
    empty["mjd"], empty["snr"] = MJD + 0.02, 4
    add_to_store(season, empty, "reject", ["/night/second_refolded.pfd"])
    second = next(row for row in open_folder(season).sources if row.path == "/night/second.pfd")
    assert (second.members, second.confirmed) == (2, 0)
    _, morning = write_report(season, "last", None, 0)
    assert [Path(seen.best.path).stem for seen in (*morning.confirmed, *morning.new)] == ["first_confirmed", "fresh"]
    assert second.source_id not in {row.source_id for row in open_folder(season, night="last").sources}


def test_a_source_is_shown_by_its_raw_data_and_not_by_a_brighter_time_series(season, records):
    series = records[[0]]
    series["mjd"], series["beam"], series["snr"] = MJD + 0.01, 1, 58
    series["evidence"][0, EVIDENCE.index("has_band")] = 0
    add_to_store(season, series, "accept", ["/night/series.pfd"])
    (seen,) = write_report(season, "last", None, 0)[1].confirmed
    assert (seen.folds, seen.best.path) == (2, "/night/first_confirmed.pfd")


def test_a_sources_history_is_on_the_sheet_and_in_python(season):
    list(export(season, None, ["followup"], 1))
    (first,) = read_csv(season / "export/followup.csv")
    assert [first[name] for name in ("detections", "confirmed", "beams")] == ["2", "1", "1 3"]
    assert first["nights"] == f"2023-02-24 {TONIGHT}"
    for night, expected in ((None, ["first", "first_confirmed"]), ("last", ["first_confirmed"])):
        detections = open_folder(season, night=night).detections
        assert [Path(it.path).stem for it in detections if it.source_id == first["source_id"]] == expected


def test_the_report_names_the_files_that_could_not_be_used(tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(SYNTHETIC / "noise.pfd", tmp_path / "in")
    (tmp_path / "in/<b>cut.pfd").write_bytes((SYNTHETIC / "msp.pfd").read_bytes()[:999])
    sift(tmp_path / "in", tmp_path / "out", workers=1)
    _, text = sections(write_report(tmp_path / "out", "last", None, 0)[0])
    assert "<b>cut.pfd cut off: the header claims" in text["faults"]
    assert "no catalogue" in text["known"]


def test_the_report_gives_the_nights_own_sensitivity_by_beam(season):
    shadows = [(MJD, 1, 1), (MJD, 1, 1), (MJD, 1, 0), (MJD, 2, 0), (MJD - 1, 2, 1)]
    with connect(season, write=True) as connection, connection:
        rows = ((str(number), *shadow) for number, shadow in enumerate(shadows))
        connection.executemany("INSERT INTO shadows VALUES (?, 0, ?, 'Simulated', ?, ?)", rows)
    _, text = sections(write_report(season, "last", None, 0)[0])
    assert "2 of 4 (50%) were recovered" in text["sensitivity"]
    assert text["sensitivity"].endswith("1 2 of 3 67% 2 0 of 1 0%")


def test_hostile_text_stays_text_in_the_report(hostile_folder):
    page, text = sections(write_report(hostile_folder, "2023-02-24", None, 1)[0])
    assert HOSTILE_TEXT in text["known"]
    assert not page.xpath("//script | //@onerror | //@onload")


def test_chance_seldom_makes_a_gap_but_a_stop_of_all_beams_does():
    rng = np.random.default_rng(2)
    nights = [rng.random((19, count)) / 3 for count in (8, 24, 240, 800) * 8]
    with_gaps = [any(find_gaps([[Span(mjd, mjd + 3e-4) for mjd in beam] for beam in it.tolist()])[1]) for it in nights]
    assert np.mean(with_gaps) < 0.1
    pointings = [Span(hour / 24, (hour + 0.45) / 24) for hour in np.arange(0, 8, 0.5) if not 3 <= hour < 5]
    assert find_gaps([pointings] * 13)[1] == [[pytest.approx((2.95 / 24, 5 / 24))]] * 13


def test_a_nights_export_has_its_own_candidates_and_the_sources_that_it_saw(season):
    def names(table):
        return sorted(Path(row["path"]).stem for row in read_csv(season / "export" / TONIGHT / f"{table}.csv"))

    list(export(season, None, ["csv"], 0))
    whole = {Path(row["path"]).stem: row["id"] for row in read_csv(season / "export/verdicts.csv")}
    for name, label in (("first", "T2_CAND"), ("second", "T1_CAND"), ("beam1_3", "T1_CAND")):
        add_label(season, "ada", whole[name], f"/night/{name}.pfd", label)
    sifter("export", season, "--night", TONIGHT, "--top", 1)
    assert (
        len(names("verdicts")) == len((season / "export" / TONIGHT / "clfresult.txt").read_text().splitlines()) == 105
    )
    assert names("sources") == ["first", "fresh", "known", "mains"]
    assert names("labels") == ["beam1_3", "first"]
    assert names("followup") == ["beam1_3", "first", "fresh"]
    assert len(read_csv(season / "export/verdicts.csv")) == len(whole)


def test_a_nights_export_does_not_replace_the_folders_own_tables(season):
    with pytest.raises(SifterError, match="choose another --out"):
        list(export(season, season, ["csv"], 0, night="last"))
