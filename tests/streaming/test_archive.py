"""Archives, replays and differences, embedded."""

import shutil
import subprocess
import sys
import threading
import time
from datetime import timedelta

import pandas as pd
import pytest
from streaming.rig import assert_same_verdicts, count

from driving import replay_of, spec_of
from sifter.base.errors import SifterError
from sifter.formats.files import Reader
from sifter.pipeline import embedded
from sifter.producers.reading import reduce_file
from sifter.producers.simulator.archives import NightProducer
from sifter.producers.simulator.night import plan_night
from sifter.producers.simulator.setups import Shape
from sifter.scoring.bundle import load_bundle
from sifter.store.candidates import archive_folders
from sifter.store.database import connect
from sifter.wire.archive import find_records
from sifter.wire.archive_index import EXPECTED
from support import read_csv, sifter


@pytest.fixture
def small(small_unit_model):
    return load_bundle(small_unit_model)


@pytest.fixture(scope="module")
def recorded(night, small_unit_model, tmp_path_factory):
    """The results and the archive of the night with a duplicate and a bad file, whose files are gone."""
    folder = tmp_path_factory.mktemp("recorded")
    files = shutil.copytree(night, folder / "files")
    shutil.copy(min(files.glob("*.pfd")), files / "same.pfd")
    (files / "bad.pfd").write_bytes(b"")
    options = ["--model", small_unit_model, "--archive", folder / "archive"]
    sifter("run", files, "--out", folder / "out", *options, status=3)
    shutil.rmtree(files)
    return folder


def test_archiving_changes_no_verdict_and_pandas_opens_the_archive(recorded, sifted):
    assert_same_verdicts(recorded / "out", sifted, paths=False)
    frame = pd.read_parquet(recorded / "archive")
    assert frame["kind"].value_counts().to_dict() == {"candidate": 420, "duplicate": 1, "quarantined": 1, "break": 1}
    assert set(frame["id"][frame["kind"] == "candidate"]) == {row["id"] for row in read_csv(sifted / "verdicts.csv")}


def test_a_replay_gives_the_verdicts_and_the_books_without_the_files(recorded, small_unit_model, tmp_path):
    for _ in range(2):  # The second adds nothing.
        done = sifter("replay", recorded / "archive", "--out", tmp_path, "--model", small_unit_model, status=3)
        assert "422 files" in done.stdout
        assert "1 duplicate, 1 quarantined" in done.stdout
    assert_same_verdicts(tmp_path, recorded / "out")
    assert read_csv(tmp_path / "quarantine.csv") == read_csv(recorded / "out/quarantine.csv")
    assert "No differences" in sifter("diff", recorded / "out", tmp_path, "--check").stdout


def test_a_simulated_archive_is_the_night_of_files(archived, night, sifted, small, tmp_path):
    embedded.sift(replay_of(archived, tmp_path), small)
    assert_same_verdicts(tmp_path, sifted, paths=False)
    assert read_csv(archived / "_truth.csv") == read_csv(night / "truth.csv")


def test_a_simulated_night_is_a_producer_like_any_other(sifted, small, tmp_path):
    night = plan_night(420, 11, None, Shape(16, 16, 64))
    assert embedded.sift(spec_of([], tmp_path), small, NightProducer(night, 1)).read == 420
    assert_same_verdicts(tmp_path, sifted, paths=False)


def test_diff_shows_what_another_model_changes(archived, sifted, other_model, tmp_path):
    embedded.sift(replay_of(archived, tmp_path), load_bundle(other_model))
    old, new = ({row["id"]: row["verdict"] for row in read_csv(f / "verdicts.csv")} for f in (sifted, tmp_path))
    changed = {identity for identity in old if old[identity] != new[identity]}
    done = sifter("diff", sifted, tmp_path, "--csv", tmp_path / "diff.csv", "--check", status=1)
    changes = read_csv(tmp_path / "diff.csv")
    assert "accept -> review" in done.stdout
    assert {row["id"] for row in changes[: len(changed)]} == changed
    assert changes[0]["old_verdict"] == "accept"


def test_a_time_range_is_replayed_at_a_multiple_of_its_pace(archived, sifted, small_unit_model, small, tmp_path):
    frame = pd.read_parquet(archived).dropna(subset="seen")
    start = frame["seen"].iloc[100].floor("s").to_pydatetime()
    inside = frame[(frame["seen"] >= start) & (frame["seen"] < start + timedelta(hours=1))]
    began = time.monotonic()
    hour = {"replay__start": start, "replay__end": start + timedelta(hours=1)}
    embedded.sift(replay_of(archived, tmp_path, replay__speed=2400, **hour), small)
    assert time.monotonic() - began >= (inside["seen"].max() - start).total_seconds() / 2400 - 0.25 > 0.5
    assert {row["id"] for row in read_csv(tmp_path / "verdicts.csv")} == set(inside["id"])
    assert "-> absent" in sifter("diff", sifted, tmp_path).stdout
    empty = sifter("replay", archived, "--out", tmp_path / "none", "--end", "50000.5", status=1)
    assert "no files in that range: it runs from 2023-" in empty.stderr


