"""kill -9 for every process in mid-stream."""

import os
import shutil
import signal

import pytest
from kafka import KafkaAdminClient
from streaming.rig import assert_same_verdicts, count, is_alive, until

from support import read_csv, sifter

FILES = 3000


@pytest.fixture(scope="module")
def long_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long-night")
    sifter("simulate", "--out", folder, "-n", FILES, "--seed", 12, "--parts", 8, "--bands", 8, "--bins", 32)
    return folder


def shares(admin, group):
    """How many partitions each member has."""
    (found,) = admin.describe_groups([group]).values()
    if found["group_state"] != "Stable":
        return None
    topics = (topic for member in found["members"] for topic in member["member_assignment"]["assigned_partitions"])
    return sorted(len(topic["partitions"]) for topic in topics)


def disturb(running, broker, name, out, flow, add_scorer):
    """Each blow falls just after `flow` has sent more, while the services are at work on it."""

    def kill(command, rank=None):
        pid = running.service(command, rank)
        flow()
        restarts = running.output.count("starting it again")
        os.kill(pid, signal.SIGKILL)
        running.says("starting it again", times=restarts + 1)  # Until then, a dying reader could pass for a producer.
        running.service(command, rank, other_than=pid)

    def recover():
        stored = count(out, "candidates")
        flow()
        running.until(lambda: count(out, "candidates") > stored, "more verdicts")

    recover()
    for command, rank in [("score", None), ("cluster", 0), ("merge", None), ("produce", None)]:
        kill(command, rank)
    scorer = add_scorer()
    recover()
    with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
        scorer.until(lambda: shares(admin, f"{name}.scorers") == [1, 2], "two scorers to share the partitions")
    running.says("dispatcher started", times=2)
    kill("cluster", 2)
    recover()
    flow()
    broker.kill()
    flow(wait=False)
    running.says("waiting for Kafka")
    broker.start()
    return scorer


def test_a_finite_input_ends_with_the_undisturbed_verdicts(long_night, broker, deployment, name, start, tmp_path):
    sifter("run", long_night, "--out", tmp_path / "expected", *deployment[4:6])
    out = tmp_path / "out"
    running = start("run", long_night, "--out", out, *deployment, "--ranks", 3)
    journal = out / f"journal-{name}.sqlite"

    def flow(wait=True):
        """The producer is held between times, or it would finish before the first blow."""
        producer, sent = running.service("produce"), count(journal, "files")
        assert sent < FILES
        os.setpriority(os.PRIO_PROCESS, producer, 19)
        os.kill(producer, signal.SIGCONT)
        if wait:
            running.until(lambda: count(journal, "files") >= sent + 170, "the producer", every_s=0.002)
            os.kill(producer, signal.SIGSTOP)

    scorer = disturb(running, broker, name, out, flow, lambda: start("score", *deployment))
    assert running.finish().count("starting it again") == 5
    assert_same_verdicts(out, tmp_path / "expected")
    assert count(out, "files") == FILES
    scorer.stop()


def test_a_watched_run_equals_its_own_replay(long_night, broker, deployment, name, start, tmp_path):
    (folder := tmp_path / "incoming").mkdir()
    out, archive, files = tmp_path / "out", tmp_path / "archive", sorted(long_night.glob("*.pfd"))
    options = ["--watch", "--idle", 1, "--archive", archive, "--ranks", 3]
    running = start("run", folder, "--out", out, *deployment, *options)

    def flow(wait=True):
        (journal,) = running.until(lambda: list(out.glob("journal-*.sqlite")), "the journal")
        for file in files[(sent := len(os.listdir(folder))) : sent + 70]:
            shutil.copy(file, folder)
        if wait:
            running.until(lambda: count(journal, "files") > sent, "the producer", every_s=0.005)

    scorer = disturb(running, broker, name, out, flow, lambda: start("score", *deployment))
    os.kill(running.service("archive"), signal.SIGKILL)
    flow()
    total = len(os.listdir(folder))
    running.until(lambda: count(out, "candidates") == total, "every verdict")
    running.stop()
    scorer.stop()
    assert len(read_csv(out / "verdicts.csv")) == total
    sifter("replay", archive, "--out", tmp_path / "replayed", *deployment[4:6])
    assert_same_verdicts(tmp_path / "replayed", out)


def test_the_services_do_not_outlive_their_supervisor(archived, sifted, deployment, start, tmp_path):
    command = ["replay", archived, "--out", tmp_path / "out", *deployment, "--ranks", 2]
    running = start(*command, "--speed", 200)
    running.says(" started", times=4)
    processes = running.descendants()
    running.process.kill()
    until(lambda: not any(map(is_alive, processes)), "the services to end")
    assert count(tmp_path / "out", "candidates") < 420
    start(*command).finish()
    assert_same_verdicts(tmp_path / "out", sifted, paths=False)
