import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from review.browsing import add_like, id_of, labels_in
from sources.handmade import add_to_store

import sifter as package
from driving import give_knowledge
from sifter.base.errors import SifterError
from sifter.models.labelled import find_labelled
from sifter.pipeline.records import load_record
from sifter.review.exports import export
from sifter.store import candidates, reviews
from sifter.store.database import connect
from sifter.store.labels import CLASSES, IS_PULSAR, TIERS, add_label, by_source, tiered_folds, training_labels
from sifter.store.reports import write_reports
from sifter.store.review_order import in_review_order
from sifter.store.reviews import undo
from sifter.store.sources import current_grouping, update_sources
from sifter.store.splits import set_apart, split_ids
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


@pytest.mark.parametrize(("given", "stands"), [("NOISE", 0), ("RFI", 1), ("T2_CAND", 1)])
def test_a_source_dismissed_as_noise_is_open_again_when_another_night_confirms_it(
    client, folder, records, given, stands
):
    def label_again():
        while client.get("/api/queue").json()["behind"]:
            pass
        client.post("/api/labels", json={"reviewer": "ada", "candidate": id_of(folder, "second"), "label": given})
        return [label.whole_source for label in labels_in(folder)]

    assert label_again() == [1]
    add_like(folder, records[2], "same_night.pfd", snr=15, beam=7)
    assert [label.whole_source for label in labels_in(folder)] == [1]
    add_like(folder, records[2], "later.pfd", snr=15, mjd=60010.6)
    assert [label.whole_source for label in labels_in(folder)] == [stands]
    assert label_again() == [1]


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


def grouping_of(folder):
    with connect(folder) as connection:
        return current_grouping(connection, folder)


def sheet_of(folder):
    list(export(folder, folder / "export", ["followup"], 0))
    return read_csv(folder / "export" / "followup.csv")


def test_the_sheet_has_each_tiered_fold_with_its_own_numbers_whatever_other_members_are_called(folder, label, records):
    add_like(folder, records[6], "half.pfd", snr=9, period_s=0.125, dm=90.5)
    for name, given in (("half", "T1_CAND"), ("known", "KNOWN_PSR"), ("first", "T2_CAND"), ("first_again", "NOISE")):
        label("ada", name, given)
    rows = [(Path(row["path"]).stem, float(row["period_s"]), float(row["dm"])) for row in sheet_of(folder)]
    assert rows == [("half", 0.125, 90.5), ("first", 0.1, 300)]


def test_tiers_stand_when_a_real_file_merges_their_sources(real_data, tmp_path):
    files = sorted((real_data / "pfd" / "effelsberg").glob("*_DM1[4-7]?.*.pfd"))
    package.sift([file for file in files if "DM158.60_Z0_ACCEL_Cand_1" not in file.name], tmp_path, workers=1)
    apart = [listed.best for listed in grouping_of(tmp_path).sources]
    for best, given in zip(apart, ["T1_CAND"] * (len(apart) - 1) + ["NOISE"], strict=True):
        add_label(tmp_path, "ada", best.id, best.path, given, best.id)
    package.sift(files, tmp_path, workers=1)
    assert len(grouping_of(tmp_path).sources) < len(apart)
    labels = labels_in(tmp_path)
    assert list(tiered_folds(labels)) == [best.id for best in apart[:-1]]
    assert by_source(labels)[grouping_of(tmp_path).sources[0].id] == {"ada": "T1_CAND"}


