from collections import defaultdict
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from sources.handmade import queue_of

from sifter.sources.catalogue import read_catalogue
from sifter.sources.naming import KnownPulsars
from sifter.sources.sky import unit_vectors
from sifter.store.database import connect
from sifter.store.detections import read_numbered
from sifter.store.knowledge import load_knowledge
from support import read_csv, sifter, verdicts_by_name


@pytest.fixture(scope="module")
def results(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    sifter(
        "run", real_data / "pfd", real_data / "phcx", "--out", folder, "--catalog", real_data / "catalogue/psrcat.db"
    )
    return folder


@pytest.fixture(scope="module")
def rows(real_data, results):
    """Each file's label and its row of verdicts.csv."""
    verdicts = verdicts_by_name(results)
    return [(label, verdicts[Path(label["path"]).name]) for label in read_csv(real_data / "labels.csv")]


@pytest.mark.parametrize(("name", "files"), [("J1848-0123", 9), ("J1143-5158", 4)])
def test_a_pulsars_detections_become_one_named_source(rows, name, files):
    own = [(label, row) for label, row in rows if label["pulsar"] == name and label["label"] == "pulsar"]
    assert len(own) == files
    assert len({row["source_id"] for _, row in own}) == 1
    for label, row in own:
        filed_ratio = Fraction(row["period_ratio"]) * round(float(row["period_multiple"]))
        assert (row["known_pulsar"], filed_ratio) == (name, Fraction(label["period_ratio"]))


def test_the_four_pulsars_of_m5_stay_four(rows):
    assert len({row["source_id"] for label, row in rows if label["path"].startswith("pfd/fast")} - {""}) == 4


def test_named_folds_get_their_names_and_no_non_pulsar_gets_one(rows):
    named = [
        row["known_pulsar"] == label["pulsar"]
        for label, row in rows
        if label["pulsar"] and label["path"].startswith("pfd")
    ]
    assert np.mean(named) >= 0.95
    assert [row["path"] for label, row in rows if label["label"] == "nonpulsar" and row["known_pulsar"]] == []


def test_with_positions_shuffled_under_one_in_a_hundred_is_named(real_data, results):
    known = KnownPulsars(read_catalogue(real_data / "catalogue/psrcat.db").pulsars)
    with connect(results) as connection:
        found = read_numbered(connection, range(1000), load_knowledge(results))
    found = found[found["located"]]
    rng, named, shuffles = np.random.default_rng(0), 0, 200
    for _ in range(shuffles):
        moved, order = found.copy(), rng.permutation(len(found))
        moved["ra_deg"], moved["dec_deg"] = found["ra_deg"][order], found["dec_deg"][order]
        moved["direction"] = unit_vectors(moved["ra_deg"], moved["dec_deg"])
        sources = queue_of(moved, known).sources
        named += sum(len(source.members) for source in sources if source.status == "known")
    assert named / shuffles / len(found) < 0.01


def test_each_pulsar_of_a_real_search_is_one_source_and_its_mains_is_learnt(real_data, tmp_path):
    sifter("run", real_data / "searched", "--out", tmp_path, "--catalog", real_data / "catalogue/psrcat.db")
    verdicts, homes = verdicts_by_name(tmp_path), defaultdict(set)
    for truth in read_csv(real_data / "searched/truth.csv"):
        row = verdicts[truth["path"]]
        if truth["label"] == "pulsar" and row["verdict"] != "reject":
            homes[truth["pulsar"]].add((row["source_id"], row["known_pulsar"]))
    assert [len(sources) for sources in homes.values()] == [1] * 27
    assert {name for sources in homes.values() for _, name in sources} == {"", "J1807-0847", "J0953+0755"}
    sources = {row["source_id"]: row for row in read_csv(tmp_path / "sources.csv")}
    for binary in ("bin1", "tight"):
        ((name, _),) = homes[binary]
        assert (sources[name]["status"], sources[name]["confirmed"]) == ("new", "1")
    assert any(row["interference"].startswith("50.0") for row in sources.values())
