"""What operators do to a result folder and its input over a season: stores lost and put back, and files moved."""

import os
import shutil
from contextlib import suppress

import pytest
from streaming.rig import count

import sifter as package
from driving import give_knowledge, spec_of
from sifter.pipeline import embedded
from sifter.scoring.bundle import load_bundle
from sifter.store.backup import back_up
from sifter.store.database import connect
from sifter.store.overview import overview
from sifter.wire.archive import candidate_ids
from support import SYNTHETIC, read_csv, sifter, verdicts_by_name

RELEASED = SYNTHETIC.parent / "released/1"


class Night:
    """A folder that files come into, and runs on it that keep a journal and can be cut short."""

    def __init__(self, folds, model, folder):
        self._folds, self._bundle, self._archive = iter(folds), load_bundle(model), folder / "archive"
        self.incoming, self.out = folder / "incoming", folder / "out"
        self.incoming.mkdir()

    def add(self, number):
        return [shutil.copy(next(self._folds), self.incoming) for _ in range(number)]

    def sift(self, cut_after=None):
        def cut(counts):
            if cut_after and counts.read >= cut_after:
                raise KeyboardInterrupt

        with suppress(KeyboardInterrupt):
            spec = spec_of([self.incoming], self.out, results__archive=self._archive)
            embedded.sift(spec, self._bundle, on_progress=cut)

    def outcome(self):
        """How many files have verdicts, and how many are lost. There are no others."""
        books = overview(self.out).books
        assert books.balances and not (books.duplicates or books.quarantined or books.in_flight), books
        assert len(read_csv(self.out / "verdicts.csv")) == books.seen - books.lost
        return books.seen - books.lost, books.lost


@pytest.fixture
def tonight(night, small_unit_model, tmp_path):
    return Night(sorted(night.glob("*.pfd")), small_unit_model, tmp_path)


def store_files(folder):
    return list(folder.glob("store.sqlite*"))


def test_a_journal_without_its_store_brings_back_all_that_it_holds_and_counts_the_rest_as_lost(tonight):
    files = tonight.add(300)
    tonight.sift(cut_after=290)
    stored, in_flight = count(tonight.out, "candidates"), overview(tonight.out).books.in_flight
    assert stored and in_flight
    for path in store_files(tonight.out):
        path.unlink()
    for path in files[:3] + files[stored : stored + in_flight]:
        os.unlink(path)
    tonight.add(10)
    tonight.sift()
    assert tonight.outcome() == (307, 3)
    assert [row["path"] for row in read_csv(tonight.out / "quarantine.csv")] == files[:3]


@pytest.mark.parametrize("put_back", ["store.sqlite", "journal.sqlite"])
@pytest.mark.parametrize("finished_between", [False, True])
def test_an_older_store_or_journal_that_is_put_back_loses_nothing(put_back, finished_between, tonight, tmp_path):
    tonight.add(300)
    tonight.sift(cut_after=120)
    shutil.copy(tonight.out / put_back, tmp_path)
    tonight.sift(cut_after=None if finished_between else 120)
    tonight.add(50)
    tonight.sift(cut_after=20)
    shutil.copy(tmp_path / put_back, tonight.out)
    for path in sorted(tonight.incoming.iterdir()):  # The same places in the stream now go to other files.
        path.rename(path.with_name(f"{path.name[:-4][::-1]}.pfd"))
    tonight.sift()
    assert tonight.outcome() == (350, 0)


def test_a_store_that_is_put_back_under_a_killed_runs_log_is_refused_until_that_is_removed(tonight, tmp_path):
    tonight.add(10)
    tonight.sift()
    shutil.copy(tonight.out / "store.sqlite", tmp_path)
    tonight.add(200)
    tonight.sift()
    with connect(tonight.out):  # This keeps the log, as a kill would.
        tonight.add(5)
        tonight.sift()
        shutil.copy(tonight.out / "store.sqlite-wal", tmp_path)
    for name in ("store.sqlite-wal", "store.sqlite"):
        shutil.copy(tmp_path / name, tonight.out)
    os.utime(tonight.out / "store.sqlite-wal", (1e9, 1e9))
    for _ in range(2):
        with pytest.raises(package.SifterError, match=r"remove store\.sqlite-wal"):
            tonight.sift()
    (tonight.out / "store.sqlite-wal").unlink()
    tonight.sift()
    assert tonight.outcome() == (215, 0)