def test_labels_that_version_1_hid_come_back_and_only_a_writer_upgrades_it(folder, label):
    released = shutil.copy(SYNTHETIC.parent / "released" / "1" / "results" / "labels.sqlite", folder)
    first, again = id_of(folder, "first"), id_of(folder, "first_again")
    with closing(sqlite3.connect(released)) as old, old:
        rows = [(first, "T1_CAND", first), (again, "NOISE", first)]
        old.executemany("INSERT INTO labels (reviewer, candidate, path, label, best) VALUES ('ada', ?, '', ?, ?)", rows)
        stored = old.execute("SELECT * FROM labels").fetchall()
    before = labels_in(folder)
    assert by_source(before)[before[-1].source_id] == {"ada": "T1_CAND"}
    assert (split_ids(folder), reviews.read(folder, "PRAGMA user_version")) == (frozenset(), [(1,)])

    label("bo", "third", "RFI")
    assert reviews.read(folder, "PRAGMA user_version") == [(2,)]
    assert [row[:-2] for row in reviews.read(folder, "SELECT * FROM labels")][:-1] == stored
    assert labels_in(folder)[:-1] == before


EVENTS = {"arrive": 0.25, "label": 0.4, "undo": 0.12, "split": 0.1, "catalogue": 0.03, "save": 0.1}


@pytest.mark.parametrize("seed", range(3))
def test_no_mix_of_labels_undos_arrivals_and_regroupings_loses_a_tier_or_labels_the_unseen(tmp_path, records, seed):
    """Harmonics of three signals arrive in any order, so sources merge. Splits and catalogues regroup them.

    The sources are saved now and then, so their ids are sometimes the store's and sometimes worked out in memory.
    """
    rng, folder = np.random.default_rng(seed), tmp_path / "results"
    ids, said = [], []  # `said` holds (action, reviewer, candidate, label) of what has not been undone.
    merged = False
    (tmp_path / "known.csv").write_text("name,period_s,dm,ra_deg,dec_deg\nJ0040-2000,0.100000,300,10,-20\n")
    for step in range(70):
        reviewer = rng.choice(["ada", "bo"]).item()
        event = rng.choice(list(EVENTS), p=list(EVENTS.values()))
        mine = [entry for entry in said if entry[1] == reviewer]
        if event == "arrive" or not ids:
            record = records[rng.choice([0, 2, 3])]
            values = {"period_s": record["period_s"] / rng.choice([1, 2, 3, 17, 19]), "snr": rng.uniform(6, 90)}
            values["mjd"] = record["mjd"] + rng.choice([0, 0, 3])
            ids.append(add_like(folder, record, f"{step}.pfd", rng.choice(["accept", "review", "reject"]), **values))
        elif event == "label":
            identity, name = rng.choice(ids).item(), CLASSES[rng.integers(len(CLASSES))].name
            said.append((add_label(folder, reviewer, identity, "", name, rng.choice(ids)), reviewer, identity, name))
        elif event == "undo" and mine:
            undo(folder, reviewer, mine[-1][0])
            said.remove(mine[-1])
        elif event == "split":
            set_apart(folder, reviewer, rng.choice(ids).item(), bool(rng.integers(2)))
        elif event == "catalogue":
            give_knowledge(folder, [tmp_path / "known.csv"])
        elif event == "save":
            with connect(folder, write=True) as connection:
                update_sources(connection, folder)

        last = {(who, identity): name for _, who, identity, name in said}
        expected = {key: name for key, name in last.items() if name != "UNCAT"}
        labels, sources = labels_in(folder), {listed.id: listed for listed in grouping_of(folder).sources}
        assert {(it.reviewer, it.id): it.label for it in labels} == expected
        assert set(tiered_folds(labels)) == {identity for (_, identity), name in expected.items() if name in TIERS}
        standing = by_source(labels)
        assert all(standing[it.source_id][it.reviewer] in TIERS for it in labels if it.label in TIERS)
        for name in standing.keys() & sources.keys():
            for who, given in standing[name].items():
                assert IS_PULSAR[given] or expected[who, sources[name].best.id] == given
        merged = merged or any(len(listed.source.members) > 1 for listed in sources.values())

    tiered = {identity for (_, identity), name in expected.items() if name in TIERS}
    assert merged and tiered
    assert {row["id"] for row in sheet_of(folder)} == tiered


