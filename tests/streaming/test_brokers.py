"""Brokers as sites run them: with passwords, ACLs, compression and replicas."""

import importlib.util
import os
import subprocess
import threading
import time
from contextlib import ExitStack

import pytest
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ConfigResource,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)
from kafka.net import KafkaSSLTransport
from streaming.rig import PASSWORD, Broker, assert_same_verdicts, count, free_ports, until

from driving import spec_of
from sifter.base.errors import SifterError
from sifter.wire.client import connect_to_kafka
from sifter.wire.security import user_settings
from sifter.wire.topics import CANDIDATES, MANIFESTS, SCORES, VOTES
from support import sifter

TLS_ALONE = {"security_protocol": "SSL", "sasl_mechanism": "", "sasl_plain_username": "", "sasl_plain_password": ""}


@pytest.fixture
def login(broker, tmp_path):
    """Gives the options of a service that logs in with these settings changed."""

    def login(**changes):
        settings = {"security_protocol": "SASL_SSL", "ssl_cafile": broker.certificate, "sasl_mechanism": "PLAIN"}
        settings |= {"sasl_plain_username": "sifter", "sasl_plain_password": PASSWORD} | changes
        path = tmp_path / f"client-{len(list(tmp_path.glob('client-*')))}.toml"
        path.write_text("".join(f'{k} = "{v}"\n' for k, v in settings.items() if v))
        return ["--kafka", broker.secure_address, "--kafka-config", path]

    return login


def test_a_refused_login_is_named_and_not_waited_for(broker, login, start, tmp_path):
    refusals = [
        (login(sasl_plain_password="a-wrong-secret"), "check the user name and the password"),
        (login(sasl_mechanism="SCRAM-SHA-512", sasl_plain_username="nobody"), "check the user name and the password"),
        (login(sasl_mechanism="SCRAM-SHA-256"), "does not offer this sasl_mechanism"),
        (login(ssl_cafile=None), "certificate is not trusted"),
        ([*login(**TLS_ALONE), "--kafka", broker.mutual_address], "check ssl_certfile"),
    ]
    started = [start("archive", tmp_path / "archive", *options, "--wait", "inf") for options, _ in refusals]
    for running, (_, message) in zip(started, refusals, strict=True):
        assert message in running.finish(status=1)
        assert "secret" not in running.output


def test_a_refusal_that_comes_with_the_hang_up_is_named_too(login, monkeypatch):
    receive = KafkaSSLTransport._sock_recv

    def receive_late(transport):
        time.sleep(0.05)
        return receive(transport)

    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", receive_late)
    _, servers, _, path = login(sasl_plain_password="a-wrong-secret")
    settings = spec_of([], path.parent, kafka__servers=servers, kafka__client_file=path).kafka
    with pytest.raises(SifterError, match="check the user name"), connect_to_kafka(settings, "test", threading.Event()):
        pass


def test_a_broker_that_has_yet_to_hear_of_new_topics_is_asked_again(broker, name, monkeypatch, tmp_path):
    describe, wait, is_behind = KafkaAdminClient.describe_topics, KafkaAdminClient.wait_for_topics, iter([True])

    def wait_and_fall_behind(admin, *arguments):
        wait(admin, *arguments)
        if next(is_behind, False):
            admin.describe_topics = lambda names: [found | {"partitions": []} for found in describe(admin, names)]

    monkeypatch.setattr(KafkaAdminClient, "wait_for_topics", wait_and_fall_behind)
    settings = spec_of([], tmp_path, kafka__servers=broker.address, kafka__name=name).kafka
    with connect_to_kafka(settings, "test", threading.Event()) as kafka:
        assert all(topic.partitions for topic in kafka.topics.values())