def test_a_backup_in_mid_run_is_restored_to_the_whole_night_and_a_whole_archive(tonight, tmp_path):
    tonight.add(200)
    tonight.sift(cut_after=150)
    back_up(tonight.out, tmp_path / "copy")
    tonight.add(30)
    tonight.sift()
    shutil.rmtree(tonight.out)
    (tmp_path / "copy").rename(tonight.out)
    tonight.add(10)
    tonight.sift()
    assert tonight.outcome() == (240, 0)
    archived = {identity for part in (tmp_path / "archive").glob("*.parquet") for identity in candidate_ids(part)}
    assert archived == {row["id"] for row in read_csv(tonight.out / "verdicts.csv")}


def test_a_backup_has_the_labels_and_knowledge_and_is_never_made_over_anything(tmp_path):
    out, copy = shutil.copytree(RELEASED / "results", tmp_path / "out"), tmp_path / "copy"
    (out / "notes.txt").write_text("Beam 7 was warm.")
    (tmp_path / "site.birds").write_text("50 0.1\n")
    give_knowledge(out, birdies=[tmp_path / "site.birds"])
    assert "Backed up 10 verdicts" in sifter("backup", out, copy).stdout
    for folder in (out, copy):
        sifter("regroup", folder)
    assert read_csv(copy / "sources.csv") == read_csv(out / "sources.csv")
    assert any(row["labels"] for row in read_csv(copy / "sources.csv"))
    for name in ("knowledge.json", "notes.txt"):
        assert (copy / name).read_bytes() == (out / name).read_bytes()
    for place, refusal in ((copy, "not empty"), (out / "inside", "must lie outside")):
        with pytest.raises(package.SifterError, match=refusal):
            back_up(out, place)


def test_a_damaged_store_is_not_backed_up(tmp_path):
    package.sift(SYNTHETIC, out := tmp_path / "out")
    with connect(out) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'planes'").fetchone()
    with (out / "store.sqlite").open("r+b") as store:
        store.seek((page - 1) * 4096)
        store.write(b"\7" * 4096)
    with pytest.raises(package.SifterError, match=r"damaged|malformed"):
        back_up(out, tmp_path / "copy")
    assert list(tmp_path.iterdir()) == [out]


@pytest.fixture
def beam(tmp_path):
    """Two candidates, a duplicate and a bad file."""
    (folder := tmp_path / "in/beam").mkdir(parents=True)
    for name, copy in (("msp", "a"), ("noise", "b"), ("noise", "c")):
        shutil.copy(SYNTHETIC / f"{name}.pfd", folder / f"{copy}.pfd")
    (folder / "d.pfd").write_text("not a fold")
    return folder


def assert_all_in(folder, out):
    for table in ("verdicts.csv", "sources.csv", "quarantine.csv"):
        assert {os.path.dirname(row["path"]) for row in read_csv(out / table)} == {str(folder)}
    assert overview(out).books == (4, 1, 0, 1, 1, 1, 0, 0)


@pytest.mark.parametrize("journalled", [False, True])
def test_candidates_follow_a_folder_that_is_moved_and_moved_back(journalled, beam, tmp_path):
    spec = spec_of([beam.parent], tmp_path / "out", results__archive=tmp_path / "archive" if journalled else None)
    for place in (beam, beam.with_name("done"), beam):
        next(beam.parent.iterdir()).rename(place)
        embedded.sift(spec, load_bundle())
        assert_all_in(place, tmp_path / "out")


def test_a_candidate_whose_file_is_removed_follows_its_copy(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in "ab":
        shutil.copy(SYNTHETIC / "msp.pfd", folder / f"{name}.pfd")
    assert package.sift(folder, tmp_path / "out").duplicates == 1
    (folder / "a.pfd").unlink()
    assert package.sift(folder, tmp_path / "out").duplicates == 0
    assert set(verdicts_by_name(tmp_path / "out")) == {"b.pfd"}


def test_a_candidate_follows_its_file_when_another_takes_the_old_name(tmp_path):
    (folder := tmp_path / "in").mkdir()
    shutil.copy(SYNTHETIC / "msp.pfd", folder / "latest.pfd")
    package.sift(folder, tmp_path / "out")
    (folder / "latest.pfd").rename(folder / "older.pfd")
    shutil.copy(SYNTHETIC / "noise.pfd", folder / "latest.pfd")
    package.sift(folder, tmp_path / "out")
    verdicts = {name: row["verdict"] for name, row in verdicts_by_name(tmp_path / "out").items()}
    assert verdicts == {"older.pfd": "accept", "latest.pfd": "reject"}
