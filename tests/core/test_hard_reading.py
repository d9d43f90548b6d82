"""Files that are not yet whole, files that do not fit in memory, and Ctrl-C at a bad moment."""

import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from made_files import pfd_bytes, synthetic_pfd

import sifter as package
from sifter.base import memory
from sifter.producers.folder import FolderProducer, describe
from sifter.producers.reading import BatchReader
from sifter.stream.batches import Unread
from support import SYNTHETIC, read_csv, sifter, verdicts_by_name

FOLDS = [SYNTHETIC / "pulsar.pfd", *sorted((SYNTHETIC.parent / "pulsarx").glob("*.ar"))[:1]]


def read(*paths):
    return BatchReader().read(Unread([describe(str(path)) for path in paths]))


@pytest.mark.parametrize("fold", FOLDS, ids=lambda path: path.suffix)
def test_a_preallocated_copy_is_not_judged_wherever_it_stalls(fold, tmp_path):
    whole, path = fold.read_bytes(), tmp_path / fold.name
    for written in range(0, len(whole.rstrip(b"\0")) - 512, 4096):
        path.write_bytes(whole[:written].ljust(len(whole), b"\0"))
        assert not read(path).candidates, written


def test_a_copy_that_stalls_and_then_ends_has_one_verdict(tmp_path):
    whole, path, out = FOLDS[0].read_bytes(), tmp_path / "slow.pfd", tmp_path / "out"
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    assert "ends in zeros" in sifter("run", path, "--out", out, status=3).stdout
    path.write_bytes(whole)
    sifted = package.sift(path, out)
    assert ([result.verdict for result in sifted.results], sifted.quarantined) == (["accept"], [])


def test_a_fold_with_no_statistics_or_a_zapped_end_is_whole(tmp_path):
    fields = synthetic_pfd()
    zapped = np.concatenate([fields.cube[:-1], 0 * fields.cube[-1:]])
    (tmp_path / "bare.pfd").write_bytes(pfd_bytes(fields._replace(stats=0 * fields.stats)))
    (tmp_path / "zapped.pfd").write_bytes(pfd_bytes(fields._replace(cube=zapped)))
    assert len(read(*tmp_path.iterdir()).candidates) == 2


def test_a_file_that_goes_between_listing_and_reading_is_lost(tmp_path):
    (path := tmp_path / "brief.pfd").write_bytes(FOLDS[0].read_bytes())
    producer, listed = FolderProducer([str(tmp_path)]), Unread([describe(str(path))])
    path.unlink()
    assert [entry.is_lost for entry in producer.hold_back(BatchReader().read(listed)).skipped] == [True]


@pytest.fixture(scope="module")
def huge(tmp_path_factory):
    """A sound fold of 250 MB, and a small one after it."""
    folder, fields = tmp_path_factory.mktemp("huge"), synthetic_pfd()
    cube = np.tile(np.random.default_rng(0).normal(size=(16, 64, 256)), (118, 1, 1))
    stats = np.broadcast_to(fields.stats[0, 0], (*cube.shape[:2], 7))
    (folder / "a.pfd").write_bytes(pfd_bytes(fields._replace(cube=cube, stats=stats)))
    (folder / "b.pfd").write_bytes(FOLDS[0].read_bytes())
    yield folder
    (folder / "a.pfd").unlink()


@pytest.mark.parametrize(
    ("line", "folder", "files", "prefix"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current"), ""),
        ("4:memory:/job/step", "memory/job", ("memory.limit_in_bytes", "memory.usage_in_bytes"), "total_"),
    ],
)
def test_a_file_that_would_overrun_a_control_group_is_quarantined(
    line, folder, files, prefix, huge, tmp_path, monkeypatch
):
    """The group is made up, so nothing but the reader's own care keeps the file from being read."""
    (tmp_path / "own").write_text(f"{line}\n")
    (group := tmp_path / folder).mkdir(parents=True)
    (group / files[0]).write_text(f"{600 << 20}\n")
    (group / files[1]).write_text(f"{590 << 20}\n")
    (group / "memory.stat").write_text(f"{prefix}active_file {90 << 20}\n{prefix}inactive_file {100 << 20}\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    assert memory.free_bytes() == 200 << 20
    batch = read(huge / "a.pfd", huge / "b.pfd")
    assert (len(batch.candidates), "memory" in batch.skipped[0].reason) == (1, True)
    assert resource.getrlimit(resource.RLIMIT_DATA) == usual


def test_a_file_that_overruns_a_limit_on_memory_waits_for_a_run_that_has_more(huge, tmp_path):
    script = "import sifter, sys; sifter.sift(sys.argv[1]); print(open('/proc/self/status').read())"
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    report = subprocess.check_output([sys.executable, "-c", script, FOLDS[0]], text=True, env=one_thread)
    cap = 1024 * int(report.partition("VmData:")[2].split()[0]) + (150 << 20)
    command = ["run", huge, "--out", tmp_path, "--workers", 1]
    sifter(*command, status=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)))
    assert set(verdicts_by_name(tmp_path)) == {"b.pfd"}
    assert "memory" in read_csv(tmp_path / "quarantine.csv")[0]["reason"]
    sifter(*command)
    assert set(verdicts_by_name(tmp_path)) == {"a.pfd", "b.pfd"}


@pytest.mark.parametrize(
    ("call", "options", "status"),
    [
        ("sifter.cli.main()", [], 128 + signal.SIGINT),
        ("sifter.cli.main()", ["--watch", "--no-metrics"], 0),
        ("sifter.sift(sys.argv[2], workers=2)", [], -signal.SIGINT),
    ],
)
def test_ctrl_c_in_the_middle_of_forking_the_workers_stops_the_run(call, options, status, night, tmp_path):
    press = "lambda: os.killpg(0, signal.SIGINT)"
    script = f"import os, signal, sys, sifter.cli; os.register_at_fork(after_in_parent={press}); {call}"
    command = [sys.executable, "-c", script, "run", night, "--out", tmp_path, "--workers", "2", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, start_new_session=True)
    assert done.returncode == status, done.stderr
    assert done.stderr.count("Traceback") == (status < 0), done.stderr  # A Python program gets its KeyboardInterrupt.
