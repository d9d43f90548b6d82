"""What a released version stored must open in every later one. The files in tests/released are never remade."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import sifter as package
from sifter.scoring.bundle import load_bundle
from sifter.store import candidates
from sifter.store.database import connect
from sifter.store.labels import training_labels
from sifter.store.schema import MIGRATIONS
from support import SYNTHETIC, read_csv, sifter, verdicts_by_name

VERSIONS = sorted((SYNTHETIC.parent / "released").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def released(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "released")


def outcomes(folder):
    return {row["id"]: (row["verdict"], float(row["score"])) for row in read_csv(folder / "verdicts.csv")}


def test_a_result_folder_opens_whole_and_takes_more(released):
    results, before = released / "results", outcomes(released / "results")
    sifter("run", SYNTHETIC / "msp.pfd", "--out", results, "--model", released / "model")
    assert before.items() < outcomes(results).items()
    assert "msp.pfd" in verdicts_by_name(results)
    assert sorted(label.is_pulsar for label in training_labels(results)) == [False, True]


def test_verdicts_of_version_1_have_their_reasons_before_and_after_an_upgrade(tmp_path):
    results = shutil.copytree(VERSIONS[0] / "results", tmp_path / "results")
    reviews = {1: (0.97, 0.99), 2: (0.97, 0.5), 3: (0.5, 0.99), 4: (0.8, 0.5)}
    with closing(sqlite3.connect(results / "store.sqlite")) as store, store:
        for number, scores in reviews.items():
            query = "UPDATE candidates SET verdict = 'review', cnn_score = ?, cluster_score = ? WHERE number = ?"
            store.execute(query, (*scores, number))

    def version_and_reasons():
        with connect(results) as connection:
            stored = candidates.numbered(connection, range(1, 11))
            return connection.execute("PRAGMA user_version").fetchone()[0], [stored[n] for n in sorted(stored)]

    version, read = version_and_reasons()
    assert version == 1  # A reader changes nothing, so that a read-only folder opens too.
    assert [row.verdict_reason for row in read[:4]] == ["both_sure", "cnn_sure", "clustering_sure", "outlier"]
    assert {(row.verdict, row.verdict_reason) for row in read[4:]} == {
        ("accept", "high_score"),
        ("reject", "low_score"),
    }
    sifter("run", SYNTHETIC / "msp.pfd", "--out", results, "--model", VERSIONS[0] / "model")
    assert version_and_reasons() == (len(MIGRATIONS), read)


def test_an_archive_replays_with_its_bundle_to_the_same_verdicts(released):
    sifter("replay", released / "archive", "--out", released / "again", "--model", released / "model")
    then, now = outcomes(released / "results"), outcomes(released / "again")
    assert now == {key: (verdict, pytest.approx(score, abs=1e-4)) for key, (verdict, score) in then.items()}


def test_a_bundle_for_tables_judges_its_table(released):
    assert not load_bundle(released / "table_model").cnn
    results = package.sift(released / "table.csv", model=released / "table_model").results
    labels = [row["class"] == "1" for row in read_csv(released / "table.csv")]
    assert {int(r.path.split("#")[-1]): r.verdict == "accept" for r in results} == dict(enumerate(labels, 1))