def test_only_sources_like_a_dismissed_one_in_every_way_move_down_and_none_is_hidden(folder, label, records):
    unlike = -records[3]["features"]
    changes = {"twin": {"period_s": 0.914}, "kept": {"period_s": 0.906}}  # Any closer, and they would be one flood.
    changes |= {"period": {"period_s": 0.93}, "dm": {"dm": 900}, "looks": {"features": unlike}}
    for number, (name, values) in enumerate(changes.items()):
        own = {"period_s": 0.9105, "ra_deg": 190 + 30 * number}
        add_like(folder, records[3], f"{name}.pfd", **own | values)
    before = [Path(listed.best.path).stem for listed in grouping_of(folder).sources]
    label("bo", "kept", "T2_CAND")
    label("ada", "third", "RFI")
    with connect(folder) as connection:
        after = in_review_order(connection, folder, current_grouping(connection, folder)).sources
        write_reports(connection, folder)
    before.remove("twin")
    assert [Path(listed.best.path).stem for listed in after] == [*before[:-2], "twin", "mains", "known"]
    assert "which ada dismissed as RFI" in after[-3].source.reason
    assert [row["source_id"] for row in read_csv(folder / "sources.csv")] == [listed.id for listed in after]

    label("bo", "third", "T2_CAND")  # A source on which reviewers differ teaches nothing.
    with connect(folder) as connection:
        assert in_review_order(connection, folder, grouping_of(folder)).sources == grouping_of(folder).sources


def test_the_command_labels_by_id_source_path_and_name_or_labels_nothing(folder):
    words = id_of(folder, "second")[:8], f"S{id_of(folder, 'first_again')[:12]}", "/night/third.pfd", "noise1.pfd"
    refused = sifter("label", folder, *words, "absent.pfd", "--as", "rfi", status=1)
    assert "holds no candidate or source absent.pfd" in refused.stderr
    assert "is not a class" in sifter("label", folder, *words, "--as", "tier 3", status=2).stderr
    assert labels_in(folder) == []
    sifter("label", folder, *words, "--as", "tier 1", "--reviewer", "script")
    given = [(Path(it.path).stem, it.reviewer, it.label) for it in labels_in(folder)]
    assert given == [(name, "script", "T1_CAND") for name in ("second", "first", "third", "noise1")]
    assert [row["labels"] for row in read_csv(folder / "sources.csv")].count("T1_CAND") == 3


def test_exported_labels_are_learnt_from_in_their_folder_or_beside_moved_files(tmp_path):
    night, out = tmp_path / "night", tmp_path / "out"
    night.mkdir()
    package.sift([shutil.copy(SYNTHETIC / f"{name}.pfd", night) for name in ("pulsar", "msp", "noise")], out, workers=1)
    sifter("label", out, SYNTHETIC / "pulsar.pfd", SYNTHETIC / "msp.pfd", "--as", "T1_CAND", "--reviewer", "ada")
    for name in ("msp", "noise"):
        add_label(out, "bo", id_of(out, name), "", "NOISE")
    list(export(out, out / "export", ["csv"], 0))
    moved = night.rename(tmp_path / "moved")
    (tmp_path / "sent").mkdir()
    sent = Path(shutil.copy(out / "export" / "labels.csv", tmp_path / "sent"))

    for path in (out / "export", out / "export" / "labels.csv"):
        found = {Path(item.name).stem: (item.is_pulsar, item.fault) for item in find_labelled(path, archives=[moved])}
        assert found == {"pulsar": (True, ""), "noise": (False, "")}
    shutil.copy(moved / "msp.pfd", moved / "pulsar.pfd")
    assert [item.fault for item in find_labelled(out / "export") if item.is_pulsar] == [""]
    found = {item.name: bool(item.fault) for item in find_labelled(sent, archives=[moved])}
    assert found == {str(moved / "pulsar.pfd"): True, str(moved / "noise.pfd"): False}
    sent.write_text(sent.read_text().replace("T1_CAND", "T3_CAND"))
    with pytest.raises(SifterError, match="line 2: the label is 'T3_CAND'"):
        find_labelled(sent)
