"""Sources live in the store, keep their ids, and come out the same however the candidates arrived."""

import shutil

import numpy as np
import pytest
from sources.handmade import add_to_store

from sifter.formats.files import Reader
from sifter.reduction.record import reduce
from sifter.store import ranked_table
from sifter.store.database import connect
from sifter.store.reports import stale_tables, update_tables, write_reports
from sifter.store.sources import current_grouping
from sifter.store.splits import set_apart
from sifter.store.tallies import tally
from support import ROOT, SYNTHETIC, read_csv, sifter


@pytest.fixture(scope="module")
def record():
    return reduce(Reader().read(str(SYNTHETIC / "pulsar.pfd"))[1])


@pytest.fixture
def add(record, tmp_path):
    """Stores one unit of folds, each given as the values in which it differs from the usual."""

    def add(*folds, folder=tmp_path):
        records = np.repeat(record, len(folds))
        for row, fold in zip(records, folds, strict=True):
            values = {"period_s": 0.5, "snr": 20, "mjd": 60000, "ra_deg": 100, "dec_deg": 20} | fold
            for name in values.keys() - {"verdict"}:
                row[name] = values[name]
            row["period_topo_s"] = row["period_bary_s"] = row["period_s"]
        verdicts = [fold.get("verdict", "accept") for fold in folds]
        return add_to_store(folder, records, verdicts, [f"/night/{hash(row.tobytes())}.pfd" for row in records])

    return add


def update(folder, **options):
    with connect(folder, write=True) as connection:
        before = tally(connection)
        (write_reports if options else update_tables)(connection, folder, **options)
        after = tally(connection)
        counts = after.new_sources - before.new_sources, after.confirmed_sources - before.confirmed_sources
        return current_grouping(connection, folder), counts


def test_an_id_outlasts_a_better_member_and_each_discovery_is_announced_once(add, tmp_path):
    add({})
    (first,) = update(tmp_path)[0].sources
    (brighter,) = add({"snr": 90, "mjd": 60002})
    grouping, counts = update(tmp_path)
    assert [(listed.id, listed.best.id) for listed in grouping.sources] == [(first.id, brighter)]
    assert counts == (0, 1)
    add({"mjd": 60004}, {"period_s": 0.0123})
    assert update(tmp_path)[1] == (1, 0)
    assert update(tmp_path, afresh=True)[1] == (0, 0)


def test_after_a_merge_the_old_ids_lead_to_the_source_and_a_split_gives_one_back(add, tmp_path):
    add({"period_s": 0.5 / 2})
    update(tmp_path)
    (third,) = add({"period_s": 0.5 / 3})
    names = {listed.best.id: listed.id for listed in update(tmp_path)[0].sources}
    younger = names.pop(third)
    (older,) = names.values()
    add({"snr": 500})
    grouping, _ = update(tmp_path)
    assert [(listed.id, listed.earlier_ids) for listed in grouping.sources] == [(older, [younger])]
    assert grouping.find(younger) == grouping.sources[0]
    assert read_csv(tmp_path / "sources.csv")[0]["earlier_ids"] == younger

    set_apart(tmp_path, "ann", third)
    assert {listed.id: len(listed.source.members) for listed in update(tmp_path)[0].sources} == {older: 2, younger: 1}


@pytest.mark.parametrize("seed", range(3))
def test_updates_a_reader_and_regrouping_from_scratch_agree(add, tmp_path, seed):
    rng = np.random.default_rng(seed)
    for unit in range(8):
        folds = [
            {
                "period_s": rng.choice([0.004, 0.3, 0.7]) * rng.choice([1, 1, 0.5, 2]) * (1 + rng.normal(0, 5e-5)),
                "snr": rng.uniform(6, 60),
                "mjd": 60000 + unit / 2,
                "dec_deg": rng.choice([20, 20.1, 24, 40]),
                "verdict": rng.choice(["accept", "review", "reject"]),
            }
            for _ in range(6)
        ]
        add(*folds)
        with connect(tmp_path) as connection:
            unsaved = current_grouping(connection, tmp_path)
        saved = update(tmp_path)[0]
        assert unsaved.sources == saved.sources
    assert update(tmp_path, afresh=True)[0].sources == saved.sources


def test_a_store_of_format_1_keeps_its_sources_ids(tmp_path):
    folder = shutil.copytree(ROOT / "tests/released/1/results", tmp_path / "results")
    before = {row["id"]: row["source_id"] for row in read_csv(folder / "sources.csv")}
    sifter("regroup", folder)
    assert before
    assert {row["id"]: row["source_id"] for row in read_csv(folder / "sources.csv")} == before


def test_a_large_table_gains_its_new_rows_at_the_end_and_says_so(add, tmp_path, monkeypatch):
    monkeypatch.setattr(ranked_table, "MOST_ROWS_LIVE", 2)
    first = add(*({"period_s": period_s, "verdict": "reject"} for period_s in (0.11, 0.23, 0.37)))
    update(tmp_path)
    last = add({})
    with connect(tmp_path) as connection:
        assert stale_tables(connection, tmp_path) == ["sources.csv", "verdicts.csv"]
        update(tmp_path)
        assert stale_tables(connection, tmp_path) == []
    assert [row["id"] for row in read_csv(tmp_path / "verdicts.csv")] == first + last
    assert "first 3 rows" in (tmp_path / "verdicts-note.txt").read_text()

    update(tmp_path, afresh=False)
    assert [row["id"] for row in read_csv(tmp_path / "verdicts.csv")] == last + first
    assert not (tmp_path / "verdicts-note.txt").exists()
