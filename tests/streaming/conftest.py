import resource
import secrets
import subprocess
from dataclasses import replace

import pytest
from streaming.rig import KAFKA_SH, SESSION_S, LoopbackBroker, Running
from streaming.services import Services

from sifter.base.errors import SifterError
from sifter.consumers.launch import find_mpiexec
from support import sifter


@pytest.fixture(scope="session")
def mpiexec():
    try:
        return find_mpiexec()
    except SifterError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def kafka_jars():
    if (fetched := subprocess.run([KAFKA_SH, "fetch"], capture_output=True, text=True)).returncode:
        pytest.skip(fetched.stderr.strip() or fetched.stdout.strip())


@pytest.fixture(scope="session")
def _broker(kafka_jars, tmp_path_factory):
    with LoopbackBroker(tmp_path_factory.mktemp("kafka")) as broker:
        broker.start()
        yield broker


@pytest.fixture
def service_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("SIFTER_KAFKA_SESSION_TIMEOUT_MS", str(1000 * SESSION_S))
    monkeypatch.setenv("SIFTER_KAFKA_HEARTBEAT_INTERVAL_MS", "500")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def broker(mpiexec, _broker, service_environment):
    if _broker.process.poll() is not None:
        _broker.start()
    return _broker


@pytest.fixture
def name():
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture
def deployment(broker, name, small_unit_model):
    """The options that every service of one test takes."""
    return ["--kafka", broker.address, "--name", name, "--model", small_unit_model, "--partitions", 3]


@pytest.fixture
def services(broker, name, small_unit_model, tmp_path):
    return Services(broker, name, small_unit_model, tmp_path)


@pytest.fixture
def start(tmp_path):
    """Starts a command, and kills whatever is left of it after the test."""
    started = []

    def start(*arguments, **options):
        started.append(Running(tmp_path / f"{len(started)}-{arguments[0]}.log", arguments, **options))
        return started[-1]

    yield start
    for running in started:
        running.kill()
        print(f"{running.log.name}:\n{running.output}")


@pytest.fixture(scope="session")
def sifted(night, small_unit_model, tmp_path_factory):
    """The night's undisturbed result folder, by the embedded run."""
    out = tmp_path_factory.mktemp("sifted")
    sifter("run", night, "--out", out, "--model", small_unit_model)
    return out


@pytest.fixture(scope="session")
def archived(tmp_path_factory):
    """The same night as an archive."""
    folder = tmp_path_factory.mktemp("archived")
    sifter("simulate", "--archive", folder, "-n", 420, "--seed", 11, "--bands", 16)
    return folder


@pytest.fixture(scope="session")
def other_model(bundle, tmp_path_factory):
    """Far stricter, and with other units."""
    folder = tmp_path_factory.mktemp("other-model")
    replace(bundle, unit_size=70, merging=replace(bundle.merging, bias=bundle.merging.bias - 8)).save(folder)
    return folder


@pytest.fixture
def full_disk():
    """Options for a command that can write no file beyond 100 kB, which fails as on a full disk."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))}
