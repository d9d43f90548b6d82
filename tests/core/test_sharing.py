"""Result folders on file systems that several hosts share. The table of mounts is made up; SQLite's locks are real."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from streaming.rig import Running, until

import sifter as package
from sifter.base import mounts
from sifter.monitoring import heartbeat, probe
from sifter.monitoring.monitor import monitor
from sifter.monitoring.rounds import READ, Round
from sifter.monitoring.targets import target_file
from sifter.spec.run import Metrics
from sifter.store.database import HOST, connect
from sifter.store.overview import overview
from support import SYNTHETIC, sifter, verdicts_by_name


@pytest.fixture
def mount(monkeypatch, tmp_path):
    """Makes this process believe that a folder is a mount of some kind."""
    table = tmp_path / "mountinfo"
    table.write_text("1 0 8:1 / / rw - ext4 /dev/sda1 rw\n")
    monkeypatch.setattr(mounts, "MOUNTS", table)
    monkeypatch.setattr(mounts, "NFS_EXPORTS", tmp_path / "etab")

    def mount(folder, kind, options="rw"):
        place = str(folder).replace(" ", "\\040")
        table.write_text(table.read_text() + f"2 1 0:50 / {place} rw shared:7 - {kind} server:/x {options}\n")

    return mount


def has_log(database):
    """By the file's header, as SQLite's description of the format gives it."""
    return database.read_bytes()[18:20] == b"\2\2"


@pytest.mark.parametrize(("kind", "logged"), [("xfs", True), ("nfs4", False), ("lustre", False), ("fuse.new", False)])
def test_only_a_local_disk_gets_a_write_ahead_log(kind, logged, mount, tmp_path):
    mount(tmp_path / "a b", kind)
    mount(tmp_path / "a", "nfs")
    (tmp_path / "link").symlink_to(tmp_path / "a b")
    (tmp_path / "a b").mkdir()
    package.sift(SYNTHETIC / "msp.pfd", tmp_path / "link/out")
    assert has_log(tmp_path / "a b/out/store.sqlite") == logged


def test_a_disk_that_this_host_serves_is_shared(mount, tmp_path):
    (tmp_path / "etab").write_text(f"{tmp_path}\t*(rw,sync)\n")
    package.sift(SYNTHETIC / "msp.pfd", tmp_path / "out")
    assert not has_log(tmp_path / "out/store.sqlite")


def test_a_store_that_moves_to_a_shared_disk_keeps_what_its_log_held_and_never_gets_one_again(mount, tmp_path):
    package.sift(SYNTHETIC / "msp.pfd", tmp_path / "local")
    script = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); os._exit(0)"
    change = "PRAGMA wal_autocheckpoint = 0; BEGIN; UPDATE candidates SET beam = 7; COMMIT"
    subprocess.run([sys.executable, "-c", script, tmp_path / "local/store.sqlite", change], check=True)
    out = shutil.copytree(tmp_path / "local", tmp_path / "shared", ignore=shutil.ignore_patterns("*-shm"))
    assert (out / "store.sqlite-wal").stat().st_size
    mount(out, "nfs")
    assert [beam.beam for beam in overview(out).verdicts.beams] == [7]
    assert not list(out.glob("store.sqlite-*"))
    sifter("run", SYNTHETIC / "pulsar.pfd", "--out", out)  # This process sees the real mounts.
    assert not has_log(out / "store.sqlite")


def test_another_host_is_refused_while_the_log_is_in_use(mount, tmp_path):
    package.sift(SYNTHETIC / "msp.pfd", out := tmp_path / "out")
    with connect(out, write=True):
        mount(out, "nfs")
        with pytest.raises(package.SifterError, match="one host's own disk"):
            overview(out)
    assert overview(out).books.accept == 1


@pytest.mark.parametrize(("kind", "option"), [("lustre", "localflock"), ("nfs", "local_lock=all")])
def test_a_folder_whose_locks_bind_one_host_belongs_to_that_host(kind, option, mount, tmp_path):
    mount(out := tmp_path / "out", kind, f"rw,{option}")
    package.sift(SYNTHETIC / "msp.pfd", out)
    assert (out / HOST).read_text() == os.uname().nodename
    (out / HOST).write_text("node17")
    with pytest.raises(package.SifterError, match=f"node17.*{option}"):
        overview(out)


def test_a_long_reader_makes_a_run_wait_and_not_fail(mount, tmp_path):
    mount(out := tmp_path / "out", "nfs")
    package.sift(SYNTHETIC / "msp.pfd", out)
    with closing(sqlite3.connect(out / "store.sqlite")) as reader:
        reader.executescript("BEGIN; SELECT * FROM candidates")
        running = Running(tmp_path / "log", ["run", SYNTHETIC / "pulsar.pfd", "--out", out])
        try:
            running.says("waiting for another program to finish reading")
            reader.rollback()
            running.finish()
        finally:
            running.kill()
    assert set(verdicts_by_name(out)) == {"msp.pfd", "pulsar.pfd"}


def test_status_on_another_host_has_a_services_health_from_the_shared_disk(mount, monkeypatch, tmp_path):
    mount(out := tmp_path / "out", "lustre")
    monkeypatch.setattr(heartbeat, "_BEAT_S", 0.01)
    settings = Metrics(port=0, file=target_file(out, "embedded"))

    def seen_from_afar():
        """The service's host is renamed in a copy of its files."""
        (copy := tmp_path / "copy/targets").mkdir(parents=True, exist_ok=True)
        shutil.copy(settings.file, copy)
        left = json.loads((out / "targets/embedded.health").read_text())
        (copy / "embedded.health").write_text(json.dumps(left | {"host": "node17"}))
        (report,) = probe.probe_all(copy.parent, [])
        return report["state"], report["fault"]

    monkeypatch.setattr(probe, "probe", lambda *_: pytest.fail("another host's loopback address was tried"))
    with monitor(settings, "embedded") as observe:
        observe(READ, Round())
        until(lambda: seen_from_afar() == ("ok", None), "a report")
        observe(READ, Round(fault="the input is gone"))
        until(lambda: seen_from_afar() == ("stuck", "the input is gone"), "the fault")
        monkeypatch.setattr(heartbeat, "SILENT_S", -1)
        state, fault = seen_from_afar()
        assert state == "down" and "from the host node17" in fault
    assert not list((out / "targets").iterdir())