@pytest.mark.parametrize("replayed", [False, True])
def test_a_stopped_run_resumes_to_the_same_verdicts_and_archive(replayed, night, archived, sifted, small, tmp_path):
    out, archive, stop = tmp_path / "out", tmp_path / "archive", threading.Event()
    spec = spec_of([archived if replayed else night], out, replay__enabled=replayed, results__archive=archive)
    with pytest.raises(SifterError, match="stopped before the end"):
        embedded.sift(spec, small, stop=stop, on_progress=lambda counts: counts.read > 120 and stop.set())
    assert 0 < count(out, "candidates") < 420
    embedded.sift(spec, small)
    assert_same_verdicts(out, sifted, paths=False)
    assert pd.read_parquet(archive)["id"].count() == 420


def test_the_archive_of_a_killed_writer_is_readable_to_its_last_part(recorded, small, tmp_path):
    archive = shutil.copytree(recorded / "archive", tmp_path / "archive")
    parts = sorted(archive.glob("*.parquet"))
    (archive / f".{parts[3].name}.part").write_bytes(parts[3].read_bytes()[:1000])
    for part in parts[3:]:
        part.unlink()
    listed = (archive / EXPECTED).read_text().splitlines(keepends=True)
    (archive / EXPECTED).write_text("".join(listed[:3]))  # A part is listed once it is written.
    embedded.sift(replay_of(archive, tmp_path / "out"), small)
    assert count(tmp_path / "out", "candidates") == pd.read_parquet(archive)["index"].count() == 150


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data[:99_000] + b"rot" + data[99_003:]])
def test_a_damaged_part_is_named(damage, recorded, small, tmp_path):
    part = min(shutil.copytree(recorded / "archive", tmp_path / "archive").glob("*.parquet"))
    part.write_bytes(damage(part.read_bytes()))
    with pytest.raises(SifterError, match=f"cannot read {part}"):
        embedded.sift(replay_of(part.parent, tmp_path / "out"), small)


def test_a_candidate_is_found_again_in_the_archive(recorded, night):
    identity, _, record = reduce_file(Reader(), str(max(night.glob("*.pfd"))))
    with connect(recorded / "out") as connection:
        folders = archive_folders(connection)
    assert next(find_records(folders, identity)).tobytes() == record.tobytes()
    assert list(find_records(folders, "0" * 32)) == []


def test_of_two_streams_the_better_verdict_is_kept_whichever_comes_first(night, small, tmp_path):
    files = sorted(map(str, night.glob("*.pfd")))[:120]
    scores = []
    for number, order in enumerate([files, files[::-1][:90]]):
        embedded.sift(spec_of(order, tmp_path / f"out{number}", results__archive=tmp_path / "both"), small)
        scores.append({row["id"]: row for row in read_csv(tmp_path / f"out{number}/verdicts.csv")})
    embedded.sift(spec_of(files, tmp_path / "again", results__archive=tmp_path / "both"), small)
    embedded.sift(replay_of(tmp_path / "both", tmp_path / "merged"), small)

    def merit(row):
        return ["reject", "review", "accept"].index(row["verdict"]), float(row["score"])

    merged = read_csv(tmp_path / "merged/verdicts.csv")
    assert {row["id"]: merit(row) for row in merged} == {
        i: max(merit(s[i]) for s in scores if i in s) for i in scores[0]
    }
    gains = [merit(scores[1][i])[1] - merit(scores[0][i])[1] for i in scores[1]]
    assert min(gains) < 0 < max(gains)
    assert count(tmp_path / "merged", "details") == len(merged) == 120


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["replay", "nowhere", "--out", "out"], 1, "there is no such folder"),
        (["replay", ".", "--out", "out"], 1, "holds no Parquet parts"),
        (["replay", ".", "--out", "out", "--start", "dusk"], 2, "neither an MJD nor a time"),
        (["run", ".", "--out", "out", "--ranks", 3], 2, "--ranks needs --kafka"),
        (["run", ".", "--out", "out", "--kafka", "9092"], 1, "takes HOST:PORT"),
        (["run", ".", "--out", "out", "--beam-pattern", "B[0-9]"], 1, "needs a group"),
        (["simulate"], 2, "either --out or --archive"),
        (["diff", ".", "."], 1, "not a result folder"),
    ],
)
def test_bad_usage_is_explained(arguments, status, message, tmp_path):
    assert message in sifter(*arguments, status=status, cwd=tmp_path).stderr


def test_the_beam_comes_from_a_pattern(night, small, tmp_path):
    shutil.copy(min(night.glob("*.pfd")), tmp_path / "scan_horn7_x.pfd")
    embedded.sift(spec_of([tmp_path], tmp_path / "out", input__beam_pattern=r"horn(\d+)"), small)
    assert read_csv(tmp_path / "out/verdicts.csv")[0]["beam"] == "7"


def test_a_plain_run_loads_no_streaming_library(night, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "sifter", "run", min(night.glob("*.pfd")), "--out", tmp_path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "onnxruntime" in modules
    assert not modules & {"kafka", "pyarrow", "mpi4py"}
