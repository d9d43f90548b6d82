"""The files in deploy/, by the tools that will read them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from operations.instruments import DEPLOY, panels, tool
from operations.parsing import parse
from streaming.rig import until

from sifter.monitoring.targets import PORTS
from support import ROOT

SERVICES = {"produce", "score", "cluster", "merge", "archive"}
COMPOSE = ["docker-compose", "-f", DEPLOY / "docker/compose.yml", "config"]


def parsed(words):
    """The command and parameters of a line that may begin with a launcher."""
    command, *arguments = words[[Path(word).name for word in words].index("sifter") + 1 :]
    return command, parse(command, *arguments)


def keeps_a_bounded_archive(given):
    return str(given["archive"]) == "/var/lib/sifter/archive" and given["archive_days"] and given["archive_gb"]


def test_promtool_passes_the_configurations_and_the_alerts_tests():
    tool("promtool", "check", "config", "prometheus.yml", "compose.yml", cwd=DEPLOY / "prometheus")
    tool("promtool", "test", "rules", "alerts.test.yml", cwd=DEPLOY / "prometheus")


def test_each_alert_is_tested_firing_and_quiet_and_is_in_the_operators_page():
    rules, tests = (yaml.safe_load((DEPLOY / f"prometheus/alerts{end}").read_text()) for end in (".yml", ".test.yml"))
    cases = {(c["alertname"], bool(c["exp_alerts"])) for test in tests["tests"] for c in test["alert_rule_test"]}
    alerts = [rule for group in rules["groups"] for rule in group["rules"]]
    assert cases == {(rule["alert"], fires) for rule in alerts for fires in (True, False)}
    for rule in alerts:
        assert rule["annotations"]["action"]
        assert f"`{rule['alert']}`" in (ROOT / "docs/operations.md").read_text()


def test_the_dashboards_are_what_the_sdk_builds_and_use_the_provisioned_source(tmp_path):
    subprocess.run([sys.executable, DEPLOY / "grafana/build.py", tmp_path], check=True)
    built, kept = ({p.name: p.read_text() for p in f.iterdir()} for f in (tmp_path, DEPLOY / "grafana/dashboards"))
    assert built == kept, "run make dashboards"
    (source,) = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/prometheus.yml").read_text())["datasources"]
    assert {target["datasource"]["uid"] for panel in panels() for target in panel["targets"]} == {source["uid"]}

    (heatmap,) = (panel for panel in panels() if panel["type"] == "heatmap")
    assert heatmap["options"]["tooltip"] == {"mode": "single"}
    grafana = re.search(r"grafana/grafana:(\S+)", (DEPLOY / "docker/compose.yml").read_text())[1]
    assert version("grafana-foundation-sdk").endswith(f"!{grafana}")


def test_compose_is_valid_private_and_runs_our_commands(monkeypatch, tmp_path):
    monkeypatch.setenv("CANDIDATES", str(tmp_path))
    monkeypatch.delenv("GRAFANA_PASSWORD", raising=False)
    assert "set GRAFANA_PASSWORD" in tool(*COMPOSE, status=1).stderr
    services = yaml.safe_load(tool(*COMPOSE, env=os.environ | {"GRAFANA_PASSWORD": "chosen"}).stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] if isinstance(port, dict) else port.split(":")[0] for port in ports] == ["127.0.0.1"] * 2

    (job,) = yaml.safe_load((DEPLOY / "prometheus/compose.yml").read_text())["scrape_configs"]
    scraped = job["static_configs"][0]["targets"] + [f"{d['names'][0]}:{d['port']}" for d in job["dns_sd_configs"]]
    commands = set()
    for name, service in ((name, service) for name, service in services.items() if "build" in service):
        for variable, value in (service["environment"] | {"SIFTER_CONFIG": DEPLOY / "sifter.toml"}).items():
            monkeypatch.setenv(variable, str(value))
        command, given = parsed(service["command"])
        commands.add(command)
        assert command != "merge" or keeps_a_bounded_archive(given)
        assert (given["kafka"], given["metrics_host"]) == ("kafka:9092", "0.0.0.0")
        assert list(parsed(service["healthcheck"]["test"])[1]["service"]) == [f"127.0.0.1:{PORTS[name]}"]
        assert f"{name}:{PORTS[name]}" in scraped
    assert commands == SERVICES


def test_the_image_is_not_root_and_has_no_training_extra():
    text = (DEPLOY / "docker/Dockerfile").read_text()
    assert re.findall(r"(?m)^USER (.*)", text) == ["10001"]
    assert re.findall(r"pip install .*\[(.*)\]", text) == ["mpi"]
    (command,) = re.findall(r"(?m)^CMD (.*)", text)
    name, *arguments = yaml.safe_load(command)
    subprocess.run([Path(sys.executable).with_name(name), *arguments], check=True, capture_output=True)


def test_systemd_verifies_the_units_and_their_commands_parse(tmp_path, monkeypatch):
    units = shutil.copytree(DEPLOY / "systemd", tmp_path / "units")
    monkeypatch.setenv("SIFTER_INPUT_PATHS", "/data")
    monkeypatch.setenv("SIFTER_KAFKA_SERVERS", "127.0.0.1:9092")
    common = (units / "sifter-.service.d/common.conf").read_text()
    for variable, value in re.findall(r"(SIFTER_RESULTS_\w+)=(\S+)", common):
        monkeypatch.setenv(variable, value)
    commands = set()
    for unit in units.glob("*.service"):
        unit.write_text(text := unit.read_text().replace("/opt/sifter", sys.prefix))  # The programs must exist.
        (line,) = re.findall(r"(?m)^ExecStart=(.*)", text.replace("\\\n", ""))
        command, given = parsed(shlex.split(line))
        commands.add(command)
        assert command not in ("run", "merge") or keeps_a_bounded_archive(given)
    assert commands == SERVICES | {"run"}
    names = [*units.glob("*.service"), units / "sifter.target"]
    assert "sifter" not in tool("systemd-analyze", "verify", *names).stderr  # It only warns of a line that it ignores.
    with (units / "sifter-.service.d/common.conf").open("a") as common:
        common.write("Misspelt=yes\n")
    assert "Misspelt" in tool("systemd-analyze", "verify", units / "sifter-merge.service").stderr


@pytest.fixture
def batch_job(tmp_path):
    """Starts the Slurm script with an mpiexec that notes its arguments and then does as it is told."""

    def start(then):
        (tmp_path / "mpiexec").write_text(f'#!/bin/bash\necho "mpiexec $*" >>calls\n{then}\n')
        (tmp_path / "mpiexec").chmod(0o755)
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_NTASKS": "9"}
        (tmp_path / "sifter.toml").write_text("[kafka]\nservers = 'broker:9092'")
        command = [DEPLOY / "slurm/cluster.sbatch", tmp_path / "sifter.toml", "results"]
        return subprocess.Popen(command, cwd=tmp_path, env=environment)

    return start


def test_the_slurm_script_restarts_killed_ranks_but_not_failed_ones(batch_job, tmp_path):
    assert batch_job("(($(wc -l <calls) < 3)) && exit 9; exit 1").wait(180) == 1
    calls = (tmp_path / "calls").read_text().splitlines()
    command, given = parsed(calls[0].split())
    assert (len(calls), calls[0].split()[1:3], command, given["group_size"]) == (3, ["-n", "9"], "cluster", 4)


def test_the_slurm_script_passes_on_the_signal_to_stop(batch_job, tmp_path):
    job = batch_job("trap 'touch told; exit 0' TERM; touch ready; for _ in {1..1800}; do sleep 0.1; done; exit 1")
    until((tmp_path / "ready").exists, "the ranks")
    job.terminate()
    assert job.wait(180) == 0
    assert (tmp_path / "told").exists()
