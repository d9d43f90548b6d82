"""The tables stay current while a run goes on, and none is stale without `status` saying so."""

import os
import shutil

import pytest

import sifter as package
from driving import give_knowledge, store_unit, unit_of
from sifter.base.errors import Restart
from sifter.pipeline.upkeep import PAUSE_S, UPDATE_S, Upkeep
from sifter.store.knowledge import load_knowledge
from sifter.store.labels import Seen, add_labels
from sifter.store.overview import overview
from sifter.store.writer import open_writer
from sifter.stream.batches import Entry
from support import SYNTHETIC, read_csv, sifter


class LongRun:
    """A store's writer, on a clock that the test moves."""

    def __init__(self, store):
        self.store, self._now_s, self._units = store, 0.0, 0
        self.upkeep = Upkeep(store, lambda: self._now_s)

    def add_verdict(self):
        self._units += 1
        store_unit(self.store, "stream", self._units, unit_of([Entry(f"/{self._units}", 1, 1, f"{self._units:032x}")]))

    def wait(self, seconds):
        self._now_s += seconds
        if self.upkeep.is_due():
            self.upkeep.update()


@pytest.fixture
def out(tmp_path):
    package.sift([SYNTHETIC / "msp.pfd", SYNTHETIC / "noise.pfd"], tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def run(out, bundle):
    with open_writer(out, bundle.identity) as store:
        yield LongRun(store)


def stale(out):
    return {table.name for table in overview(out).tables if table.is_stale}


def test_the_tables_keep_up_with_verdicts_that_never_pause_and_soon_after_they_do(run, out):
    for _ in range(int(UPDATE_S / PAUSE_S)):
        run.add_verdict()
        assert stale(out) == {"verdicts.csv", "sources.csv"}
        run.wait(PAUSE_S)
    assert not stale(out) and len(read_csv(out / "verdicts.csv")) == 2 + UPDATE_S / PAUSE_S
    run.add_verdict()
    run.wait(PAUSE_S)
    run.wait(PAUSE_S)
    assert not stale(out)


def test_tables_that_are_current_are_left_alone(run, out):
    os.utime(out / "sources.csv", (1e9, 1e9))
    run.wait(UPDATE_S)
    assert (out / "sources.csv").stat().st_mtime == 1e9


def test_labels_birdies_bad_files_and_a_removed_table_are_each_noticed(run, out, tmp_path):
    (source,) = read_csv(out / "sources.csv")
    (tmp_path / "site.birds").write_text("50 0.1\n")
    changes = [
        (lambda: add_labels(out, "ada", [Seen(source["id"], source["path"], source["id"])], "RFI"), {"sources.csv"}),
        (lambda: give_knowledge(out, birdies=[tmp_path / "site.birds"]), {"sources.csv", "verdicts.csv"}),
        (lambda: run.store.add_files([Entry("/bad.pfd", 1, 1, "", "cut off")]), {"quarantine.csv"}),
        ((out / "quarantine.csv").unlink, {"quarantine.csv"}),
    ]
    for change, tables in changes:
        with run.store.transaction():
            change()
        assert stale(out) == tables
        run.wait(UPDATE_S)
        assert not stale(out)
    assert read_csv(out / "sources.csv")[0]["labels"] == "RFI"
    assert [row["path"] for row in read_csv(out / "quarantine.csv")] == ["/bad.pfd"]


def test_a_table_that_cannot_be_written_is_a_fault_until_it_can(run, out):
    (out / "sources.csv").unlink()
    (out / "sources.csv").mkdir()
    run.add_verdict()
    run.wait(UPDATE_S)
    assert "cannot write" in run.upkeep.fault and "sources.csv" in stale(out)
    (out / "sources.csv").rmdir()
    run.wait(UPDATE_S)
    assert not run.upkeep.fault and not stale(out)


@pytest.mark.parametrize("mishap", [os.unlink, lambda path: os.replace(shutil.copy(path, f"{path}.copy"), path)])
def test_a_run_stops_when_its_store_is_taken_from_under_it(mishap, run, out):
    mishap(out / "store.sqlite")
    with pytest.raises(Restart, match="removed or replaced"):
        run.wait(0)


def test_regroup_takes_a_beam_width_and_makes_no_store_where_there_is_none(out, tmp_path):
    sifter("regroup", out, "--beam-width", "3arcmin")
    assert load_knowledge(out).beam_width.width_deg == pytest.approx(0.05) and not stale(out)
    assert "not a result folder" in sifter("regroup", tmp_path / "typo", status=1).stderr
    assert not (tmp_path / "typo").exists()
