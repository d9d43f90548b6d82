from pathlib import Path

import pytest
from sources.handmade import add_to_store

from sifter.pipeline.records import load_record
from sifter.store import candidates
from sifter.store.database import connect
from sifter.store.labels import add_label, training_labels
from sifter.store.reports import write_reports
from sifter.store.reviews import undo
from support import SYNTHETIC, read_csv, sifter


@pytest.fixture
def label(folder):
    def give(reviewer, name, label):
        with connect(folder) as connection:
            candidate = candidates.find_path(connection, f"/night/{name}.pfd")
        return add_label(folder, reviewer, candidate.id, candidate.path, label)

    return give


def for_training(folder):
    return {Path(row.path).stem: row.is_pulsar for row in training_labels(folder)}


def test_training_gets_what_was_seen_unless_reviewers_disagree(folder, label, records):
    label("ada", "first", "T1_CAND")
    label("bo", "first_again", "KNOWN_PSR")
    label("ada", "second", "T2_CAND")
    label("bo", "second", "NOISE")
    label("bo", "mains", "RFI")
    label("bo", "noise0", "T2_CAND")
    assert for_training(folder) == {"first": True, "first_again": True, "mains": False, "noise0": True}
    rows = {Path(row.path).stem: row for row in training_labels(folder)}
    assert rows["first"].source == rows["first_again"].source != rows["mains"].source
    with connect(folder) as connection:
        assert (load_record(connection, rows["first"].id)["planes"] == records["planes"][0]).all()


def test_a_label_is_replaced_only_on_its_own_fold_and_undo_brings_the_earlier_one_back(folder, label):
    actions = [label("ada", *given) for given in (("first", "RFI"), ("first_again", "T1_CAND"), ("first", "UNCAT"))]
    undo(folder, "ada", label("bo", "third", "NOISE"))  # It is not hers to undo.
    history = [for_training(folder)]
    for action in reversed(actions):
        undo(folder, "ada", action)
        history.append(for_training(folder))
    expected = {"first_again": True}, {"first": False, "first_again": True}, {"first": False}, {}
    assert history == [{"third": False} | mine for mine in expected]


@pytest.mark.parametrize(("given", "carried"), [("T1_CAND", "T1_CAND"), ("NOISE", "")])
def test_a_better_member_keeps_a_sources_label_unless_it_was_dismissed(folder, label, records, given, carried):
    label("ada", "second", given)
    brighter = records[[2]]
    brighter["snr"] = 99
    add_to_store(folder, brighter, "accept", ["/night/brighter.pfd"])
    with connect(folder) as connection:
        write_reports(connection, folder)
    (source,) = (row for row in read_csv(folder / "sources.csv") if row["path"] == "/night/brighter.pfd")
    assert (source["members"], source["labels"]) == ("2", carried)
    assert list(for_training(folder)) == ["second"]


def test_labels_and_catalogues_outlive_a_change_of_model_and_a_rerun(tmp_path, small_unit_model):
    out, catalogue, file = tmp_path / "out", tmp_path / "ours.csv", SYNTHETIC / "pulsar.pfd"
    catalogue.write_text("name,period_ms,dm,ra,dec\nJ0530+00,73.096,85,05:30:12,+00:21\n")
    sifter("run", file, "--out", out, "--catalog", catalogue)
    (before,) = read_csv(out / "verdicts.csv")
    add_label(out, "ada", before["id"], before["path"], "KNOWN_PSR")

    sifter("change-model", out, "--model", small_unit_model)
    assert read_csv(out / "verdicts.csv") == []
    assert [read_csv(path) for path in out.glob("earlier/*/verdicts.csv")] == [[before]]
    assert for_training(out) == {"pulsar": True}
    assert "J0530+00" in sifter("run", file, "--out", out, "--model", small_unit_model).stdout
    (source,) = read_csv(out / "sources.csv")
    assert (source["known_pulsar"], source["labels"]) == ("J0530+00", "KNOWN_PSR")
