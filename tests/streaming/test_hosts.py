"""Each service and each rank on a host of its own, with links cut in mid-stream."""

import os
import shutil
import subprocess
import sys

import pytest
from streaming.hosts import network_of
from streaming.rig import Broker, assert_same_verdicts, count

from sifter.reduction.record import RECORD
from support import sifter

CANDIDATES = 420
WAITING = "waiting for Kafka"  # A service says so when its client has timed out.
RANKS = ["dispatcher", "rank1", "rank2"]  # The last two share each window.


@pytest.fixture
def network():
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("hosts made of network namespaces need root and iproute2")
    with network_of(["broker", "producer", "scorer", "merger", *RANKS]) as network:
        yield network


@pytest.fixture
def far_broker(network, kafka_jars, service_environment, tmp_path):
    with Broker(tmp_path, f"{network.addresses['broker']}:9092", 9093, launcher=network.on("broker")) as broker:
        yield broker


def test_cut_links_lose_and_double_nothing(
    network, far_broker, mpiexec, archived, bundle, small_unit_model, start, tmp_path
):
    out, journal = tmp_path / "out", tmp_path / "journal.sqlite"
    options = ["--kafka", far_broker.address, "--model", small_unit_model, "--partitions", 3, "--wait", "inf"]
    clusterer = start("cluster", *options, launcher=network.mpiexec(mpiexec, RANKS, tmp_path))
    scorer = start("score", *options, launcher=network.on("scorer"))
    merger = start("merge", "--out", out, *options, launcher=network.on("merger"))
    far_broker.start()
    replay = [archived, "--replay", "--speed", 3000, "--journal", journal]  # The night lasts ten seconds.
    producer = start("produce", *replay, *options, launcher=network.on("producer"))

    producer.until(lambda: count(journal, "files") > 150, "three units", every_s=0.005)
    network.cut("producer")
    merger.until(lambda: count(out, "candidates"), "the first verdicts")
    # A longer cut than this one would end a connection that is kept alive, and crash the ranks.
    connections = subprocess.check_output([*network.on("rank1"), "ss", "--tcp", "--options"], text=True)
    assert network.addresses["rank2"] in connections
    assert "keepalive" not in connections
    waits = {service: service.output.count(WAITING) for service in (scorer, merger)}  # They began before the broker.
    network.cut("scorer", "merger", "rank2")
    producer.says(WAITING)
    assert count(journal, "files") < CANDIDATES
    received = network.received_bytes("rank2")
    network.restore("producer")
    assert "is back" in producer.finish()

    sifter("replay", archived, "--out", tmp_path / "embedded", "--model", small_unit_model)
    for service, before in waits.items():
        service.says(WAITING, before + 1)
    assert count(out, "candidates") + count(out, "provisional") < CANDIDATES
    network.restore("scorer", "merger")
    merger.until(lambda: count(out, "candidates") + count(out, "provisional") == CANDIDATES, "every score")
    assert count(out, "provisional") >= 100  # Only the ranks' link holds them back now.
    assert network.received_bytes("rank2") - received < RECORD.itemsize  # The port itself sends a few IPv6 notices.
    network.restore("rank2")

    clusterer.until(lambda: count(out, "candidates") == CANDIDATES, "every verdict")
    for service in (clusterer, scorer, merger):
        service.process.terminate()
    assert "ERROR" not in clusterer.finish() + scorer.finish() + merger.finish()
    assert_same_verdicts(out, tmp_path / "embedded")
    assert (count(out, "files"), count(out, "provisional")) == (CANDIDATES, 0)
    # These two never talk to Kafka, so their work came by MPI, and over the link: the records to be fused,
    # and the other rank's half of each window's densities, one for each reference.
    assert network.received_bytes("rank1") > CANDIDATES * RECORD.itemsize
    assert network.received_bytes("rank2") > CANDIDATES // 50 * len(bundle.references.points) // 2 * 8


SILENT_RANK = """
import time
from sifter.scoring.bundle import load_bundle
from sifter.consumers import ranks

def dispatch(bundle, groups):
    groups.start(0, 0)
    time.sleep(2)  # As if it had waited for Kafka.
    print(groups.answer(0), flush=True)
    groups.start(0, 600)
    while not groups.answer(0):
        time.sleep(0.01)

ranks._TIMEOUT_S, ranks.warm_up, ranks.do = 1.5, id, lambda bundle, seconds, share: time.sleep(seconds) or "answered"
ranks.run_rank(load_bundle, 1, dispatch)
"""


def test_a_group_that_never_answers_ends_the_ranks_with_the_status_that_asks_for_a_restart(mpiexec):
    command = [mpiexec, "-n", "2", sys.executable, "-c", SILENT_RANK]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.stdout.startswith("answered\n"), done.stdout + done.stderr
    assert "sifter: error: a rank group has not answered for 1.5 s" in done.stderr
    assert done.returncode > 2
