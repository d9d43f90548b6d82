import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from made_files import pfd_bytes, synthetic_pfd

import sifter as package
from driving import spec_of
from sifter.formats.files import Reader
from sifter.models.examples import simulate_examples
from sifter.pipeline import embedded, stages
from sifter.producers.reading import reduce_file
from sifter.scoring.bundle import load_bundle
from sifter.store import results
from sifter.store.database import connect
from support import COMMAND, SYNTHETIC, read_csv, sifter, verdicts_by_name

COLUMNS = (
    "id,path,verdict,score,cnn_score,cluster_score,outlier,period_s,dm,snr,reduced_chi2,mjd,ra_deg,dec_deg,beam,"
    "source_id,known_pulsar,period_ratio,verdict_reason,model,time_series,period_error_s,dm_error,acceleration_m_s2,"
    "acceleration_error_m_s2,jerk_m_s3,masked_share,period_multiple,file_period_s,file_dm,file_snr,telescope,search_snr"
)
NONPULSARS = {"zero_dm.pfd", "narrowband.pfd", "noise.pfd"}
FILES = sorted(SYNTHETIC.glob("*.pfd"))


def records_of(paths):
    reader = Reader()
    return np.concatenate([reduce_file(reader, str(path))[2] for path in paths])


@pytest.fixture(scope="module")
def undisturbed(night, small_unit_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    sifter("run", night, "--out", out, "--model", small_unit_model, "--workers", 1)
    return (out / "verdicts.csv").read_text()


def right_verdict(path):
    return "reject" if path.name in NONPULSARS else "review" if path.name == "series.pfd" else "accept"


def test_a_folder_becomes_a_ranked_list(tmp_path):
    done = sifter("run", SYNTHETIC, "--out", tmp_path)
    rows = verdicts_by_name(tmp_path)
    assert {name: row["verdict"] for name, row in rows.items()} == {path.name: right_verdict(path) for path in FILES}
    assert ",".join(rows["msp.pfd"]) == COLUMNS
    scores = [float(row["score"]) for row in rows.values()]
    assert scores == sorted(scores, reverse=True)
    layouts = ("", "_big_endian", "_no_position_fields", "_unknown_position")
    assert len({rows[f"pulsar{layout}.pfd"]["score"] for layout in layouts}) == 1
    assert rows["pulsar_unknown_position.pfd"]["ra_deg"] == rows["msp.pfd"]["beam"] == ""
    assert read_csv(tmp_path / "quarantine.csv") == []
    assert "6 accept, 1 review, 3 reject" in done.stdout
    assert "msp.pfd" in done.stdout


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_file_sifted_alone_gets_the_right_verdict(path):
    (result,) = package.sift(path).results
    assert result.verdict == right_verdict(path)
    assert result.id == package.read_candidate(path).id


def test_a_score_hardly_moves_among_thousands_or_in_a_flood(bundle):
    crowd = simulate_examples(2500, seed=77).records
    doubtful = crowd[np.argsort(np.abs(stages.judge(bundle, crowd)["score"] - 0.5))[:20]]
    probes = np.concatenate([records_of(FILES), doubtful])
    flood = np.repeat(records_of([SYNTHETIC / "pulsar.pfd"]), 2000)
    flood["evidence"] += np.random.default_rng(0).normal(0, 0.01, flood["evidence"].shape)
    alone = [stages.judge(bundle, probes[i : i + 1])["score"][0] for i in range(len(probes))]
    for company in (crowd, flood):
        scores = stages.judge(bundle, np.concatenate([company[:1500], probes, company[1500:]]))["score"]
        assert np.abs(scores[1500 : 1500 + len(probes)] - alone).max() < 0.2


def test_verdicts_do_not_depend_on_the_worker_count(night, small_unit_model, undisturbed, tmp_path):
    sifter("run", night, "--out", tmp_path, "--model", small_unit_model, "--workers", 3)
    assert (tmp_path / "verdicts.csv").read_text() == undisturbed


def test_a_run_is_the_stages_over_sliding_windows(night, small_unit_model):
    paths = sorted(night.glob("*.pfd"))
    expected = stages.judge(load_bundle(small_unit_model), records_of(paths))["score"]
    scores = {result.path: result.score for result in package.sift(night, model=small_unit_model).results}
    assert [scores[str(path)] for path in paths] == list(expected)


@pytest.mark.parametrize("files_read", [1, 130, 300, 420])
def test_an_interrupted_run_resumes_to_the_same_result(night, small_unit_model, undisturbed, tmp_path, files_read):
    def interrupt(counts):
        if counts.read >= files_read:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embedded.sift(spec_of([night], tmp_path), load_bundle(small_unit_model), on_progress=interrupt)
    package.sift(night, tmp_path, model=small_unit_model)
    assert (tmp_path / "verdicts.csv").read_text() == undisturbed


def stored(folder):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{folder}/store.sqlite?mode=ro", uri=True)) as store:
        return store.execute("SELECT count(*) FROM candidates").fetchone()[0]
    return 0


def test_a_run_killed_again_and_again_resumes_to_the_same_result(night, small_unit_model, undisturbed, tmp_path):
    arguments = ["run", str(night), "--out", str(tmp_path), "--model", str(small_unit_model), "--workers", "2"]
    for count in (50, 150, 300):
        process = subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE)
        while process.poll() is None and stored(tmp_path) < count:
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)
        process.communicate(timeout=60)  # Returns only once the workers, which share the pipe, have gone too.
    sifter(*arguments)
    assert (tmp_path / "verdicts.csv").read_text() == undisturbed


