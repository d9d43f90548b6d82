"""Following folders, embedded."""

import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from streaming.rig import assert_same_verdicts, count, until

import sifter as package
from sifter.producers import intake, watch
from sifter.producers.reading import BatchReader
from sifter.producers.watch import WatchProducer
from sifter.spec.run import Watch
from sifter.store.overview import overview
from sifter.stream.batches import Candidates, Entry, Unread
from sifter.stream.chunks import Chunk
from support import UNPRIVILEGED, read_csv, sifter


class Follower:
    """A watcher whose files are read and remembered, one look at a time."""

    def __init__(self, folder, patience_s=1000):
        self.entries, self._known = [], set()
        self.watcher = WatchProducer([str(folder)], patience_s)

    def look(self, times=1):
        for _ in range(times):
            found = Unread(list(self.watcher.look(lambda file: file[:3] in self._known)))
            batch = self.watcher.hold_back(BatchReader().read(found))
            self.entries += [*batch.candidates.entries, *batch.skipped]
            self._known.update(entry[:3] for entry in self.entries)
        return self.entries

    def wait_for(self, number):
        until(lambda: len(self.look()) >= number, f"{number} files")
        return self.entries


@pytest.fixture
def folds(night):
    return sorted(night.glob("*.pfd"))


def test_new_files_are_found_once_at_any_depth(folds, tmp_path):
    follower = Follower(tmp_path)
    assert follower.look(3) == []
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "a/plot.pfd.png").write_bytes(b"")
    paths = [shutil.copy(fold, folder) for fold, folder in zip(folds, [tmp_path, tmp_path / "a/b"], strict=False)]
    follower.wait_for(2)
    assert sorted(entry.path for entry in follower.look(10)) == sorted(paths)


def test_a_half_written_file_is_waited_for(folds, tmp_path):
    follower, data = Follower(tmp_path), folds[0].read_bytes()
    (tmp_path / "slow.pfd").write_bytes(data[:50_000])
    assert follower.look(5) == []
    (tmp_path / "slow.pfd").write_bytes(data)
    assert [bool(entry.id) for entry in follower.wait_for(1)] == [True]


def test_a_copy_that_is_made_in_pieces_is_waited_for(folds, tmp_path):
    follower, data = Follower(tmp_path), folds[0].read_bytes()
    with (tmp_path / "pieces.pfd").open("wb", buffering=0) as copy:
        os.pwrite(copy.fileno(), data[:8192], 0)
        os.pwrite(copy.fileno(), data[40960:], 40960)
        assert follower.look(5) == []
        os.pwrite(copy.fileno(), data[8192:40960], 8192)
    assert [entry.id for entry in follower.wait_for(1)] == [package.read_candidate(folds[0]).id]


def test_a_file_that_never_completes_is_quarantined_until_it_does(folds, tmp_path):
    follower, data = Follower(tmp_path, patience_s=0.2), folds[0].read_bytes()
    (tmp_path / "stuck.pfd").write_bytes(data[:50_000])
    follower.wait_for(1)
    (entry,) = follower.look(5)
    assert entry.reason.startswith("cut off")
    (tmp_path / "stuck.pfd").write_bytes(data)  # In place, which leaves no mark on the folder.
    assert follower.wait_for(2)[1].id


def test_a_folder_that_is_removed_and_made_again_is_followed(folds, tmp_path):
    follower = Follower(tmp_path)
    for number in (1, 2):
        (tmp_path / "beam").mkdir()
        shutil.copy(folds[number], tmp_path / "beam")
        assert follower.wait_for(number)[-1].path.endswith(folds[number].name)
        shutil.rmtree(tmp_path / "beam")
        follower.look()


def test_a_look_touches_only_a_few_of_the_files_already_there(tmp_path):
    for number in range(3000):
        (tmp_path / f"{number}.pfd").touch()
    asked = []
    look = partial(WatchProducer([str(tmp_path)], 60).look, lambda file: not asked.append(file))
    assert not list(look())
    assert len(asked) == 3000
    (tmp_path / "new.pfd").touch()
    for _ in range(5):
        asked.clear()
        assert not list(look())
        assert len(asked) <= watch._SWEEP_FILES + 1


def test_a_trickle_cannot_keep_a_candidate_waiting(monkeypatch):
    now = [0]
    monkeypatch.setattr(intake.time, "monotonic", lambda: now[0])
    clock, due = intake.FlushClock(Watch(idle_s=10, max_wait_s=60)), []
    for now[0] in range(100, 170, 7):
        clock.note(Chunk("s", 0, 0, 0, Candidates([Entry("", 0, 0, "id")]), [], False))
        due.append(clock.is_due())
    assert due == [False] * 9 + [True]