@pytest.fixture
def openssl(broker, tmp_path):
    """Gives a function that runs it in `tmp_path`, where key.pem has the broker's key and certificate."""

    def openssl(*arguments):
        subprocess.run(["openssl", *map(str, arguments)], cwd=tmp_path, check=True, capture_output=True)

    openssl("pkcs12", "-in", broker.folder / "broker.p12", "-passin", f"pass:{PASSWORD}", "-nodes", "-out", "key.pem")
    return openssl


@pytest.mark.usefixtures("openssl")
def test_scram_and_a_clients_certificate_log_in(broker, login, name, tmp_path):
    with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
        admin.alter_user_scram_credentials([UserScramCredentialUpsertion("sifter", "SCRAM-SHA-512", PASSWORD)])
    command = ["archive", tmp_path / "archive", "--drain", "--name", name]
    sifter(*command, *login(**TLS_ALONE, ssl_certfile=tmp_path / "key.pem"), "--kafka", broker.mutual_address)
    sifter(*command, *login(sasl_mechanism="SCRAM-SHA-512"))


def test_a_revocation_list_is_checked(broker, login, openssl, name, tmp_path):
    (tmp_path / "ca.cnf").write_text("[ca]\ndefault_ca=own\n[own]\ndatabase=index\ndefault_md=sha256\n")
    (tmp_path / "index").touch()
    authority = ["ca", "-config", "ca.cnf", "-cert", broker.certificate, "-keyfile", "key.pem", "-crldays", 2]
    command = ["archive", tmp_path / "archive", "--drain", "--name", name, *login(ssl_crlfile=tmp_path / "crl.pem")]
    openssl(*authority, "-gencrl", "-out", "crl.pem")
    sifter(*command)
    openssl(*authority, "-revoke", broker.certificate)
    openssl(*authority, "-gencrl", "-out", "crl.pem")
    assert "certificate revoked" in sifter(*command, status=1).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sasl_plain_pasword = "hush"', "unknown setting 'sasl_plain_pasword'"),
        ("sasl_plain_password = hush", "is not TOML at line 1"),
        ('session_timeout_ms = "hush"', "must be of type int"),
        ('security_protocol = "SASL_SSL"', "needs sasl_mechanism"),
        ('sasl_mechanism = "OAUTHBEARER"', "OAUTHBEARER is not supported"),
        ('sasl_mechanism = "GSSAPI"', "Kerberos needs the package gssapi"),
        (f'security_protocol = "SSL"\nssl_crlfile = "{__file__}"', "ssl_crlfile names a file that is not in PEM"),
    ],
)
def test_bad_client_settings_are_named_without_their_values(text, message, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    (tmp_path / "client.toml").write_text(text)
    with pytest.raises(SifterError, match=message) as refusal:
        user_settings(tmp_path / "client.toml")
    assert "hush" not in str(refusal.value)


def test_a_broker_that_is_down_at_the_start_is_named():
    address = f"127.0.0.1:{free_ports(1)[0]}"
    assert f"no Kafka broker answers at {address}" in sifter("score", "--kafka", address, "--wait", 0, status=1).stderr


def test_the_documented_acls_are_needed_and_enough_and_no_password_shows(
    archived, sifted, broker, login, name, small_unit_model, start, tmp_path
):
    options = [*login(sasl_plain_username="guest"), "--name", name, "--model", small_unit_model]
    assert f"ACLs do not let this user see or create the topic {name}." in sifter("score", *options, status=1).stderr

    def allow(kind, *operations):
        pattern = ResourcePattern(kind, f"{name}.", ACLResourcePatternType.PREFIXED)
        with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
            admin.create_acls([ACL("User:guest", "*", it, ACLPermissionType.ALLOW, pattern) for it in operations])

    allow(ResourceType.TOPIC, ACLOperation.CREATE, ACLOperation.READ, ACLOperation.WRITE)
    assert "GroupAuthorizationFailed" in sifter("score", *options, status=1).stderr
    allow(ResourceType.GROUP, ACLOperation.READ)
    running = start("replay", archived, "--out", tmp_path / "out", *options, "--ranks", 4, "--group-size", 3)
    running.says("merger started")
    assert PASSWORD not in str(running.descendants()) + running.finish()
    assert_same_verdicts(tmp_path / "out", sifted, paths=False)


def test_topics_that_compress_are_read_and_a_slow_clock_expires_nothing(night, sifted, services, name, monkeypatch):
    codecs = {CANDIDATES: "zstd", SCORES: "lz4", VOTES: "snappy", MANIFESTS: "gzip"}
    with KafkaAdminClient(bootstrap_servers=services.kafka.servers) as admin:
        plans = {f"{name}.{topic}": {"configs": {"compression.type": codec}} for topic, codec in codecs.items()}
        admin.create_topics(plans, wait_for_metadata=True)
        with services.visit() as visit:
            asked = [ConfigResource("topic", topic.name, ["message.timestamp.type"]) for topic in visit.topics.values()]
        until(lambda: str(admin.describe_configs(asked)).count("LogAppendTime") == len(asked), "the broker's clock")

    began, true_time = time.time(), time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: true_time() - 4 * 86_400)
        services.produce([night])
    assert min(message.timestamp for message in services.messages(CANDIDATES)) >= 1000 * began - 1
    services.score(420)
    services.cluster(420)
    services.merge(420)
    assert_same_verdicts(services.out, sifted)
    assert services.dead_letters() == []