def test_running_again_adds_only_what_is_new(bundle, tmp_path):
    folder, out = tmp_path / "in", tmp_path / "out"
    folder.mkdir()
    shutil.copy(SYNTHETIC / "pulsar.pfd", folder / "b.pfd")
    shutil.copy(SYNTHETIC / "noise.pfd", folder / "c.pfd")
    before = package.sift(folder, out).results
    shutil.copy(SYNTHETIC / "pulsar.pfd", folder / "a_copy.pfd")
    shutil.copy(SYNTHETIC / "msp.pfd", folder / "d.pfd")
    os.utime(folder / "c.pfd", (0, 0))
    counts = embedded.sift(spec_of([folder], out), bundle)
    assert (counts.known, counts.read) == (1, 3)
    assert {result[:7] for result in before} < {result[:7] for result in package.sift(folder, out).results}
    with connect(out) as connection:
        assert results.file_counts(connection)[:6] == (4, 2, 0, 1, 1, 0)


def test_the_ranked_list_is_written_again_only_if_it_or_the_store_has_changed(tmp_path):
    table, birdies = tmp_path / "verdicts.csv", tmp_path / "mains.birds"

    def is_rewritten(*names, **knowledge):
        before = table.stat().st_ino if table.exists() else None
        package.sift([SYNTHETIC / name for name in names], tmp_path, **knowledge)
        return table.stat().st_ino != before

    assert is_rewritten("pulsar.pfd")
    whole = table.read_bytes()
    assert not is_rewritten("pulsar.pfd")
    table.write_text("edited by hand")
    assert is_rewritten("pulsar.pfd") and table.read_bytes() == whole
    table.unlink()
    assert is_rewritten("pulsar.pfd") and table.read_bytes() == whole
    birdies.write_text("50.0 0.1\n")
    assert is_rewritten("pulsar.pfd", birdies=[birdies])
    assert is_rewritten("msp.pfd") and len(read_csv(table)) == 2


def test_a_rewritten_file_is_sifted_again_and_its_first_verdict_stays(tmp_path):
    for name in ("noise.pfd", "msp.pfd"):
        shutil.copy(SYNTHETIC / name, tmp_path / "x.pfd")
        sifted = package.sift(tmp_path / "x.pfd", tmp_path / "out")
    assert [result.verdict for result in sifted.results] == ["accept", "reject"]


def test_folders_as_people_keep_them(tmp_path):
    folder = tmp_path / "night 1: beams"
    (folder / "deep" / "er").mkdir(parents=True)
    names = ["UPPER.PFD", 'deep/=a, "b"\n.pfd', "deep/er/J0534_beam_07.pfd", os.fsdecode(b"caf\xe9.pfd")]
    for number, name in enumerate(names):
        (folder / name).write_bytes(pfd_bytes(synthetic_pfd()._replace(name=str(number))))
    for name in ("a.pfd.bestprof", "a.pfd.ps", "a.pfd.png", "notes.txt", "._UPPER.PFD"):
        (folder / name).write_text("not a candidate")
    (folder / "deep" / "loop").symlink_to(folder)
    sifter("run", folder, folder / "deep", folder / "a.pfd.png", "--out", tmp_path / "out")
    rows = verdicts_by_name(tmp_path / "out")
    assert set(rows) == {Path(name).name for name in names[:3]} | {"caf\\xe9.pfd"}
    assert rows["J0534_beam_07.pfd"]["beam"] == "7"


def test_a_folder_belongs_to_one_model(small_unit_model, tmp_path):
    package.sift(FILES[0], tmp_path)
    assert "made with model" in sifter("run", FILES[1], "--out", tmp_path, "--model", small_unit_model, status=1).stderr


def test_a_second_run_on_one_folder_is_refused(bundle, tmp_path):
    messages = []

    def run_another(_):
        messages.append(messages or sifter("run", FILES[1], "--out", tmp_path, status=1).stderr)

    embedded.sift(spec_of(FILES[:1], tmp_path), bundle, on_progress=run_another)
    assert "another run" in messages[0]


def test_a_store_from_a_later_release_is_left_alone(tmp_path):
    package.sift(FILES[0], tmp_path)
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as store:
        store.execute("PRAGMA user_version = 99")
    with pytest.raises(package.SifterError, match="store format 99"):
        package.sift(FILES[1], tmp_path)


def test_sifting_leaves_no_telemetry_in_the_home_folder(tmp_path):
    (home := tmp_path / "home").mkdir()
    plain = {name: value for name, value in os.environ.items() if name in ("PATH", "NUMBA_CACHE_DIR")}
    sifter("run", SYNTHETIC / "msp.pfd", "--out", tmp_path / "out", env=plain | {"HOME": str(home)})
    assert list(home.rglob("*")) == []


def test_a_run_with_nothing_new_does_not_load_the_compiler(tmp_path):
    package.sift(FILES[0], tmp_path)
    script = "import sifter, sys; sifter.sift(*sys.argv[1:]); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, FILES[0], tmp_path], text=True) == "False\n"


def test_sifting_loads_no_heavy_or_optional_library(tmp_path):
    heavy = "{'tensorflow', 'keras', 'kafka', 'mpi4py', 'sklearn', 'matplotlib', 'pyarrow', 'fastapi', 'pydantic'}"
    script = f"import sifter, sys; sifter.sift(sys.argv[1]); print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script, SYNTHETIC], text=True).strip() == "[]"
