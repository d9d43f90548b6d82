"""Reading CandyJar's labels, and finding the folds that they were given to."""

import math
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_archives import BINARY, MJD, NOISE, PULSAR, PULSARX, trapum_labels

from sifter import SifterError
from sifter.formats.candyjar import Described, SavedLabel, Solution, read_labels
from sifter.models.labelled import find_labelled
from sifter.sources.label_matching import Folded, LabelMatcher

CLASSES = ("RFI", "NOISE", "T1_CAND", "KNOWN_PSR")
UNKNOWN = Solution(math.nan, math.nan, math.nan)


def fold(name="x_60500.2500000000_cfbf00003_00001.ar", frequency_hz=50.0, dm=20.0, beam=3, mjd=MJD):
    return Folded(f"id of {name}", f"/night/{name}", beam, mjd, 64.0, 1 / frequency_hz, 0.0, dm)


def label(plot="plots/renamed_00000012.png", frequency_hz=50.0, dm=20.0, beam="cfbf00003", mjd=MJD, name="RFI"):
    return SavedLabel(1, plot, name, Described(beam, mjd, math.nan, Solution(frequency_hz, 0.0, dm), UNKNOWN))


def outcome(labels, folds):
    matched, unmatched = LabelMatcher(labels).match(folds)
    return [(saved.label, found.path.removeprefix("/night/")) for saved, found in matched], [
        u.reason for u in unmatched
    ]


@pytest.mark.parametrize(
    "change",
    [{"beam": "cfbf00004"}, {"beam": "ifbf00003"}, {"mjd": MJD + 5 / 86400}, {"dm": 20.05}, {"frequency_hz": 50.004}],
)
def test_a_renamed_plot_needs_its_time_beam_frequency_and_dm(change):
    assert outcome([label()], [fold()]) == ([("RFI", "x_60500.2500000000_cfbf00003_00001.ar")], [])
    assert outcome([label(**change)], [fold()])[0] == []


@given(st.floats(0.1, 1000), st.floats(0, 2000), st.floats(0, 1), st.floats(-1e-5, 1e-5))
def test_numbers_that_a_spreadsheet_has_rounded_still_match(frequency_hz, dm, day, change):
    mjd, derivative = 60500 + day, -change * frequency_hz
    numbers = mjd, mjd + 32 / 86400, frequency_hz + 32 * derivative, derivative, dm
    start, epoch, *solution = (float(f"{number:.10g}") for number in numbers)
    saved = SavedLabel(1, "a.png", "RFI", Described("3", start, epoch, Solution(*solution), UNKNOWN))
    folds = [fold("b.ar", frequency_hz, dm, mjd=mjd)._replace(period_change=change)]
    assert outcome([saved], folds) == ([("RFI", "b.ar")], [])


def test_the_nearer_of_two_close_folds_gets_the_label_and_of_twins_neither_does():
    assert outcome([label()], [fold("a.ar", 50.0005), fold("b.ar")]) == ([("RFI", "b.ar")], [])
    assert outcome([label()], [fold("a.ar", beam=math.nan), fold("b.ar")]) == ([("RFI", "b.ar")], [])
    assert outcome([label()], [fold("a.ar"), fold("b.ar")]) == ([], ["it fits both /night/a.ar and /night/b.ar"])
    assert outcome([label("plots/a.png")], [fold("a.ar"), fold("b.ar")]) == ([("RFI", "a.ar")], [])


def test_batches_that_share_names_are_told_apart_by_their_numbers_or_folders():
    folds = [fold("one/a.ar", 7.0), fold("two/a.ar")]
    assert outcome([label("a.png")], folds) == ([("RFI", "two/a.ar")], [])
    assert outcome([label("a.png")], folds[:1])[0] == []
    assert outcome([label("plots\\one\\a.png")._replace(fold=None)], folds) == ([("RFI", "one/a.ar")], [])
    assert outcome([label("a.png")._replace(fold=None)], folds)[0] == []


def test_an_old_archive_is_found_by_the_values_of_the_search():
    saved = label(frequency_hz=50.01, dm=22.0)
    saved = saved._replace(fold=saved.fold._replace(searched=Solution(50.0, 0.0, 20.0)))
    assert outcome([saved], [fold("a.ar")]) == ([("RFI", "a.ar")], [])


def test_a_plot_named_by_our_id_goes_to_that_candidate_alone():
    saved, folds = label(f"plots/{'a' * 32}.png"), [fold("a.ar")._replace(id="a" * 32), fold("b.ar")]
    assert outcome([saved], folds) == ([("RFI", "a.ar")], [])
    assert outcome([saved], folds[1:]) == ([], ["no candidate has this id"])


def test_of_two_labels_for_one_fold_the_surer_stands_and_the_other_is_reported():
    labels = [label("a.pfd.png", name="T1_CAND"), label()]
    assert outcome(labels, [fold("a.pfd")]) == ([("T1_CAND", "a.pfd")], ["line 1 calls the same fold T1_CAND"])


@pytest.mark.parametrize("first_column", ["", "beamid,"])
def test_the_last_judgement_of_a_plot_stands(first_column, tmp_path):
    rows = ("a.png,RFI", "b.png,UNCAT", "a.png,t1_cand", "a.png,UNCAT", "c.png,", "d.png,NOISE")
    text = "".join(f"{first_column and '0,'}2024-07-09T06:00:00,{row}\n" for row in rows)
    (path := tmp_path / "labels.csv").write_text(f"{first_column}utc,png,classification\n{text}")
    assert read_labels(path, CLASSES) == [(4, "a.png", "T1_CAND", None), (7, "d.png", "NOISE", None)]
    path.write_text(path.read_text().replace("NOISE", "MAYBE"))
    with pytest.raises(SifterError, match="line 7: the classification is 'MAYBE'"):
        read_labels(path, CLASSES)


@pytest.mark.parametrize("described_in", ["labels_full.csv", "candidates.csv", None])
def test_training_joins_a_surveys_renamed_plots_to_the_archives_beside_them(described_in, tmp_path):
    shutil.copytree(PULSARX, tmp_path / "beam")
    short, full = trapum_labels({2: "T1_CAND", 4: "KNOWN_PSR", 5: "RFI", 7: "NOISE", 8: "UNCAT"})
    (tmp_path / "labels.csv").write_text(short if described_in else full.replace(",", ";"))
    if described_in:
        (tmp_path / described_in).write_text(full)
    *found, missing = find_labelled(tmp_path)
    expected = (PULSAR, True), (BINARY, True), (NOISE, False)
    assert [item[:2] for item in found] == [(str(tmp_path / "beam" / path.name), label) for path, label in expected]
    assert "labels.csv, line 4" in missing.name and missing.fault.startswith("no candidate has its name")


def test_labels_that_match_no_file_at_all_ask_for_the_archives(tmp_path):
    (tmp_path / "saved.csv").write_text(trapum_labels({2: "T1_CAND"})[1])
    with pytest.raises(SifterError, match="--archives"):
        find_labelled(tmp_path / "saved.csv")