def test_a_watched_run_that_is_killed_equals_its_own_replay(folds, small_unit_model, start, tmp_path):
    (folder := tmp_path / "incoming").mkdir()
    out, archive, model = tmp_path / "out", tmp_path / "archive", ["--model", small_unit_model]
    command = ["run", folder, "--out", out, "--watch", "--archive", archive, "--patience", 1, *model]

    def drop(files):
        for file in files:
            shutil.copy(file, folder)

    running = start(*command, "--idle", 1000, "--max-wait", 1000)
    drop(folds[100:180])
    running.until(lambda: count(out, "provisional") == 80, "provisional scores")
    assert len(sifter("provisional", out).stdout.splitlines()) == 81
    drop(folds[180:220])
    running.until(lambda: count(out, "candidates") == 50, "the first unit")
    running.kill()
    drop(folds[:30])
    (folder / "stuck.pfd").write_bytes(folds[0].read_bytes()[:9000])
    running = start(*command, "--idle", 1)
    running.until(lambda: count(out, "candidates") == 150 and count(out, "files") == 151, "the flush")
    drop(folds[30:31])
    running.until(lambda: count(out, "candidates") + count(out, "provisional") == 151, "the last file")
    os.killpg(running.process.pid, signal.SIGTERM)
    running.finish(status=3)

    assert len(read_csv(out / "verdicts.csv")) == 151
    assert count(out, "provisional") == 0
    sifter("replay", archive, "--out", tmp_path / "replayed", *model, status=3)
    assert_same_verdicts(tmp_path / "replayed", out)


def test_a_file_that_goes_before_it_is_read_is_lost_unless_it_was_only_moved(folds, tmp_path):
    (folder := tmp_path / "in/done").mkdir(parents=True)
    follower = Follower(tmp_path / "in")
    brief, moved, renamed = (Path(shutil.copy(fold, tmp_path / "in")) for fold in folds[:3])
    assert follower.look() == []
    brief.unlink()
    moved.rename(folder / moved.name)
    renamed.rename(renamed.with_name("other.pfd"))
    follower.wait_for(2)
    assert [(entry.path, entry.is_lost) for entry in follower.watcher.left_over()] == [(str(brief), True)]


def test_an_input_folder_that_is_unmounted_is_a_fault(tmp_path):
    watcher = Follower(tmp_path).watcher
    watcher._devices[str(tmp_path)] += 1
    assert (list(watcher.look(bool)), watcher.fault) == ([], f"the input folder {tmp_path} is no longer mounted")


def test_a_watch_comes_through_what_operators_do_to_its_input(folds, start, tmp_path):
    (folder := tmp_path / "incoming").mkdir()
    out, staging = tmp_path / "out", folder / ".~tmp~"
    options = ["--watch", "--idle", 0.5, "--patience", 0.5, "--metrics-port", 0]
    running = start("run", folder, "--out", out, *options, launcher=UNPRIVILEGED)

    def paths(table, condition="1"):
        with closing(sqlite3.connect(out / "store.sqlite")) as store:
            return {os.fsdecode(path) for (path,) in store.execute(f"SELECT path FROM {table} WHERE {condition}")}

    def problems():
        return json.loads(sifter("status", out, "--json").stdout)["problems"]

    staging.mkdir()  # rsync --delay-updates keeps its files here until it has them all.
    staged = [Path(shutil.copy(fold, staging)) for fold in folds[:3]]
    running.until(lambda: count(out, "candidates") == 3, "the staged files")
    running.until(lambda: not any(table.is_stale for table in overview(out).tables), "the tables, in mid-run")
    assert len(read_csv(out / "verdicts.csv")) == 3
    for place in (folder, staging, folder):
        staged = [path.rename(place / path.name) for path in staged]
        running.until(lambda now=staged: paths("candidates") == set(map(str, now)), "the candidates to follow")

    Path(shutil.copy(folds[3], tmp_path / "private.pfd")).chmod(0)
    private = (tmp_path / "private.pfd").rename(folder / "private.pfd")
    running.until(lambda: paths("files", "id = ''") == {str(private)}, "the quarantine")
    private.chmod(0o644)
    running.until(lambda: count(out, "candidates") == 4, "the file that became readable")

    folder.rename(tmp_path / "away")
    running.says("cannot be listed: No such file")
    running.until(lambda: "incoming cannot be listed" in "".join(problems()), "health to fail")
    (tmp_path / "away").rename(folder)
    running.says("the input is back")
    running.until(lambda: not problems(), "health to come back")

    with (folder / "brief.pfd").open("wb", buffering=0) as brief:  # It keeps growing, so it is never ready to be read.
        shutil.copy(folds[5], folder / "later.pfd")
        running.until(lambda: brief.write(b"x") and count(out, "candidates") == 5, "a listing that has them both")
        os.unlink(brief.name)
    running.says("lost")
    assert "1 file was lost" in running.stop(status=3)
    books = overview(out).books
    assert (books.seen, books.duplicates, books.quarantined, books.lost) == (6, 0, 0, 1)
