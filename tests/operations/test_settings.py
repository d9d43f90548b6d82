import math
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from operations.instruments import DEPLOY
from operations.parsing import parse

from sifter.base.errors import SifterError
from sifter.base.log import LogFormat
from sifter.spec.commands import COMMANDS
from sifter.spec.run import OPTIONS, RunSpec
from sifter.spec.variables import VARIABLES
from support import COMMAND, ROOT, SYNTHETIC, read_csv, sifter


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "sifter.toml").write_text(text)
        return tmp_path / "sifter.toml"

    return write


def test_options_override_the_environment_which_overrides_the_file(write, monkeypatch):
    monkeypatch.setenv(
        "SIFTER_CONFIG", str(write("[watch]\nenabled = true\nidle_s = 1\nmax_wait_s = 2\npatience_s = 3"))
    )
    monkeypatch.setenv("SIFTER_WATCH_MAX_WAIT_S", "20")
    monkeypatch.setenv("SIFTER_WATCH_PATIENCE_S", "30")
    monkeypatch.setenv("SIFTER_KAFKA_SASL_PLAIN_PASSWORD", "the client's own")
    given = parse("run", "night", "--out", "out", "--patience", 300)
    assert [given[name] for name in ("watch", "idle", "max_wait", "patience")] == [True, 1, 20, 300]
    assert not parse("run", "night", "--out", "out", "--no-watch")["watch"]


def test_a_file_from_a_windows_editor_is_read(write, monkeypatch):
    monkeypatch.setenv("SIFTER_CONFIG", str(write("\ufeff[watch]\r\nenabled = true\r\nidle_s = 7\r\n")))
    assert parse("run", "night", "--out", "out")["idle"] == 7


def test_the_example_file_has_every_key_and_the_true_defaults(write):
    example = (DEPLOY / "sifter.toml").read_text()
    everything = write(text := re.sub(r"(?m)^# (\w+ = )", r"\1", example))
    assert {f"{section}.{key}" for section, table in tomllib.loads(text).items() for key in table} == VARIABLES.keys()
    for command in ("run", "produce", "score", "cluster", "merge", "archive", "status"):
        assert parse(command, "--config", everything)["config"]
    defaults = write(re.sub(r"(?m)(?<!Example:\n)^# (\w+ = )", r"\1", example))
    for line in (["run", "night", "--out", "out"], ["score", "--kafka", "127.0.0.1:9092"]):
        assert parse(*line, "--config", defaults) | {"config": None} == parse(*line)


def test_every_key_is_documented_with_its_option():
    page = (ROOT / "docs/settings.md").read_text()
    for key in VARIABLES:
        flag = OPTIONS[key].flag.partition("/")[0]
        assert f"| `{key}` | `{flag.replace('paths', 'PATH...')}`" in page


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[watch]\nidel_s = 3", "no setting watch.idel_s; did you mean watch.idle_s?"),
        ("ranks = 3", "no setting ranks; did you mean team.ranks?"),
        ("[nonsense]", "no setting nonsense"),
        ("[team]\nranks = 0", "team.ranks: it must be at least 1, not 0"),
        ("[team]\nranks = 2.5", "team.ranks: it must be a whole number, not 2.5"),
        ("[team]\nranks = true", "team.ranks: it must be a whole number, not True"),
        ("[watch]\nidle_s = nan", "watch.idle_s: it must be a number, not nan"),
        ("[watch]\nenabled = 'yes'", "watch.enabled: it must be true or false"),
        ("[metrics]\nport = 70000", "metrics.port: it must be at most 65535"),
        ("[log]\nlevel = 'debug'", "log.level: it must be one of info, warning, error"),
        ("[kafka]\nservers = 'broker'", "kafka.servers: --kafka takes HOST:PORT"),
        ("[kafka]\nname = 'a b'", "kafka.name: the name 'a b' must be"),
        ("[input]\nbeam_pattern = 'x'", "input.beam_pattern: the beam pattern 'x' needs a group"),
        ("[input]\npaths = '/data'", "input.paths: it must be a list"),
        ("[results]\nfolder = ''", "results.folder: it must be a path"),
        ("[watch\n", "is not TOML at line 1"),
    ],
)
def test_a_bad_setting_is_refused_by_name_even_by_a_command_that_does_not_use_it(write, text, message):
    with pytest.raises(SifterError, match=re.escape(message)):
        parse("score", "--kafka", "127.0.0.1:9092", "--config", write(text))


@pytest.mark.parametrize(
    ("variable", "message"),
    [("SIFTER_TEAM_RANKS", "SIFTER_TEAM_RANKS: it must be a whole"), ("SIFTER_TEAM_RANK", "mean SIFTER_TEAM_RANKS?")],
)
def test_so_is_a_bad_variable(monkeypatch, variable, message):
    monkeypatch.setenv(variable, "many")
    with pytest.raises(SifterError, match=re.escape(message)):
        parse("run", "night", "--out", "out")


def test_a_replay_does_not_take_the_live_deployment_from_the_settings(write):
    path = write("[results]\narchive = 'a'\n[kafka]\nservers = 'broker:9092'\nname = 'live'\n[input]\nworkers = 3")
    given = parse("replay", "old", "--out", "new", "--config", path)
    assert [given[name] for name in ("kafka", "name", "archive", "workers")] == [None, None, None, 3]


def test_a_file_alone_drives_a_run_and_a_bad_one_starts_nothing(write, tmp_path):
    text = f"[input]\npaths = ['{SYNTHETIC}']\nworkers = 1\n[results]\nfolder = 'out'\n[team]\nranks = "
    assert "team.ranks" in sifter("run", "--config", write(text + "-1"), status=1).stderr
    assert not (tmp_path / "out").exists()
    sifter("run", "--config", write(text + "4"))
    assert len(read_csv(tmp_path / "out/verdicts.csv")) == 10
    assert (
        "10 files seen = 10 verdicts" in sifter("status", env=os.environ | {"SIFTER_CONFIG": write(text + "4")}).stdout
    )


def test_a_plain_run_loads_no_monitoring_library(tmp_path):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "run", SYNTHETIC / "noise.pfd", "--out", tmp_path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "sifter.pipeline.embedded" in imports
    assert not re.search(r"\| +(prometheus_client|http\.server)$", imports, re.MULTILINE)


def test_a_services_command_line_gives_it_its_part_of_the_spec():
    values = {
        "input.paths": ("-odd name", "/data/a:b"),
        "input.beam_pattern": r"-B(\d+)",
        "watch.enabled": True,
        "watch.idle_s": 0.75,
        "model.bundle": Path("my model"),
        "results.folder": Path("out"),
        "results.archive": Path("-archive"),
        "kafka.servers": "a:1,b:2",
        "kafka.wait_s": math.inf,
        "team.group_size": 3,
        "metrics.enabled": False,
        "log.format": LogFormat.JSON,
    }
    spec = RunSpec().changed(values)
    for name in ("produce", "score", "cluster", "merge", "archive"):
        given = parse(name, *COMMANDS[name].line(spec))
        for key in values.keys() & set(COMMANDS[name].options):
            value = given[OPTIONS[key].name]
            assert str(tuple(value) if OPTIONS[key].is_list else value) == str(values[key]), (name, key)
