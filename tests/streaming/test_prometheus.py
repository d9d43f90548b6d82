"""A night through the real services, as a real Prometheus sees it."""

import json
import math
import os
import shutil
import subprocess
from contextlib import suppress
from urllib.parse import urlencode

import pytest
import yaml
from operations.instruments import DEPLOY, deliver, get, panels, program, tool
from streaming.rig import free_ports, until

from sifter.monitoring.rounds import STAGES
from sifter.monitoring.targets import announced
from sifter.store import results
from sifter.store.database import connect
from sifter.store.tallies import tally
from support import read_csv, sifter


@pytest.fixture
def prometheus(broker, tmp_path):
    """The shipped configuration, but quicker, and looking at tmp_path/out. Gives a function of an API path."""
    settings = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in settings["rule_files"]]
    (found,) = settings["scrape_configs"][0]["file_sd_configs"]
    found["files"] = [name.replace("/var/lib/sifter/results", str(tmp_path / "out")) for name in found["files"]]
    found["refresh_interval"] = "200ms"
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command = [program("prometheus"), f"--web.listen-address={address}", "--storage.tsdb.path=series"]

    def ask(path, **parameters):
        code, body = get(address, f"/api/v1/{path}?{urlencode(parameters)}")
        assert code == 200, body
        return json.loads(body)["data"]

    def is_ready():
        assert process.poll() is None, (tmp_path / "prometheus.log").read_text()
        with suppress(ConnectionError):
            return get(address, "/-/ready")[0] == 200

    with (tmp_path / "prometheus.log").open("w") as log:
        process = subprocess.Popen([*command, "--config.file=prometheus.yml"], cwd=tmp_path, stderr=log)
    try:
        until(is_ready, "Prometheus")
        yield ask
    finally:
        process.kill()
        process.wait()


def test_every_panel_has_data_and_the_totals_are_the_stores(prometheus, deployment, start, night, tmp_path):
    def values(expression):
        found = prometheus("query", query=expression.replace("$job", "sifter"))["result"]
        return [value for series in found if math.isfinite(value := float(series["value"][1]))]

    def reaches(expression, value):
        running.until(lambda: values(expression) == [value], f"{expression} = {value}", every_s=0.25)

    (folder := tmp_path / "in").mkdir()
    files, out = sorted(night.rglob("*.pfd")), tmp_path / "out"
    (tmp_path / "sifter.toml").write_text(
        "[watch]\nenabled = true\nidle_s = 0.5\npatience_s = 0\n[team]\nranks = 3\ngroup_size = 1\n"
        "[input]\nshadow_every = 10\n[results]\narchive = 'archive'\n[log]\nformat = 'json'\n[metrics]\nport = 0"
    )
    running = start(
        "run", folder, "--out", out, *deployment, env=os.environ | {"SIFTER_CONFIG": tmp_path / "sifter.toml"}
    )
    reaches("count(sifter_candidates_in_total)", len(STAGES))
    deliver(files[::2], folder)  # A rate needs a sample from before its rise.
    reaches("sum(sifter_beam_candidates_total)", len(files[::2]))
    deliver(files[1::2], folder)
    deliver([shutil.copy(files[0], tmp_path / "copy.pfd")], folder)
    (folder / "empty.pfd").touch()
    reaches("sum(sifter_beam_candidates_total) + sum(sifter_quarantined_total) + sum(sifter_duplicates_total)", 422)
    reaches('sum(sifter_candidates_in_total{stage="read"})', 422)
    for stage in STAGES:
        reaches(f'sum(sifter_candidates_out_total{{stage="{stage}"}})', 420)

    running.until((out / "verdicts.csv").exists, "the first tables")
    for panel in panels():
        for expression in (target["expr"] for target in panel["targets"]):
            until(lambda expression=expression: values(expression), f"data for {panel['title']}: {expression}", 0.25)
    figures = {panel["title"]: panel["targets"][0]["expr"] for panel in panels()}
    with connect(out) as connection:
        books = results.file_counts(connection)
    for title, number in zip(
        ("Files seen", "Accept", "Review", "Reject", "Duplicates", "Quarantined", "Lost"), books, strict=True
    ):
        reaches(figures[title], number)
    reaches(figures["Services down or stuck"], 0)
    reaches("count(sifter_group_busy_seconds_total)", 2)
    reaches("sum(sifter_windows_in_flight) + sum(sifter_candidates_held) + sum(sifter_consumer_lag_messages)", 0)
    reaches("sifter_verdict_latency_seconds_count", 420)
    assert {rule["health"] for group in prometheus("rules")["groups"] for rule in group["rules"]} == {"ok"}
    assert values(figures["Alerts firing"]) == [0]
    running.until(lambda: len(read_csv(out / "verdicts.csv")) == 420, "the merger's tables")
    with connect(out) as connection:
        reaches(figures["New sources"], new_sources := tally(connection).new_sources)
    listed = [row for row in read_csv(out / "sources.csv") if (row["status"], row["verdict"]) == ("new", "accept")]
    assert new_sources >= len(listed) > 0  # A source stays counted if it later proves to be interference.
    reaches('count(ALERTS{alertname="SifterNewSource",alertstate="firing"})', 1)
    for address in announced(out).values():
        tool("promtool", "check", "metrics", input=get(address, "/metrics")[1])

    status = json.loads(sifter("status", out, "--json", "--check").stdout)
    assert list(status["store"]["books"].values()) == [*books, 0]
    assert [s["name"] for s in status["services"]] == ["archiver", "clusterer", "merger", "producer", "scorer-1"]
    events = [json.loads(line) for line in running.stop(status=3).splitlines() if line.startswith("{")]
    assert {e["service"] for e in events if e["event"] == "stopped"} == {s["service"] for s in status["services"]}
    assert announced(out) == {}
