"""A real broker, real services, and ways to watch and disturb them."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from sifter.reduction.record import RECORD
from sifter.stream.batches import Batch, Candidates, Entry
from support import COMMAND, ROOT, read_csv

KAFKA_SH = ROOT / "deploy/kafka/kafka.sh"
PATIENCE_S = 180
SESSION_S = 4  # The tests' group time-outs.
PASSWORD = "never-to-be-logged"
SCORES = ("score", "cnn_score", "cluster_score")


def until(condition, what, every_s=0.05):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(every_s)
    return result


def free_ports(count):
    """From below the range that outgoing connections use, so that they stay free while a broker restarts."""
    ports = []
    for port in range(20_000 + os.getpid() % 1000 * 10, 32_000):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports.append(port)
        if len(ports) == count:
            break
    return ports


class Broker:
    """One node with its controller on loopback. `settings` are further lines of its properties."""

    def __init__(self, folder, address, controller_port, listeners=(), settings="", launcher=()):
        self.folder, self.address, self.process, self._launcher = folder, address, None, launcher
        listeners = [f"PLAINTEXT://{address}", f"CONTROLLER://127.0.0.1:{controller_port}", *listeners]
        properties = folder / "more.properties"
        properties.write_text(f"listeners={','.join(listeners)}\ngroup.min.session.timeout.ms=1000\n{settings}")
        self._environment = os.environ | {
            "KAFKA_CONTROLLER_PORT": str(controller_port),
            "KAFKA_CLUSTER_ID": "AAAAAAAAAAAAAAAAAAAAAg" if "quorum" in settings else "",
            "KAFKA_DATA": str(folder),
            "KAFKA_PROPERTIES": str(properties),
        }

    def start(self):
        self.launch()
        self.wait()

    def launch(self):
        with (self.folder / "kafka.log").open("w") as file:
            command = [*self._launcher, KAFKA_SH, "run"]
            self.process = subprocess.Popen(command, stdout=file, stderr=file, env=self._environment)

    def wait(self):
        log = self.folder / "kafka.log"
        until(lambda: self.process.poll() is not None or "Kafka Server started" in log.read_text(), "the broker")
        assert self.process.poll() is None, log.read_text()[-3000:]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def wipe(self):
        """It comes back as if its disk had been replaced."""
        self.kill()
        shutil.rmtree(self.folder / "logs")
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()
        shutil.rmtree(self.folder / "logs", ignore_errors=True)


class LoopbackBroker(Broker):
    """With a listener that asks for TLS and a password, and another that asks for the broker's own certificate.

    The user `guest` has only the ACLs that it is given.
    """

    def __init__(self, folder):
        port, controller_port, secure_port, mutual_port = free_ports(4)
        self.mutual_address = f"127.0.0.1:{mutual_port}"
        self.secure_address, self.certificate = f"127.0.0.1:{secure_port}", folder / "broker.pem"
        keytool = Path(shutil.which("java")).resolve().with_name("keytool")
        store = ["-keystore", folder / "broker.p12", "-storepass", PASSWORD, "-alias", "broker"]
        for action in (
            ["-genkeypair", "-keyalg", "EC", "-dname", "CN=broker", "-ext", "san=ip:127.0.0.1"],
            ["-exportcert", "-rfc", "-file", self.certificate],
        ):
            subprocess.run([keytool, *action, *store], check=True, capture_output=True)
        settings = f"""listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
            listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\\
                org.apache.kafka.common.security.scram.ScramLoginModule required;
            listener.name.ssl.ssl.client.auth=required
            ssl.truststore.type=PEM
            ssl.truststore.location={self.certificate}
            listener.name.sasl_ssl.plain.sasl.jaas.config=\\
                org.apache.kafka.common.security.plain.PlainLoginModule required \\
                user_sifter="{PASSWORD}" user_guest="{PASSWORD}";
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:sifter;User:CN=broker
            log.retention.check.interval.ms=1000
            log.initial.task.delay.ms=0
            ssl.keystore.location={folder / "broker.p12"}
            ssl.keystore.password={PASSWORD}
            """
        listeners = [f"SASL_SSL://{self.secure_address}", f"SSL://{self.mutual_address}"]
        super().__init__(folder, f"127.0.0.1:{port}", controller_port, listeners, settings)


class Running:
    """A command in the background, with its output in a file."""

    def __init__(self, log, arguments, launcher=(), **options):
        self.log = log
        with log.open("w") as file:
            command = [*map(str, launcher), *COMMAND, *map(str, arguments)]
            self.process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True, **options)

    @property
    def output(self):
        return self.log.read_text()

    def until(self, condition, what, **options):
        def met():
            ended = self.process.poll() is not None
            result = condition()
            assert result or not ended, f"it ended before {what}:\n{self.output}"
            return result

        return until(met, what, **options)

    def says(self, text, times=1):
        self.until(lambda: self.output.count(text) >= times, repr(text))

    def finish(self, status=0):
        assert self.process.wait(PATIENCE_S) == status, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def stop(self, status=0, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.finish(status)

    def descendants(self):
        """Each one's arguments, by its process id."""
        found, waiting = {}, [self.process.pid]
        parents = {}
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError, IndexError):
                parents.setdefault(int(path.read_text().rpartition(")")[2].split()[1]), []).append(path.parent)
        while waiting:
            for child in parents.get(waiting.pop(), []):
                waiting.append(int(child.name))
                with suppress(OSError):
                    found[int(child.name)] = (child / "cmdline").read_text().split("\0")
        return found

    def service(self, command, rank=None, other_than=None):
        """The process id of one of the supervised services."""

        def find():
            for pid, arguments in self.descendants().items():
                if arguments[3:5] == ["sifter", command] and pid != other_than:
                    with suppress(OSError):
                        if rank is None or f"\0PMI_RANK={rank}\0" in "\0" + Path(f"/proc/{pid}/environ").read_text():
                            return pid
            return None

        return self.until(find, f"a process of {command}", every_s=0.01)

    def kill(self):
        """With all that it started."""
        for pid in [*self.descendants(), self.process.pid] if self.process.poll() is None else []:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def count(database, table):
    """Rows so far; none if the table is not there yet."""
    database = database / "store.sqlite" if database.is_dir() else database
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as reader:
        return reader.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    return 0


def assert_same_verdicts(folder, expected, paths=True):
    rows, wanted = (sorted(read_csv(f / "verdicts.csv"), key=lambda row: row["id"]) for f in (folder, expected))
    exact = ["id", "verdict", "outlier", "period_s", "dm", "snr", "beam", *["path"] * paths]
    assert wanted
    assert [[row[name] for name in exact] for row in rows] == [[row[name] for name in exact] for row in wanted]
    for name in SCORES:
        assert [float(row[name]) for row in rows] == pytest.approx([float(row[name]) for row in wanted], abs=1e-5)


def made_batch(ids, rng=None):
    """Entries with records of noise; an id of "" is a quarantined file."""
    entries = [Entry(f"/night/{n}.pfd", 1, 2, i, "" if i else "empty file", seen_ns=3) for n, i in enumerate(ids)]
    noise = (rng or np.random.default_rng(0)).bytes(sum(map(bool, ids)) * RECORD.itemsize)
    candidates = Candidates([entry for entry in entries if entry.id], {"records": np.frombuffer(noise, RECORD)})
    return Batch(candidates, [entry for entry in entries if not entry.id])
