"""Following folders, embedded."""

import os
import shutil
import signal
from functools import partial

import pytest
from streaming.rig import assert_same_verdicts, count, until

from sifter.producers import intake, watch
from sifter.producers.reading import BatchReader
from sifter.producers.watch import WatchProducer
from sifter.spec.run import Watch
from sifter.stream.batches import Candidates, Entry, Unread
from sifter.stream.chunks import Chunk
from support import read_csv, sifter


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
