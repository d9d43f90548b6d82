"""Folders as people keep them: odd names, missing permissions, files that change, and runs that meet."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from made_files import pfd_bytes, synthetic_pfd
from streaming.rig import Running, count

import sifter as package
from sifter.producers import table
from sifter.producers.folder import describe, find_files
from sifter.producers.reading import BatchReader
from sifter.store.database import sole_writer
from sifter.stream.batches import Unread
from support import COMMAND, SYNTHETIC, UNPRIVILEGED, read_csv, sifter, verdicts_by_name

ODD = os.fsdecode(b"night 1:\n\xe9?#%41[a]")
SHOWN = ODD.replace("\udce9", "\\xe9")
RELEASED = SYNTHETIC.parent / "released/1"


def unprivileged(*command, status=0, **options):
    done = subprocess.run([*UNPRIVILEGED, *map(str, command)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout + done.stderr


def reasons(out):
    return {os.path.basename(row["path"]): row["reason"] for row in read_csv(out / "quarantine.csv")}


@pytest.fixture
def untidy(tmp_path):
    """Two files that can be read and four that cannot."""
    (folder := tmp_path / ODD).mkdir()
    (folder / "listable").mkdir()
    names = {"pulsar": f"{ODD}.PFD", "msp": "plain.pfd", "noise": "private.pfd", "series": "listable/inner.pfd"}
    for name, copy in names.items():
        os.utime(shutil.copy(SYNTHETIC / f"{name}.pfd", folder / copy), (1e9, 1e9))
    for link, target in (("loop", "."), ("dangling.pfd", "gone"), ("itself.pfd", "itself.pfd")):
        (folder / link).symlink_to(target)
    (folder / "private.pfd").chmod(0)
    (folder / "listable").chmod(0o444)
    yield folder
    (folder / "listable").chmod(0o755)


@pytest.mark.parametrize("watched", [False, True])
def test_any_name_will_do_and_what_cannot_be_opened_is_quarantined(watched, untidy, tmp_path):
    out, archive, model = (tmp_path / f"{kind} {ODD}" for kind in ("out", "archive", "model"))
    shutil.copytree(RELEASED / "model", model)
    arguments = ["run", untidy, "--out", out, "--archive", archive, "--model", model]
    arguments += ["--watch", "--patience", 0, "--idle", 0.5, "--no-metrics"] * watched
    strict = os.environ | {"PYTHONIOENCODING": "utf-8:strict"}
    running = Running(tmp_path / "log", arguments, UNPRIVILEGED, env=strict)
    try:
        if watched:
            (plain := tmp_path / "out").symlink_to(out)
            running.until(lambda: count(plain, "files") == 6, "every file")
            running.process.terminate()
        running.finish(status=3)
    finally:
        running.kill()
    assert set(verdicts_by_name(out)) == {f"{SHOWN}.PFD", "plain.pfd"}
    assert {name: reason.split()[1] for name, reason in reasons(out).items()} == {
        "private.pfd": "Permission",
        "inner.pfd": "Permission",
        "dangling.pfd": "No",
        "itself.pfd": "Too",
    }
    assert list(archive.glob("*.parquet"))


def test_the_python_interface_takes_any_name_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SYNTHETIC / "pulsar.pfd", f"{ODD}.pfd")
    (tmp_path / ODD).write_text("name,period_s,dm,ra,dec\nOurs,0.073096,85.8,05:30:12,00:21:30\n")
    (result,) = package.sift(f"{ODD}.pfd", f"file:{ODD}", catalogs=[ODD]).results
    assert (result.path, result.known_pulsar) == (f"{tmp_path}/{SHOWN}.pfd", "Ours")
    assert (tmp_path / f"file:{ODD}" / "store.sqlite").is_file()


def test_files_that_change_after_they_are_listed_are_judged_as_they_are_read(tmp_path):
    for name in "abcd":
        shutil.copy(SYNTHETIC / "pulsar.pfd", tmp_path / f"{name}.pfd")
    listed = [describe(path) for path in find_files([str(tmp_path)])]
    (tmp_path / "a.pfd").unlink()
    os.truncate(tmp_path / "b.pfd", 1000)
    shutil.copy(SYNTHETIC / "series.pfd", tmp_path / "c.pfd")
    (tmp_path / "d.pfd").unlink()
    (tmp_path / "d.pfd").mkdir()
    batch = BatchReader().read(Unread(listed))
    assert [entry.reason.split(":")[0] for entry in batch.skipped] == ["unreadable", "cut off", "not a regular file"]
    assert [entry.id for entry in batch.candidates.entries] == [package.read_candidate(SYNTHETIC / "series.pfd").id]


@pytest.mark.parametrize("change", [os.unlink, lambda path: os.truncate(path, 1000)], ids=["removed", "rewritten"])
def test_a_table_that_changes_while_it_is_read_stops_the_run(change, tmp_path, monkeypatch):
    read = table.read_features
    monkeypatch.setattr(table, "read_features", lambda path: (read(path), change(path))[0])
    with pytest.raises(package.SifterError, match="changed while it was being read"):
        package.sift(shutil.copy(RELEASED / "table.csv", tmp_path), model=RELEASED / "table_model")


def test_results_that_may_only_be_read_can_be_exported_but_not_added_to(tmp_path):
    package.sift(SYNTHETIC / "pulsar.pfd", out := tmp_path / "out")
    for path in (*out.iterdir(), out):
        path.chmod(0o555)
    try:
        unprivileged(*COMMAND, "export", out, "--format", "csv", "--out", tmp_path / "export")
        assert "1 accept" in unprivileged(*COMMAND, "status", out)
        assert "No differences" in unprivileged(*COMMAND, "diff", out, out)
        refusal = unprivileged(*COMMAND, "run", SYNTHETIC, "--out", out, status=1)
    finally:
        out.chmod(0o755)
    assert set(verdicts_by_name(tmp_path / "export")) == {"pulsar.pfd"}
    assert f"cannot write results to {out}: Permission denied" in refusal


def test_loops_compile_with_nowhere_to_keep_them(tmp_path):
    (tmp_path / "loops.py").write_text(
        "from sifter.base.compiling import compiled\nprint(compiled(lambda x: x + 1)(1))\n"
    )
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    tmp_path.chmod(0o555)
    try:
        assert unprivileged(sys.executable, tmp_path / "loops.py", env=environment) == "2\n"
    finally:
        tmp_path.chmod(0o755)


def test_a_second_thread_is_refused_and_leaves_the_folder_held(tmp_path):
    (tmp_path / "link").symlink_to(out := tmp_path / "out")
    with sole_writer(out), ThreadPoolExecutor() as threads:
        with pytest.raises(package.SifterError, match="another run"):
            threads.submit(package.sift, SYNTHETIC, tmp_path / "link").result()
        assert "another run" in sifter("run", SYNTHETIC, "--out", out, status=1).stderr
    assert len(package.sift(SYNTHETIC / "msp.pfd", out).results) == 1


def test_a_run_that_is_refused_leaves_the_folders_knowledge_alone(tmp_path):
    (birdies := tmp_path / "site.birds").write_text("50 0.1\n")
    with sole_writer(out := tmp_path / "out"):
        with pytest.raises(package.SifterError, match="another run"):
            package.sift(SYNTHETIC, out, birdies=[birdies])
        assert "another run" in sifter("run", SYNTHETIC, "--out", out, "--birdies", birdies, status=1).stderr
    assert list(out.iterdir()) == [out / "store.lock"]


@pytest.mark.parametrize("archived", [False, True])
def test_a_folder_that_could_not_be_listed_leaves_the_quarantine_when_it_can(archived, tmp_path):
    (folder := tmp_path / "beam").mkdir()
    shutil.copy(SYNTHETIC / "msp.pfd", folder)
    folder.chmod(0)
    unprivileged(*COMMAND, "run", folder, "--out", tmp_path / "out", status=3)
    assert "not an archive" in unprivileged(*COMMAND, "replay", folder / "a", "--out", tmp_path / "again", status=1)
    folder.chmod(0o755)
    sifter("run", folder, "--out", tmp_path / "out", *["--archive", tmp_path / "archive"] * archived)
    assert (len(verdicts_by_name(tmp_path / "out")), reasons(tmp_path / "out")) == (1, {})


def test_an_archive_that_is_a_loop_of_links_is_refused_by_name(tmp_path):
    (loop := tmp_path / "loop").symlink_to(loop)
    sifter("run", SYNTHETIC / "msp.pfd", "--out", tmp_path / "out", "--archive", tmp_path / "archive")
    for command in (("run", SYNTHETIC), ("replay", tmp_path / "archive")):
        refusal = sifter(*command, "--out", tmp_path / "again", "--archive", loop, status=1).stderr
        assert refusal.startswith("sifter: error:")
        assert str(loop) in refusal


def test_a_file_dated_centuries_ahead_is_sifted(tmp_path):
    os.utime(path := shutil.copy(SYNTHETIC / "msp.pfd", tmp_path), (1.1e10, 1.1e10))
    assert len(package.sift(path).results) == 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_header_number_that_nothing_could_measure_is_unknown(tmp_path):
    (path := tmp_path / "odd.pfd").write_bytes(pfd_bytes(synthetic_pfd()._replace(mjd_topo=1e308, mjd_bary=1e308)))
    assert package.sift(path).results[0].mjd is None
