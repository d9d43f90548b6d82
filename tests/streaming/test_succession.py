"""A deployment outlives its model, when a release ships another."""

import threading
from dataclasses import replace

import pyarrow as pa
import pytest
from streaming.rig import until
from streaming.services import Services
from succession import earlier_model, ship

from sifter.base.errors import SifterError
from sifter.consumers import dispatcher, scorer
from sifter.consumers.jobs import Alone
from sifter.store import provisional
from sifter.store.database import connect
from sifter.wire import state
from sifter.wire.client import KafkaClient
from sifter.wire.topics import SCORES, VERDICTS
from support import read_csv


@pytest.fixture
def services(broker, name, bundle, small_unit_model, tmp_path, monkeypatch):
    """One deployment's services with the retired model, and with the shipped one."""
    earlier_model(replace(bundle, unit_size=50)).save(tmp_path / "old")
    old, new = (Services(broker, name, model, tmp_path) for model in (tmp_path / "old", small_unit_model))
    ship(monkeypatch, new.bundle.identity, old.bundle.identity)
    return old, new


def tables(services, topic):
    return [pa.ipc.open_stream(message.value).read_all() for message in services.messages(topic)]


def test_what_is_in_flight_is_judged_by_the_next_model_alone(services, night, sifted):
    old, new = services
    files = sorted(night.glob("*.pfd"))
    old.produce(files[:50])
    old.score(50), old.cluster(50), old.merge(50)
    sent = old.produce(files, chunks=8)  # The producer is cut short, so its last units have no votes.
    old.score(sent)
    voted = (sent // 50 - 1) * 50
    assert voted >= 50
    old.merge(0, held=sent)
    old.cluster(voted)

    resent = new.produce(files)  # It begins with the chunks whose acknowledgement was not yet in the journal.
    new.score(resent), new.cluster(370 - voted), new.merge(370)
    rows = {row["id"]: row for row in read_csv(new.out / "verdicts.csv")}
    fresh = {row["id"]: row for row in read_csv(sifted / "verdicts.csv")}
    assert rows.keys() == fresh.keys()
    later = [identity for identity, row in rows.items() if row["model"] == new.bundle.identity]
    assert len(later) == 370
    for identity in later:
        assert float(rows[identity]["cnn_score"]) == pytest.approx(float(fresh[identity]["cnn_score"]), abs=1e-6)
        assert float(rows[identity]["score"]) == pytest.approx(float(fresh[identity]["score"]), abs=0.2)
    stamps = [table.schema.metadata[b"sifter"].decode() for table in tables(new, VERDICTS)]
    assert [old.bundle.identity in stamp for stamp in stamps] == [True] + [False] * (len(stamps) - 1)
    assert new.dead_letters() == []
    with pytest.raises(SifterError, match=f"runs model {new.bundle.identity} and this scorer has"):
        old.score(0)


def test_the_next_model_is_refused_while_a_scorer_runs_the_last(services, night, monkeypatch):
    old, new = services
    monkeypatch.setattr(KafkaClient, "leave_s", 0.5)
    old.produce(sorted(night.glob("*.pfd"))[:3])
    running = scorer.rounds(old.spec, old.bundle, threading.Event())
    until(lambda: next(running).given, "scores", every_s=0)
    with pytest.raises(SifterError, match=f"still running model {old.bundle.identity}"):
        new.cluster(0)
    running.close()


def test_a_clusterer_stops_when_its_model_is_succeeded(services, monkeypatch):
    old, new = services
    monkeypatch.setattr(state, "_CHECK_S", 0)
    running = dispatcher.rounds(old.spec, old.bundle, Alone(old.bundle), threading.Event())
    next(running)
    new.score(0)
    with pytest.raises(SifterError, match=f"runs model {new.bundle.identity} and this clusterer has"):
        next(running)


def test_a_provisional_score_is_the_verdicts_own(services, night):
    _, new = services
    new.produce(sorted(night.glob("*.pfd"))[:30])
    new.score(30)
    new.merge(0, held=30)
    with connect(new.out) as connection:
        stored = {row.id: row.cnn_score for row in provisional.ranked(connection)}
    published = {row["id"]: row["cnn_score"] for table in tables(new, SCORES) for row in table.to_pylist() if row["id"]}
    new.cluster(30), new.merge(30)
    assert stored == published == {row["id"]: float(row["cnn_score"]) for row in read_csv(new.out / "verdicts.csv")}
