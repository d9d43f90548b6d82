"""A result folder outlives its model: it carries on with the next, and its past can be judged again."""

import json
import shutil
import threading
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from streaming.rig import assert_same_verdicts
from succession import earlier_model, ship

from driving import replay_of, spec_of
from sifter.base.errors import SifterError
from sifter.pipeline import embedded
from sifter.pipeline.rejudging import rejudge
from sifter.review.access import Access
from sifter.review.server import create_app
from sifter.scoring.bundle import load_bundle
from sifter.store import candidates
from sifter.store.database import connect
from sifter.store.labels import add_label, training_labels
from support import SYNTHETIC, read_csv, sifter, verdicts_by_name

RELEASED = SYNTHETIC.parent / "released/1"
FILES = 70


@pytest.fixture(scope="module")
def new(bundle):
    return replace(bundle, unit_size=20)


@pytest.fixture(scope="module")
def old(new):
    return earlier_model(new)


@pytest.fixture
def files(night, tmp_path):
    (tmp_path / "files").mkdir()
    for path in [*sorted(night.glob("*.pfd"))[: FILES - 1], SYNTHETIC / "pulsar.pfd"]:
        shutil.copy(path, tmp_path / "files")
    return tmp_path / "files"


def run(paths, out, bundle, **values):
    embedded.sift(spec_of(paths, out, **values), bundle)
    return out


def models(folder):
    return [row["model"] for row in read_csv(folder / "verdicts.csv")]


def has_planes(folder, name):
    with connect(folder) as connection:
        stored = candidates.find(connection, verdicts_by_name(folder)[name]["id"])
        return candidates.arrays(connection, stored.number)[1] is not None


class Killed(Exception):
    pass


def kill_at_commit(monkeypatch, number):
    commits, commit = iter(range(number)), embedded.commit_unit

    def commit_or_die(*arguments):
        if next(commits, None) is None:
            raise Killed
        return commit(*arguments)

    monkeypatch.setattr(embedded, "commit_unit", commit_or_die)


def test_a_released_folder_carries_on_with_the_next_shipped_model_and_is_judged_again(bundle, tmp_path, monkeypatch):
    out, released = shutil.copytree(RELEASED / "results", tmp_path / "out"), load_bundle(RELEASED / "model").identity
    before, labels = read_csv(out / "verdicts.csv"), training_labels(out)
    ship(monkeypatch, bundle.identity, released)
    run([SYNTHETIC / "msp.pfd"], out, bundle)
    now = {row["id"]: row for row in read_csv(out / "verdicts.csv")}
    assert all(row.items() < now[row["id"]].items() and now[row["id"]]["model"] == released for row in before)
    assert verdicts_by_name(out)["msp.pfd"]["model"] == bundle.identity
    said = sifter("status", out).stdout
    assert f"10 verdicts are of an earlier model. To judge again: sifter rejudge {out}\n" in said
    status = json.loads(sifter("status", out, "--json").stdout)["store"]
    assert (status["earlier_verdicts"], status["compared"]) == (10, 1)

    said = sifter("rejudge", out, "--workers", 1).stdout  # The files are gone, and only the accepts have planes.
    assert "1 from files, 0 from archives, 2 from the store" in said
    assert "Left as they were: 8" in said
    assert "8 verdicts are of an earlier model" in said
    said = sifter("rejudge", out, "--archive", RELEASED / "archive", "--workers", 1).stdout
    assert "1 from files, 10 from archives" in said
    assert "earlier model" not in said
    assert models(out) == [bundle.identity] * 11
    assert [label[:3] for label in training_labels(out)] == [label[:3] for label in labels]


def test_only_the_shipped_model_takes_over_and_only_from_a_retired_one(files, old, new, bundle, tmp_path, monkeypatch):
    out = run([files / "pulsar.pfd"], tmp_path / "out", old)
    for shipped, retired in ((new.identity, "another"), (bundle.identity, old.identity)):
        ship(monkeypatch, shipped, retired)
        with pytest.raises(SifterError, match="sifter rejudge"):
            run([files], out, new)
    assert models(out) == [old.identity]


@pytest.mark.parametrize("way", ["plain", "archived", "replayed"])
def test_a_killed_run_is_finished_by_the_next_model(way, files, old, new, tmp_path, monkeypatch):
    out, archive = tmp_path / "out", tmp_path / "archive"
    spec = spec_of([files], out, results__archive=archive if way == "archived" else None)
    if way == "replayed":
        run([files], tmp_path / "recorded", old, results__archive=archive)
        spec = replay_of(archive, out)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        kill_at_commit(patch, 1)
        embedded.sift(spec, old)
    if way == "archived":  # All that was read is in the journal, so it needs no files.
        for path in sorted(files.iterdir())[:40]:
            path.unlink()
    ship(monkeypatch, new.identity, old.identity)
    embedded.sift(spec, new)
    assert (models(out).count(old.identity), models(out).count(new.identity)) == (20, FILES - 20)
    if way == "archived":
        embedded.sift(replay_of(archive, tmp_path / "again"), new)
        rejudge(out, new, workers=1)
        assert_same_verdicts(out, tmp_path / "again")


