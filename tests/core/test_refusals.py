"""A command that is refused changes nothing."""

import shutil
import socket

import pytest
from streaming.rig import free_ports

import sifter as package
from support import SYNTHETIC, sifter

RELEASED = SYNTHETIC.parent / "released/1"
FILE, TABLE, TABLE_MODEL = SYNTHETIC / "pulsar.pfd", RELEASED / "table.csv", RELEASED / "table_model"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def _prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    for name, text in {"old.birds": "50 0.1\n", "new.birds": "60 0.1\n", "bad.csv": "nonsense\n"}.items():
        (folder / name).write_text(text)
    package.sift(SYNTHETIC / "msp.pfd", folder / "out", birdies=[folder / "old.birds"])
    return folder


@pytest.fixture
def here(_prepared, tmp_path):
    """It holds a result folder, `out`, which was given `old.birds`."""
    return shutil.copytree(_prepared, tmp_path / "here")


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.mark.parametrize("out", ["out", "new/out"])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "missing"], "No such file"),
        (["run", "missing", "--watch"], "No such file"),
        (["replay", "missing"], "not an archive"),
        (["run", FILE, "--model", "missing"], "not a model bundle"),
        (["run", FILE, "--catalog", "bad.csv"], "needs a header row"),
        (["run", FILE, "--archive", "old.birds"], "cannot write an archive"),
        (["run", FILE, "--metrics-port", "{taken}"], "cannot serve metrics"),
        (["run", TABLE], "trained on folds"),
        (["merge", "--kafka", "127.0.0.1:{free}", "--wait", 0], "no Kafka broker answers"),
        (["merge", "--kafka", "127.0.0.1:{free}", "--kafka-config", "bad.csv"], "is not TOML"),
    ],
    ids=lambda value: value if isinstance(value, str) else None,
)
def test_a_refused_run_changes_nothing(arguments, cause, out, here, taken_port):
    before, ports = contents(here), {"taken": taken_port, "free": free_ports(1)[0]}
    arguments = [word.format(**ports) if isinstance(word, str) else word for word in arguments]
    assert cause in sifter(*arguments, "--out", out, "--birdies", "new.birds", status=1, cwd=here).stderr
    assert contents(here) == before


def test_other_refusals_change_nothing(here, taken_port):
    before = contents(here)
    other_model = ["--model", RELEASED / "model", "--archive", "archive", "--birdies", "new.birds"]
    for cause, *arguments in (
        ("made with model", "run", FILE, "--out", "out", *other_model),
        ("cannot listen", "review", "out", "--birdies", "new.birds", "--port", taken_port),
        ("needs a header row", "regroup", "out", "--birdies", "new.birds", "--pointings", "bad.csv"),
        ("No such file", "train", "missing", "--out", "model"),
    ):
        assert cause in sifter(*arguments, status=1, cwd=here).stderr
    with pytest.raises(package.SifterError, match="No such file"):
        package.sift(here / "missing", here / "out", birdies=[here / "new.birds"])
    with pytest.raises(package.SifterError, match="workers must be at least 1"):
        package.sift(FILE, here / "out", workers=0, birdies=[here / "new.birds"])
    assert contents(here) == before


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", TABLE, "--out", "new", "--archive", "archive"],
        ["run", TABLE, "--out", "new", "--archive", "archive", "--model", TABLE_MODEL],
        ["run", TABLE, "--out", "new", "--watch", "--model", TABLE_MODEL],
        ["run", TABLE, "--out", "new", "--kafka", "127.0.0.1:{free}", "--model", TABLE_MODEL],
        ["replay", RELEASED / "archive", "--out", "new", "--model", TABLE_MODEL],
        ["produce", TABLE, "--kafka", "127.0.0.1:{free}"],
        ["merge", "--out", "new", "--kafka", "127.0.0.1:{free}", "--model", TABLE_MODEL],
    ],
)
def test_a_feature_table_in_a_stream_is_wrong_usage(arguments, tmp_path):
    arguments = [word.format(free=free_ports(1)[0]) if isinstance(word, str) else word for word in arguments]
    assert "use a plain `sifter run TABLE" in sifter(*arguments, status=2, cwd=tmp_path).stderr
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    "damage", ['{"format_version": 1, "birdies": {"a', '{"format_version": 1, "birdies": {"a": [1]}}']
)
def test_damaged_knowledge_is_kept_and_the_advice_loses_nothing(damage, here):
    (here / "out/knowledge.json").write_text(damage)
    before = contents(here)
    for arguments in (["run", FILE, "--out", "out"], ["regroup", "out", "--birdies", "new.birds"], ["export", "out"]):
        advice = sifter(*arguments, status=1, cwd=here).stderr
        assert "only copy of its catalogues" in advice and "delete" not in advice
    assert contents(here) == before
    (here / "out/knowledge.json").rename(here / "out/knowledge.damaged")
    sifter("regroup", "out", "--birdies", "old.birds", cwd=here)
