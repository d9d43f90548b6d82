"""What a released version stored must open in every later one. The files in tests/released are never remade.

tests/make_released.py makes the sample of a release that changes a format.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sifter as package
from sifter.pipeline import stages
from sifter.scoring.bundle import load_bundle
from sifter.store import candidates
from sifter.store.database import connect
from sifter.store.knowledge import load_knowledge
from sifter.store.labels import training_labels
from sifter.store.notes import notes_by_source
from sifter.store.overview import overview
from sifter.store.schema import MIGRATIONS
from sifter.store.sources import current_grouping
from sifter.store.splits import split_ids
from sifter.wire import manifests, messages, rows
from sifter.wire.archive import read_part
from support import SYNTHETIC, read_csv, sifter, verdicts_by_name

VERSIONS = sorted((SYNTHETIC.parent / "released").iterdir())
MODEL = VERSIONS[0] / "model"  # It made the verdicts of every sample.


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def released(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "released")


def outcomes(folder):
    return {row["id"]: (row["verdict"], float(row["score"])) for row in read_csv(folder / "verdicts.csv")}


def test_a_result_folder_opens_whole_and_takes_more(released):
    results, before = released / "results", outcomes(released / "results")
    sifter("run", SYNTHETIC / "msp.pfd", "--out", results, "--model", MODEL)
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
    sifter("run", SYNTHETIC / "msp.pfd", "--out", results, "--model", MODEL)
    assert version_and_reasons() == (len(MIGRATIONS), read)


def test_an_archive_replays_with_its_bundle_to_the_same_verdicts(released):
    status = 3 if read_csv(released / "results/quarantine.csv") else 0
    sifter("replay", released / "archive", "--out", released / "again", "--model", MODEL, status=status)
    then, now = outcomes(released / "results"), outcomes(released / "again")
    assert now == {key: (verdict, pytest.approx(score, abs=1e-4)) for key, (verdict, score) in then.items()}


def test_a_bundle_for_tables_judges_its_table():
    released = VERSIONS[0]
    assert not load_bundle(released / "table_model").cnn
    results = package.sift(released / "table.csv", model=released / "table_model").results
    labels = [row["class"] == "1" for row in read_csv(released / "table.csv")]
    assert {int(r.path.split("#")[-1]): r.verdict == "accept" for r in results} == dict(enumerate(labels, 1))


def test_rows_of_version_1_read_as_unrefined_before_and_after_an_upgrade(tmp_path):
    results = shutil.copytree(VERSIONS[0] / "results", tmp_path / "results")
    sifter("export", results, "--format", "csv")
    sifter("run", SYNTHETIC / "series.pfd", "--out", results, "--model", MODEL)
    upgraded = verdicts_by_name(results)
    assert upgraded.pop("series.pfd")["time_series"] == "1"
    assert upgraded == verdicts_by_name(results / "export")
    for row in upgraded.values():
        assert [row[f"file_{name}"] for name in ("period_s", "dm", "snr")] == [row["period_s"], row["dm"], row["snr"]]
        assert (row["masked_share"], row["period_error_s"], row["time_series"]) == ("", "", "0")
    marks = {Path(row["path"]).name: row["time_series"] for row in read_csv(results / "sources.csv")}
    assert marks == {name: "1" if name == "series.pfd" else "0" for name in marks}
    said = sifter("show", results, next(iter(upgraded.values()))["id"], cwd=tmp_path).stdout
    assert "The branches' scores are raw" in said
    assert "judged without refining" in said


def test_a_message_of_version_1_is_read_as_unrefined():
    table = read_part(sorted((VERSIONS[0] / "archive").glob("*.parquet"))[0])
    place = {"stream": "s", "unit": 0, "candidates_before": 0, "files_before": 0, "closes": True}
    records = rows.decode_chunk(rows.serialise(rows.stamped(table, **place, version=1))).candidates["records"]
    assert records["file_snr"].tolist() == records["snr"].tolist() == table["snr"].to_pylist()
    assert np.isnan(records["masked_share"]).all()
    with pytest.raises(rows.Undecodable, match="not those of schema version 2"):
        rows.decode_chunk(rows.serialise(rows.stamped(table, **place)))


@pytest.mark.parametrize("first", ["0", "z"])
def test_an_archive_with_parts_of_both_versions_replays_and_pandas_reads_it(first, tmp_path):
    archive = shutil.copytree(VERSIONS[0] / "archive", tmp_path / "archive")
    sifter("run", SYNTHETIC / "msp.pfd", "--out", tmp_path / "out", "--archive", tmp_path / "new")
    for part in (tmp_path / "new").glob("*.parquet"):  # pandas takes its columns from the first part.
        part.rename(archive / f"{first}{part.name}")
    night = pd.read_parquet(archive, filters=[("kind", "==", "candidate")])
    assert [len(planes) for planes in night["planes"]] == [2 * 64 * 64] * 11
    schema = pa.unify_schemas([pq.read_schema(part) for part in archive.glob("*.parquet")])
    assert pd.read_parquet(archive, schema=schema)["file_snr"].count() == 1
    sifter("replay", archive, "--out", tmp_path / "again")
    assert [bool(row["file_snr"]) for row in read_csv(tmp_path / "again/verdicts.csv")] == [True] * 11


@pytest.mark.parametrize("released", VERSIONS[:1], indirect=True, ids=["1"])
def test_a_diff_does_not_take_the_branches_new_footing_for_a_change(released):
    sifter("replay", released / "archive", "--out", released / "again", "--model", MODEL)
    for sides in (("results", "again"), ("again", "results")):
        sifter("diff", *(released / side for side in sides), "--tolerance", 1e-4, "--check")


def test_a_folder_of_version_2_keeps_its_books_sources_knowledge_notes_and_splits(tmp_path):
    results = shutil.copytree(VERSIONS[1] / "results", tmp_path / "results")
    listed, best = read_csv(results / "sources.csv"), read_csv(results / "verdicts.csv")[0]
    found = overview(results)
    assert (found.books.seen, found.books.duplicates, found.books.quarantined, found.problems) == (12, 1, 1, [])
    assert sum(beam.shadows for beam in found.sensitivity) > 0
    knowledge = load_knowledge(results)
    assert (len(knowledge.birdies), knowledge.beam_width.width_deg) == (1, pytest.approx(0.05))
    assert split_ids(results) == {best["id"]}
    with connect(results) as connection:
        grouping = current_grouping(connection, results)
        notes = notes_by_source(connection, results, grouping)
    assert {source.id for source in grouping.sources} == {row["source_id"] for row in listed}
    assert [note.text for note in notes[best["source_id"]]] == ["Worth another look."]


def test_a_journal_of_version_2_gives_up_its_candidates_without_their_files(tmp_path):
    shutil.copy(VERSIONS[1] / "journal.sqlite", tmp_path)
    package.sift(SYNTHETIC / "msp.pfd", tmp_path, model=MODEL)
    assert set(verdicts_by_name(tmp_path)) == {"msp.pfd", *verdicts_by_name(VERSIONS[1] / "results")}


def test_the_messages_of_version_2_are_read_and_agree_with_each_other():
    sent = {path.name: path.read_bytes() for path in (VERSIONS[1] / "messages").iterdir()}
    chunk, scores = rows.decode_chunk(sent["candidates"]), messages.decode_scores(sent["scores"])
    votes, verdicts = messages.decode_votes(sent["votes"]), rows.deserialise(sent["verdicts"])
    bundle, records = load_bundle(MODEL), chunk.candidates["records"]
    ids = [entry.id for entry in chunk.candidates.entries]
    assert len(ids) == bundle.unit_size and ids == verdicts["id"].to_pylist()
    assert ids == [entry.id for entry in manifests.decode_manifest(sent["manifests"]).candidates]
    assert scores.chunk.candidates["cnn_log_odds"] == pytest.approx(stages.score(bundle, records), abs=1e-3)
    assert votes.points == pytest.approx(stages.fuse(bundle, records), abs=1e-3)
    outcomes = stages.merge(bundle, scores.chunk.candidates["cnn_log_odds"], votes.first, votes.second, records)
    assert outcomes["verdict"].tolist() == verdicts["verdict"].to_pylist()