def test_a_unit_that_is_already_too_large_for_the_next_model_is_closed(files, old, new, tmp_path, monkeypatch):
    spec, stop = spec_of([files], tmp_path / "out", results__archive=tmp_path / "archive"), threading.Event()
    large = replace(old, unit_size=500)
    with pytest.raises(SifterError, match="stopped before the end"):
        embedded.sift(spec, large, stop=stop, on_progress=lambda counts: counts.read > 20 and stop.set())
    ship(monkeypatch, new.identity, large.identity)
    embedded.sift(spec, new)
    assert models(spec.out) == [new.identity] * FILES


def test_judging_again_equals_a_fresh_run_even_if_it_is_cut_short(files, old, new, tmp_path):
    out = run([files], tmp_path / "out", old, input__beam_pattern=r"_(\d\d)\d\d-")
    pulsar = verdicts_by_name(out)["pulsar.pfd"]
    add_label(out, "ada", pulsar["id"], pulsar["path"], "T1_CAND")

    def die_after_two_units(done, _):
        if done == 40:
            raise Killed

    with pytest.raises(Killed):
        rejudge(out, new, workers=1, on_progress=die_after_two_units)
    client = TestClient(create_app(out, "ada", Access.for_host("127.0.0.1")), base_url="http://127.0.0.1:8642")
    assert client.get("/api/queue").json()["earlier_verdicts"] == FILES - 40
    placed = {point["id"] for point in client.get("/api/space").json()}
    assert {client.get(f"/api/candidates/{identity}").json()["model"] for identity in placed} == {new.identity}

    assert rejudge(out, new, workers=2).judged == FILES - 40
    assert_same_verdicts(out, run([files], tmp_path / "fresh", new, input__beam_pattern=r"_(\d\d)\d\d-"))
    assert (pulsar["verdict"] != "accept", verdicts_by_name(out)["pulsar.pfd"]["verdict"]) == (True, "accept")
    assert [label.id for label in training_labels(out)] == [pulsar["id"]]
    assert rejudge(out, new, workers=1).changed == 0


def test_planes_are_gained_with_an_accept_and_not_lost_with_a_reject(bundle, tmp_path):
    out = run([SYNTHETIC / "noise.pfd", SYNTHETIC / "pulsar.pfd"], tmp_path, bundle)
    with connect(out) as connection, connection:  # An earlier model had them the other way round.
        connection.execute("UPDATE candidates SET verdict = iif(verdict = 'accept', 'reject', 'accept')")
        connection.execute("UPDATE planes SET number = (SELECT number FROM candidates WHERE verdict = 'accept')")
    assert not has_planes(out, "pulsar.pfd")
    assert rejudge(out, bundle, workers=1).changed == 2
    assert has_planes(out, "pulsar.pfd")
    assert has_planes(out, "noise.pfd")


def test_a_rewritten_file_is_not_taken_for_the_candidate_but_a_copy_is(bundle, tmp_path):
    names = [shutil.copy(SYNTHETIC / "noise.pfd", tmp_path / name) for name in ("a.pfd", "b.pfd")]
    out = run(names, tmp_path / "out", bundle)
    (before,) = read_csv(out / "verdicts.csv")
    shutil.copy(SYNTHETIC / "pulsar.pfd", names[0])
    assert rejudge(out, bundle, workers=1).from_files == 1
    names[1].unlink()
    assert rejudge(out, bundle, workers=1).unavailable == 1
    assert read_csv(out / "verdicts.csv") == [before | {"path": str(names[1])}]  # It has followed its copy.


def test_what_cannot_be_judged_again_is_refused_and_changes_nothing(tmp_path):
    out, table_model = shutil.copytree(RELEASED / "results", tmp_path / "out"), ["--model", RELEASED / "table_model"]
    sifter("run", RELEASED / "table.csv", "--out", tmp_path / "rows", *table_model)
    for cause, *arguments in [
        ("not a result folder", tmp_path / "none"),
        ("rows of a feature table", tmp_path / "rows"),
        ("cannot judge folds", out, *table_model),
        ("not an archive", out, "--archive", tmp_path / "none"),
    ]:
        assert cause in sifter("rejudge", *arguments, status=1).stderr
    assert (out / "store.sqlite").read_bytes() == (RELEASED / "results/store.sqlite").read_bytes()
    assert not (tmp_path / "none").exists()