@pytest.fixture
def three_brokers(kafka_jars, mpiexec, service_environment, tmp_path):
    """The first is the controller too."""
    controller_port, *ports = free_ports(4)
    with ExitStack() as stack:
        brokers = []
        for number, port in enumerate(ports, 1):
            settings = f"node.id={number}\ncontroller.quorum.voters=1@127.0.0.1:{controller_port}\n"
            settings += "offsets.topic.replication.factor=3\n"
            settings += f"process.roles=broker\nlisteners=PLAINTEXT://127.0.0.1:{port}\n" * (number > 1)
            (folder := tmp_path / f"broker{number}").mkdir()
            brokers.append(stack.enter_context(Broker(folder, f"127.0.0.1:{port}", controller_port, (), settings)))
        yield brokers


def test_three_replicas_are_made_whichever_brokers_are_up_and_one_broker_may_die(
    three_brokers, night, small_unit_model, start, tmp_path
):
    first, second, third = three_brokers
    everywhere = ["--kafka", ",".join(broker.address for broker in three_brokers)]
    first.start()
    too_early = sifter("archive", tmp_path / "none", "--kafka", first.address, "--wait", 0, status=1)
    assert "too few brokers" in too_early.stderr
    second.launch()
    third.start()
    second.wait()

    (folder := tmp_path / "incoming").mkdir()
    out, archive, files = tmp_path / "out", tmp_path / "archive", sorted(night.glob("*.pfd"))
    options = ["--watch", "--idle", 1, "--archive", archive, "--model", small_unit_model]
    running = start("run", folder, "--out", out, *everywhere, *options)
    for file in files[:200]:
        os.link(file, folder / file.name)
    running.until(lambda: count(out, "candidates"), "the first verdicts")
    second.kill()
    for file in files[200:]:
        os.link(file, folder / file.name)
    running.until(lambda: count(out, "candidates") == 420, "every verdict")
    assert "ERROR" not in running.stop()
    sifter("replay", archive, "--out", tmp_path / "replayed", "--model", small_unit_model)
    assert_same_verdicts(tmp_path / "replayed", out)

    sifter("archive", tmp_path / "later", *everywhere, "--name", "later", "--drain")
    with KafkaAdminClient(bootstrap_servers=first.address) as admin:
        topics = admin.describe_topics()
    assert "later.candidates" in [topic["name"] for topic in topics]
    assert {len(partition["replica_nodes"]) for topic in topics for partition in topic["partitions"]} == {3}
