"""Metrics, health, the log and `sifter status`, with no broker."""

import json
import logging
import re
import shutil
import socket
import struct
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest
from operations.instruments import DEPLOY, deliver, get, tool, total
from prometheus_client import generate_latest
from sources.handmade import add_to_store
from streaming.rig import Running, made_batch, until

from driving import judged
from sifter.base.errors import SifterError
from sifter.formats.files import Reader
from sifter.monitoring import categories
from sifter.monitoring.health import Health
from sifter.monitoring.metrics import MOST_BEAMS, ServiceMetrics
from sifter.monitoring.monitor import monitor
from sifter.monitoring.probe import probe, probe_all
from sifter.monitoring.rounds import CLUSTER, MERGE, SCORE, STAGES, Round
from sifter.monitoring.summary import SummaryLog
from sifter.monitoring.targets import PORTS, announced, target_file
from sifter.reduction.record import RECORD, reduce
from sifter.scoring.verdicts import OUTCOME
from sifter.spec.run import Metrics
from sifter.store.database import connect
from sifter.store.tables import write_tables
from sifter.store.tallies import tally
from sifter.stream.batches import Entry
from support import ROOT, SYNTHETIC, read_csv, sifter


def status(out, *options, code=0):
    return json.loads(sifter("status", out, "--json", *options, status=code).stdout)


def test_a_watch_reports_what_it_stores_and_a_killed_one_is_down(night, small_unit_model, tmp_path):
    (folder := tmp_path / "in").mkdir()
    files, out = sorted(night.rglob("*.pfd"))[:130], tmp_path / "out"
    deliver(files, folder)
    shutil.copy(files[0], folder / "z-copy.pfd")
    (folder / "line\nbreak.pfd").touch()
    (folder / "short.pfd").write_bytes(files[0].read_bytes()[:5000])
    options = ["--model", small_unit_model, "--workers", 2, "--idle", 0.5, "--patience", 0, "--log-format", "json"]
    running = Running(tmp_path / "log", ["run", folder, "--out", out, "--watch", "--metrics-port", 0, *options])
    try:
        address = running.until(lambda: announced(out).get("embedded"), "its address")

        def settled():
            text = get(address, "/metrics")[1]
            stored = total(text, "sifter_beam_candidates_total"), total(text, "sifter_quarantined_total")
            return stored == (130, 2) and total(text, "sifter_duplicates_total") == 1

        running.until(settled, "every verdict", every_s=0.2)
        table = out / "verdicts.csv"
        running.until(lambda: table.exists() and len(read_csv(table)) == 130, "the tables")
        running.until(lambda: total(get(address, "/metrics")[1], "sifter_new_sources"), "a discovery", every_s=0.2)
        live, shown = status(out, "--check"), sifter("status", out).stdout
        text = get(address, "/metrics")[1]
    finally:
        running.kill()
    assert address.startswith("127.0.0.1:")
    assert (checked := tool("promtool", "check", "metrics", input=text)).stdout + checked.stderr == ""
    assert "133 files seen = 130 verdicts + 1 duplicates + 2 quarantined + 0 in flight" in shown
    assert re.search(r"embedded +ok +read +133 +130 ", shown)
    assert live["store"]["quarantine"] == {"empty": 1, "cut_off": 1}
    assert (live["ok"], live["services"][0]["model"]) == (True, live["store"]["model"])

    dead = status(out, "--check", code=1)
    for table in (*dead["store"]["tables"], *live["store"]["tables"]):
        del table["age_s"]
    assert (dead["services"][0]["state"], dead["store"]) == ("down", live["store"])
    sifter("regroup", out)
    rows = read_csv(out / "verdicts.csv")
    for verdict, number in Counter(row["verdict"] for row in rows).items():
        assert total(text, "sifter_verdicts_total", verdict=verdict) == live["store"]["books"][verdict] == number
    for beam, number in Counter(row["beam"] for row in rows).items():
        assert total(text, "sifter_beam_candidates_total", beam=beam) == number
    for stage in STAGES[:4]:
        assert total(text, "sifter_candidates_out_total", stage=stage) == 130
        assert total(text, "sifter_stage_duration_seconds_sum", stage=stage) > 0
    disputed = sum((float(row["cnn_score"]) >= 0.5) != (float(row["cluster_score"]) >= 0.5) for row in rows)
    assert total(text, "sifter_disagreements_total") == live["store"]["disagreements"] == disputed
    scores = sum(float(row["score"]) for row in rows)
    assert total(text, "sifter_score_sum", branch="merged") == pytest.approx(scores, abs=1e-3)
    assert total(text, "sifter_verdict_latency_seconds_count") == 130
    assert total(text, "sifter_candidates_held") == 0

    events = [json.loads(line) for line in running.output.splitlines()]
    assert {e["path"] for e in events if e["event"] == "quarantined"} == {
        str(folder / name) for name in ("line\nbreak.pfd", "short.pfd")
    }
    assert {(e["service"], e["event"]) for e in events} >= {("embedded", "serving"), ("embedded", "stored")}


