"""The books, and what `sifter status --check` finds wrong with a result folder."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_files import pfd_bytes, synthetic_pfd
from streaming.rig import made_batch

import sifter as package
from driving import store_unit, unit_of
from sifter.scoring.verdicts import VERDICTS
from sifter.store.books import read_books
from sifter.store.database import connect
from sifter.store.journal import open_journal
from sifter.store.overview import overview
from sifter.store.writer import open_writer
from sifter.stream.batches import Entry
from sifter.stream.chunks import Cutter, Position
from support import SYNTHETIC, read_csv, sifter

RELEASED = SYNTHETIC.parent / "released/1"


def status(folder, *options, code=0):
    return json.loads(sifter("status", folder, "--json", "--check", *options, status=code).stdout)


@pytest.fixture
def out(tmp_path):
    package.sift([SYNTHETIC / "msp.pfd", SYNTHETIC / "noise.pfd"], tmp_path / "out")
    return tmp_path / "out"


def test_the_books_balance_in_mid_run_and_show_a_missing_row(tmp_path):
    """Three candidates are read but not scored, and a copy of one is already in the store."""
    with open_writer(tmp_path, "model") as store, open_journal(tmp_path / "journal.sqlite", "store") as journal:
        cutter = Cutter("s", 50, Position(), lambda identity: journal.is_new("s", identity))
        (chunk,) = cutter.add(made_batch(["a", "b", "a", "", "c"]))
        journal.add("s", cutter.position, "", [chunk])
        journal.commit()
        with store.transaction():
            store.add_files(chunk.skipped)
        assert overview(tmp_path).books == (5, 0, 0, 0, 1, 1, 3, 0)
        store_unit(store, "s", 0, unit_of(chunk.candidates.entries))
        assert overview(tmp_path).books == (5, 0, 0, 3, 1, 1, 0, 0)
        with store.connection as connection:
            connection.execute("DELETE FROM files WHERE id = 'b'")
    assert status(tmp_path, code=1)["problems"] == ["the books do not balance"]


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("xyz"), st.sampled_from([*VERDICTS, *"dql"]))))
@settings(max_examples=40)
def test_the_running_counts_equal_a_count_of_the_rows(tmp_path_factory, steps):
    """Each step stores a verdict, a duplicate, a quarantined file or a lost one."""
    with open_writer(tmp_path_factory.mktemp("books"), "model") as store:
        for number, (name, identity, kind) in enumerate(steps):
            file = Entry(f"/nowhere/{name}", 1, ord(identity), identity, seen_ns=number)
            if kind in VERDICTS:
                store_unit(store, f"s{number}", 0, unit_of([file], kind))
            else:
                skipped = {"d": file, "q": file._replace(id="", reason="empty file"), "l": file.as_lost("gone")}
                with store.transaction():
                    store.add_files([skipped[kind]])
        query = """SELECT iif(id = '', iif(reason = 'empty file', 'q', 'l'), ifnull(verdict, 'd'))
                   FROM files LEFT JOIN candidates USING (id, path)"""
        kinds = [kind for (kind,) in store.connection.execute(query)]
        assert read_books(store.connection) == (len(kinds), *map(kinds.count, [*VERDICTS, "d", "q", "in flight", "l"]))


def test_the_books_take_no_more_steps_in_a_larger_store(tmp_path, monkeypatch):
    steps, sqlite_connect = [], sqlite3.connect

    def counting(*arguments, **options):
        connection = sqlite_connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 1)
        return connection

    def steps_after(unit, size):
        with open_writer(tmp_path, "model") as store, open_journal(tmp_path / "journal.sqlite", "model", tmp_path):
            entries = [Entry(f"/nowhere/{unit}-{n}", 1, 2, f"{unit}-{n}") for n in range(size)]
            store_unit(store, "s", unit, unit_of(entries))
        steps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            overview(tmp_path)
        return len(steps)

    assert 0 < steps_after(0, 5) == steps_after(1, 2000)


def test_bad_files_that_share_their_time_take_no_more_steps_as_they_pile_up(tmp_path):
    steps = []
    with open_writer(tmp_path, "model") as store:
        store.connection.set_progress_handler(lambda: steps.append(1), 1)

        def steps_for(numbers):
            steps.clear()
            store.add_files([Entry(f"/nowhere/{number}.pfd", 1, 2, "", "cut off") for number in numbers])
            return len(steps)

        _, early, _, late = map(steps_for, ([0], [1], range(2, 1000), [1000]))
    assert 0 < late < 1.1 * early


def test_a_store_of_version_1_has_the_same_books_before_and_after_its_upgrade(tmp_path):
    out = shutil.copytree(RELEASED / "results", tmp_path / "out")
    before = overview(out)
    with connect(out, write=True):
        pass
    assert overview(out)._replace(tables=[]) == before._replace(tables=[])
    assert (before.problems, sum(before.books[1:4])) == ([], len(read_csv(out / "verdicts.csv")))


def test_a_night_has_its_own_verdicts_and_beams(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, beam, mjd in (("msp", 1, 60000.7), ("noise", 2, 60000.8), ("pulsar", 3, 60003.7)):
        fields = synthetic_pfd(name)._replace(mjd_topo=mjd, mjd_bary=mjd, telescope="FAST")
        (folder / f"{name}_beam{beam:02d}.pfd").write_bytes(pfd_bytes(fields))
    package.sift(folder, out := tmp_path / "out")
    store = status(out, "--night", "2023-02-25")["store"]
    assert (store["verdicts"], store["books"]["seen"]) == ({"accept": 1, "review": 0, "reject": 1}, 3)
    assert [beam["beam"] for beam in store["beams"]] == [1, 2]
    assert "1 accept, 0 review, 0 reject in the night of 2023-02-28" in sifter("status", out, "--night", "last").stdout
    assert "2023-02-25" in sifter("status", out, "--night", "2023-02-26", status=1).stderr


def test_a_loss_fails_the_check_until_it_is_accepted_or_made_good(out):
    def lose(path):
        with open_writer(out, overview(out).model) as store, store.transaction():
            store.add_files([Entry(str(path), 1, 2).as_lost("it expired")])

    lose("/nowhere/a.pfd")
    assert "1 file was lost" in status(out, code=1)["problems"][0]
    assert status(out, "--accept-losses")["store"]["books"]["lost"] == 1
    lose(SYNTHETIC / "pulsar.pfd")
    assert "1 file was lost" in sifter("run", SYNTHETIC / "msp.pfd", "--out", out, status=3).stdout
    package.sift(SYNTHETIC / "pulsar.pfd", out)
    assert overview(out).problems == []
    assert overview(out).books == (4, 2, 0, 1, 0, 0, 0, 1)


def test_an_emptied_store_fails_the_check_and_its_tables_are_not_written_over(out, tmp_path):
    table = (out / "verdicts.csv").read_bytes()
    os.truncate(out / "store.sqlite", 0)
    for command in (("status", out, "--check"), ("regroup", out), ("backup", out, tmp_path / "copy")):
        assert "store.sqlite is empty" in sifter(*command, status=1).stderr
    with connect(out, write=True):  # Any command of the first release made a new store like this one.
        pass
    assert "lacks 2 verdicts" in status(out, code=1)["problems"][0]
    assert "lacks 2 verdicts" in sifter("regroup", out, status=1).stderr
    assert (out / "verdicts.csv").read_bytes() == table


def test_a_run_into_an_emptied_store_keeps_the_old_table_and_counts_what_it_cannot_judge_again(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("msp.pfd", "noise.pfd"):
        shutil.copy(SYNTHETIC / name, folder)
    package.sift(folder, out := tmp_path / "out")
    table = (out / "verdicts.csv").read_bytes()
    os.truncate(out / "store.sqlite", 0)
    (folder / "msp.pfd").unlink()
    sifter("run", folder, "--out", out, status=3)
    assert (out / "verdicts-before-loss-1.csv").read_bytes() == table
    assert [row["path"] for row in read_csv(out / "quarantine.csv")] == [str(folder / "msp.pfd")]
    assert overview(out).books == (2, 0, 0, 1, 0, 0, 0, 1)


@pytest.mark.parametrize("damage", ["emptied", "overwritten", "a page"])
def test_damaged_labels_fail_the_check(damage, tmp_path):
    out = shutil.copytree(RELEASED / "results", tmp_path / "out")
    with closing(sqlite3.connect(out / "labels.sqlite")) as labels:
        (page_bytes,) = labels.execute("PRAGMA page_size").fetchone()
    sound = (out / "labels.sqlite").read_bytes()
    damaged = {"emptied": b"", "overwritten": b"notes" * 999, "a page": sound[:page_bytes].ljust(len(sound), b"\7")}
    (out / "labels.sqlite").write_bytes(damaged[damage])
    (problem,) = status(out, code=1)["problems"]
    assert "labels.sqlite" in problem and "backup" in problem


def test_damaged_knowledge_fails_the_check(out):
    (out / "knowledge.json").write_text('{"format_version": 1, "birdies"')
    assert "knowledge.json is damaged" in overview(out).problems[0]