@pytest.mark.parametrize(
    ("done", "fault"),
    [
        (Round(), None),
        (Round(held=900), None),
        (Round(64, 64, lag=50), None),
        (Round(lag=50), "work has waited at the cluster stage"),
        (Round(awaits_answer=True), "work has waited at the cluster stage"),
        (None, "no round of work has ended"),
    ],
)
def test_a_service_is_stuck_when_work_stands_still_but_not_when_it_has_none(done, fault):
    now = 0
    health = Health("clusterer", "model", 60, lambda: now)
    for now in range(100):
        assert now > 60 or not health.fault()
        if done:
            health.observe(CLUSTER, done)
    assert fault in health.fault() if fault else health.fault() is None
    health.observe(CLUSTER, Round(1, 1))
    assert health.report()["state"] == "ok"


def test_a_long_update_of_the_tables_is_no_fault_but_an_endless_one_is():
    now = 0
    health = Health("merger", "model", 60, lambda: now)
    health.observe(MERGE, Round(lag=5))
    health.observe(MERGE, Round(updates_tables=True))
    now = 1000
    assert health.fault() is None
    assert health.report()["stages"][MERGE]["lag"] == 5
    health.observe(MERGE, Round(lag=9))
    assert health.fault() is None
    health.observe(MERGE, Round(updates_tables=True))
    now = 3000
    assert "no round of work has ended for 2000 s" in health.fault()


def test_the_stores_totals_are_not_shown_before_they_are_known():
    metrics = ServiceMetrics(Health("merger", "model", 60))
    metrics.observe(MERGE, Round())
    assert metrics.registry.get_sample_value("sifter_new_sources") is None
    metrics.observe(MERGE, Round(tally=(0, 3, 1)))
    assert [metrics.registry.get_sample_value(f"sifter_{kind}_sources") for kind in ("new", "confirmed")] == [3, 1]


def test_the_store_counts_each_discovery_and_confirmation_once_whoever_finds_it(tmp_path):
    record = reduce(Reader().read(str(SYNTHETIC / "pulsar.pfd"))[1])
    for day, expected in enumerate([(0, 1, 0), (0, 1, 1), (0, 1, 1)]):
        record["mjd"], record["ra_deg"], record["dec_deg"] = 60000 + 2 * day, 100, 20
        add_to_store(tmp_path, record, "accept", [f"/night/{day}.pfd"])
        with connect(tmp_path, write=True) as connection:
            write_tables(connection, tmp_path, afresh=day == 2)
            assert tally(connection) == expected


def test_rates_and_busy_shares_are_of_the_recent_past():
    now = 0
    health = Health("scorer", "model", 60, lambda: now)
    for now in range(600):
        health.observe(SCORE, Round(10, 10, busy_s=1.0, workers=2) if now > 300 else Round(99, 99))
    stage = health.report()["stages"][SCORE]
    assert (stage["out_per_s"], stage["busy_share"]) == pytest.approx((10, 0.5), rel=0.02)


def test_the_health_endpoint_fails_when_stuck_and_an_orderly_end_withdraws_the_address(tmp_path):
    with monitor(Metrics(port=0, file=target_file(tmp_path, "scorer 1"), stuck_after_s=0.01), "scorer"):
        address = announced(tmp_path)["scorer-1"]
        until(lambda: get(address, "/health")[0] == 503, "the endpoint to fail")
        assert "sifter_healthy 0.0" in get(address, "/metrics")[1]
        assert "is stuck: no round" in sifter("status", "--service", address, "--check", status=1).stdout
        assert get(address, "/other")[0] == 404
    assert announced(tmp_path) == {}


def test_a_client_that_breaks_off_leaves_nothing_in_the_log(tmp_path, capfd):
    with monitor(Metrics(port=0, file=target_file(tmp_path, "scorer")), "scorer"):
        address = announced(tmp_path)["scorer"]
        for request in (b"", b"GET /met", b"GET /metrics HTTP/1.0\r\n\r\n"):
            with socket.create_connection(address.split(":")) as client:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # Closing resets it.
                client.sendall(request)
        assert get(address, "/health")[0] == 200
    assert capfd.readouterr().err == ""


def test_a_taken_port_is_an_error_only_if_it_was_asked_for(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, ExitStack() as stack:
        monkeypatch.setitem(PORTS, "scorer", port := taken.getsockname()[1])
        stack.enter_context(monitor(Metrics(file=target_file(tmp_path, "scorer")), "scorer"))
        assert probe(announced(tmp_path)["scorer"])["state"] == "starting"
        with pytest.raises(SifterError, match=f"cannot serve metrics on port {port} .* already in use"):
            stack.enter_context(monitor(Metrics(port=port), "scorer"))


def test_a_service_that_takes_a_dead_ones_port_does_not_answer_for_it(tmp_path):
    with pytest.raises(ZeroDivisionError), monitor(Metrics(port=0, file=target_file(tmp_path, "dead")), "scorer"):
        raise ZeroDivisionError
    port = int(announced(tmp_path)["dead"].rpartition(":")[2])
    with monitor(Metrics(port=port, file=target_file(tmp_path, "other")), "scorer"):
        assert [(s["name"], s["state"]) for s in probe_all(tmp_path, [])] == [("dead", "down"), ("other", "starting")]


def test_a_second_copy_that_is_refused_leaves_the_first_ones_address(tmp_path):
    settings = Metrics(port=0, file=target_file(tmp_path, "merger"))
    with monitor(settings, "merger"):
        first = announced(tmp_path)
        with pytest.raises(SifterError), monitor(settings, "merger"):
            raise SifterError("another run is writing")
        assert announced(tmp_path) == first != {}


def made_unit(size, **columns):
    records, outcomes = np.zeros(size, RECORD), np.zeros(size, OUTCOME)
    records["period_topo_s"], records["dm"], outcomes["verdict"] = np.geomspace(0.1, 10, size), 50, "reject"
    for name, values in columns.items():
        records[name] = values
    return judged([Entry("path", 1, 2, "id", seen_ns=3)] * size, records, np.zeros((size, 1)), np.zeros(size), outcomes)


def test_labels_are_bounded_and_a_replay_has_no_latency():
    metrics = ServiceMetrics(Health("merger", "model", 60))
    metrics.observe(MERGE, Round(stored=made_unit(1000, beam=[np.nan, *range(999)]), replayed=True))
    text = generate_latest(metrics.registry).decode()
    assert text.count("\nsifter_beam_candidates_total{") == MOST_BEAMS + 2
    counts = [total(text, "sifter_beam_candidates_total", beam=beam) for beam in ("5", "unknown", "other")]
    assert counts == [1, 1, 999 - MOST_BEAMS]
    assert total(text, "sifter_verdict_latency_seconds_count") == 0


def test_shadows_count_by_beam_and_moved_or_lost_files_are_no_duplicates_or_quarantine():
    unit = made_unit(5, beam=[1, 1, 1, 2, 2])
    unit.entries[:] = [e._replace(shadow=s) for e, s in zip(unit.entries, [True, False, None, None, True], strict=True)]
    unit["outcomes"]["verdict"][4] = "accept"
    file, metrics = unit.entries[0], ServiceMetrics(Health("merger", "model", 60))
    metrics.observe(MERGE, Round(stored=unit, skipped=[file.as_lost("gone"), file.as_moved(b"/old")], tally=(1, 0, 0)))
    metrics.observe(MERGE, Round(stored=unit, replayed=True))
    text = generate_latest(metrics.registry).decode()
    names = ("sifter_beam_shadows_total", "sifter_beam_shadows_recovered_total")
    assert [total(text, name, beam=beam) for beam in "12" for name in names] == [2, 1, 0, 0]
    names = ("sifter_lost_files", "sifter_duplicates_total", "sifter_quarantined_total")
    assert [total(text, name) for name in names] == [1, 0, 0]


def test_the_docs_list_every_metric_and_the_alerts_use_no_other():
    metrics = ServiceMetrics(Health("embedded", "model", 60))
    metrics.observe(MERGE, Round(tally=(0, 0, 0)))
    names = set(re.findall(r"# TYPE (\w+)", generate_latest(metrics.registry).decode()))
    names = {name for name in names if not name.startswith("sifter_process_")}
    assert set(re.findall(r"`(sifter_\w+)`", (ROOT / "docs/operations.md").read_text())) == names
    assert set(re.findall(r"sifter_\w+", (DEPLOY / "prometheus/alerts.yml").read_text())) <= names


def test_signs_of_interference():
    periods = [0.7] * 4 + [0.3] * 4 + [1 / 100.01, 1 / 60, 1 / 73, 2.0]
    unit = made_unit(12, period_topo_s=periods, beam=[1, 2, 3, 4] + [5] * 8, dm=[50] * 11 + [0.5])
    shown = {sign: np.flatnonzero(rows).tolist() for sign, rows in categories.interference(unit["records"]).items()}
    assert shown == {"many_beams": [0, 1, 2, 3], "mains": [8, 9], "low_dm": [11]}


def test_a_flood_of_bad_files_is_counted_in_the_log_but_not_all_named(caplog):
    summary = SummaryLog()
    with caplog.at_level(logging.INFO, "sifter"):
        summary.observe(Round(skipped=made_batch([""] * 500).skipped))
    assert Counter(record.fields["event"] for record in caplog.records) == {"quarantined": 20, "stored": 1}
    assert caplog.records[-1].fields["quarantined"] == 500


def test_status_names_what_is_wrong_with_its_arguments(tmp_path):
    assert "is not a result folder" in sifter("status", tmp_path, status=1).stderr
    assert "give a result folder" in sifter("status", status=2).stderr
    with pytest.raises(SifterError, match="HOST:PORT"):
        probe("9641")
