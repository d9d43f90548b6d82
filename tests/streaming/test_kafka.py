"""The services through a real broker and real MPI."""

import json
import os
import re
import shutil
import signal
import threading
import time
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from kafka import KafkaAdminClient
from streaming.rig import SESSION_S, assert_same_verdicts, count, is_alive, until

from sifter.base.errors import SifterError
from sifter.consumers import dispatcher, merger, scorer
from sifter.pipeline.records import load_record
from sifter.store.database import connect
from sifter.wire import rows
from sifter.wire.client import KafkaClient
from sifter.wire.messages import decode_scores, decode_votes, encode_scores, encode_votes
from sifter.wire.topics import CANDIDATES, DEAD_LETTERS, SCORES, VERDICTS, VOTES
from support import UNPRIVILEGED, read_csv, sifter


@pytest.fixture(scope="module")
def mixed_input(night, small_unit_model, tmp_path_factory):
    """A bad file and the simulated night, with real folds and real bad files if they are at hand; and their results."""
    folder, real = tmp_path_factory.mktemp("mixed"), os.environ.get("SIFTER_TEST_DATA")
    (folder / "empty.pfd").touch()
    paths = [folder / "empty.pfd", night]
    if real and Path(real).is_dir():
        paths[1:1] = [Path(real, name) for name in ("pfd", "phcx", "psrfits")]
        paths += sorted(Path(real, "not-folds").iterdir())
    sifter("run", *paths, "--out", folder / "out", "--model", small_unit_model, status=3)
    return paths, folder / "out"


@pytest.mark.parametrize("ranks", [1, 3, 5])
def test_any_number_of_ranks_gives_the_embedded_verdicts(ranks, mixed_input, deployment, start, tmp_path):
    (paths, expected), model = mixed_input, deployment[4:6]
    out, archive = tmp_path / "out", ["--archive", tmp_path / "archive"] * (ranks == 3)
    output = start("run", *paths, "--out", out, *deployment, "--ranks", ranks, *archive).finish(status=3)
    assert_same_verdicts(out, expected)
    assert read_csv(out / "quarantine.csv") == read_csv(expected / "quarantine.csv")
    assert (out / "sources.csv").read_text() == (expected / "sources.csv").read_text()

    worked = {int(rank): int(rows) for rank, rows in re.findall(r"rank (\d) stopped after (\d+) rows", output)}
    assert sorted(worked) == list(range(1, ranks))
    for leader in range(1, ranks, 2):  # Each of a pair took half of the rows.
        assert worked[leader] == pytest.approx(worked[leader + 1], rel=0.05)
        assert worked[leader] > 0
    if archive:
        sifter("replay", archive[1], "--out", tmp_path / "replayed", *model, status=3)
        assert_same_verdicts(tmp_path / "replayed", expected)


def test_the_services_one_by_one_with_two_producers(night, services, deployment, mpiexec, start, tmp_path):
    files, out = sorted(night.glob("*.pfd")), tmp_path / "out"
    running = [
        start("score", *deployment),
        start("cluster", *deployment, "--group-size", 1, launcher=[mpiexec, "-n", 3]),
        start("merge", *deployment, "--out", out),
    ]
    producer = start("produce", *files[:130], *deployment)
    assert services.produce(files[100:200]) == 100
    assert services.produce(files[100:200]) == 0
    producer.finish()
    running[2].until(lambda: count(out, "candidates") == 200 and count(out, "streams WHERE size = 0") == 2, "verdicts")
    for service in running:
        service.process.send_signal(signal.SIGINT)
    for service in running:
        service.finish()

    sifter("archive", tmp_path / "archive", *deployment[:4], "--drain")
    sifter("replay", tmp_path / "archive", "--out", tmp_path / "replayed", *deployment[4:6])
    assert_same_verdicts(tmp_path / "replayed", out)
    published = pa.concat_tables(rows.deserialise(m.value) for m in services.messages(VERDICTS)).to_pandas()
    stored = {row["id"]: [float(row["score"]), row["verdict_reason"]] for row in read_csv(out / "verdicts.csv")}
    assert published.groupby("id")[["score", "verdict_reason"]].last().T.to_dict("list") == stored
    assert len({message.partition for message in services.messages(CANDIDATES)}) == 3


def test_messages_that_cannot_be_decoded_become_dead_letters(night, sifted, services):
    services.produce([night], chunks=2)
    table = rows.deserialise(services.messages(CANDIDATES)[0].value)
    stamp = json.loads(table.schema.metadata[b"sifter"]) | {"version": 3}
    newer = rows.serialise(table.replace_schema_metadata({"sifter": json.dumps(stamp)}))
    with services.visit() as deployment:
        for topic, message in [(CANDIDATES, b"noise"), (CANDIDATES, newer), (SCORES, b""), (VOTES, b"noise")]:
            deployment.publish(topic, message)
    services.produce([night])
    services.score(420 + 8 + 16)  # The two chunks whose acknowledgements were not yet on disk come twice.
    services.cluster(420)
    services.merge(420)
    assert_same_verdicts(services.out, sifted)
    reasons = [(letter["service"], letter["reason"].split(":")[0]) for letter in services.dead_letters()]
    assert sorted(reasons) == [
        ("clusterer", "not an Arrow stream"),
        ("clusterer", "unknown schema version 3"),
        ("merger", "not an Arrow stream"),
        ("merger", "not an Arrow stream"),
        ("scorer", "not an Arrow stream"),
        ("scorer", "unknown schema version 3"),
    ]
    assert newer in [message.value for message in services.messages(DEAD_LETTERS)]


def test_messages_published_together_may_overtake_each_other(night, sifted, services, monkeypatch, tmp_path):
    publish, sizes = KafkaClient.publish, []

    def backwards(deployment, topic, *messages, **options):
        sizes.append(len(messages))
        publish(deployment, topic, *messages[::-1], **options)

    (bad := tmp_path / "empty.pfd").touch()
    services.produce([bad, night])
    monkeypatch.setattr(KafkaClient, "publish", backwards)
    services.score(420)
    services.cluster(420)
    services.merge(420)
    assert max(sizes) > 1
    assert_same_verdicts(services.out, sifted)
    assert [row["path"] for row in read_csv(services.out / "quarantine.csv")] == [str(bad)]


@pytest.mark.parametrize("damaged", [slice(0, 1), slice(-1, None), slice(None)], ids=["first", "last", "all"])
def test_damaged_scores_lose_no_duplicate_or_quarantined_file(damaged, night, sifted, services, monkeypatch, tmp_path):
    first, last = tmp_path / "first.pfd", tmp_path / "last.pfd"
    first.touch()
    last.touch()
    services.produce([first, night, shutil.copy(min(night.glob("*.pfd")), tmp_path / "copy.pfd"), last])
    chunks = [rows.decode_chunk(message.value) for message in services.messages(CANDIDATES)]
    in_order = sorted((chunk.unit, chunk.files_before) for chunk in chunks if chunk.files)

    def encode(scores, merging):
        is_damaged = (scores.chunk.unit, scores.chunk.files_before) in in_order[damaged]
        return b"rot" if is_damaged else encode_scores(scores, merging)

    monkeypatch.setattr(scorer, "encode_scores", encode)
    services.score(420)
    services.cluster(420)
    assert sum(len(done.skipped) for done in services.merge(420)) == 3
    assert_same_verdicts(services.out, sifted)
    assert [row["path"] for row in read_csv(services.out / "quarantine.csv")] == [str(first), str(last)]
    assert "423 files seen = 420 verdicts + 1 duplicates + 2 quarantined" in sifter("status", services.out).stdout


def test_services_run_one_by_one_register_the_archive_and_release_a_folder(
    night, services, deployment, start, tmp_path
):
    (beam := tmp_path / "in/beam").mkdir(parents=True)
    for file in sorted(night.glob("*.pfd"))[:20]:
        shutil.copy(file, beam)
    beam.chmod(0)
    start("produce", beam.parent, *deployment, launcher=UNPRIVILEGED).finish(status=3)
    running = [start("score", *deployment), start("cluster", *deployment)]
    running += [
        start("merge", *deployment, "--out", services.out),
        start("archive", tmp_path / "kept", *deployment[:4]),
    ]
    running[2].until(lambda: count(services.out, "files") == 1, "the quarantined folder")
    beam.chmod(0o755)
    start("produce", beam.parent, *deployment).finish()
    running[2].until(lambda: count(services.out, "candidates") == 20, "the verdicts")
    running[3].until(lambda: len(list(tmp_path.glob("kept/*.parquet"))) == 3, "the archive")
    for service in running:
        service.stop()
    assert read_csv(services.out / "quarantine.csv") == []
    shutil.rmtree(beam)
    rejects = [row["id"] for row in read_csv(services.out / "verdicts.csv") if row["verdict"] == "reject"]
    with connect(services.out) as connection:
        assert all(load_record(connection, identity) is not None for identity in rejects)
    assert len(rejects) > 10


def test_a_run_that_the_deployment_refuses_makes_no_result_folder(night, services, deployment, other_model):
    services.produce(sorted(night.glob("*.pfd"))[:1])
    for command in (["run", night], ["merge"]):
        refusal = sifter(*command, "--out", services.out, *deployment, "--model", other_model, status=1).stderr
        assert "give every service the same --model" in refusal
        assert not services.out.exists()


def test_a_long_run_of_missing_units_is_given_up_at_once(night, services, monkeypatch):
    monkeypatch.setattr(dispatcher, "_GAP_S", 0)
    services.produce(sorted(night.glob("*.pfd"))[:5])
    chunks = [rows.decode_chunk(message.value) for message in services.messages(CANDIDATES)]
    with services.visit() as visit:
        for chunk in sorted(chunks, key=lambda chunk: (chunk.unit, chunk.closes)):
            visit.publish(CANDIDATES, rows.encode_chunk(chunk._replace(stream="late", unit=chunk.unit + 10**9)))
    services.score(10)
    services.cluster(10)
    services.merge(10)
    assert count(services.out, "streams WHERE unit = 1000000001") == 1
    assert {(letter["source"], letter["lost"]) for letter in services.dead_letters()} == {
        ("units 0 to 999999999 of stream late", "true")
    }


def test_votes_from_a_partition_that_the_merger_does_not_know(night, services):
    services.produce(sorted(night.glob("*.pfd"))[:5])
    services.score(5)
    services.cluster(5)
    stray = decode_votes(services.messages(VOTES)[0].value)._replace(stream="stray", partition=3)
    with services.visit() as visit:
        visit.publish(VOTES, encode_votes(stray))
        services.merge(5)
        assert [letter["reason"] for letter in services.dead_letters()] == ["the candidates have no partition 3"]

        next(rounds := services.merger_rounds(threading.Event()))
        with KafkaAdminClient(bootstrap_servers=services.kafka.servers) as admin:
            admin.create_partitions({visit.topics[CANDIDATES].name: 4})
        until(lambda: len(visit.find_topics()[CANDIDATES].partitions) == 4, "the new partition")
        visit.publish(VOTES, encode_votes(stray))
    with pytest.raises(SifterError, match="has gained partitions"):
        until(lambda: next(rounds).given, "the votes")
    assert len(services.dead_letters()) == 1


def test_the_dispatcher_commits_only_to_the_oldest_open_window(night, services):
    services.produce([night], chunks=10)
    chunks = {(m.partition, m.offset): rows.decode_chunk(m.value) for m in services.messages(CANDIDATES)}
    closed = max(chunk.unit for chunk in chunks.values() if chunk.closes)
    services.cluster(50 * closed)
    committed = {partition.partition: offset for partition, offset in services.committed("clusterer").items()}
    assert closed > 1
    assert all((offset < committed[p]) == (chunk.unit < closed) for (p, offset), chunk in chunks.items())


def test_the_merger_holds_a_bounded_number_of_scores_across_restarts(night, sifted, services, monkeypatch):
    monkeypatch.setattr(merger, "MOST_PROVISIONAL_UNITS", 1)
    monkeypatch.setattr("sifter.wire.consumer._MOST_MESSAGES", 1)
    monkeypatch.setattr(dispatcher, "_SPARE_UNITS", 0)
    services.produce([night])
    services.score(420)
    assert 50 <= services.merge(0, held=50)[-1].held == count(services.out, "provisional") < 100
    services.cluster(420)
    assert max(done.held for done in services.merge(420)) < 150
    assert_same_verdicts(services.out, sifted)
    assert count(services.out, "provisional") == 0


def test_a_full_disk_stops_the_merger_and_the_archiver_with_nothing_lost(
    night, sifted, services, deployment, full_disk, tmp_path
):
    services.produce([night])
    services.cluster(420)
    services.merge(0)  # Votes without scores make no verdict.
    services.score(420)
    assert "disk" in sifter("merge", *deployment, "--out", services.out, status=1, **full_disk).stderr
    stored = count(services.out, "candidates")
    votes = [at for partition, at in services.committed("merger").items() if partition.topic.endswith(VOTES)]
    assert 50 * sum(votes) <= stored < 420
    services.merge(420 - stored)
    assert_same_verdicts(services.out, sifted)

    command = ["archive", tmp_path / "archive", *deployment[:4], "--drain"]
    assert "cannot write" in sifter(*command, status=1, **full_disk).stderr
    sifter(*command)
    assert pd.read_parquet(tmp_path / "archive")["id"].count() == 420


def test_branches_with_different_models_are_not_mixed(night, services, deployment, other_model, mpiexec, start):
    services.produce(sorted(night.glob("*.pfd"))[:3])
    refused = start("cluster", *deployment, "--model", other_model, launcher=[mpiexec, "-n", 2]).finish(status=1)
    assert f"runs model {services.bundle.identity} and this clusterer has" in refused
    services.score(3)
    with services.visit() as visit:
        odd = decode_scores(services.messages(SCORES)[0].value)._replace(model="odd")
        visit.publish(SCORES, encode_scores(odd, services.bundle.merging))
    with pytest.raises(SifterError, match="a scorer ran model odd"):
        services.merge(3)
    assert count(services.out, "candidates") == 0


def test_scores_that_expired_are_reported_and_made_again(night, sifted, services):
    services.produce([night])
    services.score(420)
    services.expire(SCORES, 1)
    services.merge(0, held=250)  # It must remember across a restart that those scores will not come.
    services.cluster(420)
    services.merge(420)
    assert_same_verdicts(services.out, sifted)
    assert ["expired before the merger read them" in letter["reason"] for letter in services.dead_letters()] == [True]


def test_candidates_that_expired_fail_the_run_and_the_next_run_sends_them_again(
    night, services, deployment, name, start
):
    services.out.mkdir()
    services.produce([night], journal=f"out/journal-{name}")
    first = services.messages(CANDIDATES)[0].partition
    services.expire(CANDIDATES, first, 1)
    services.expire(CANDIDATES, first + 1)
    left = sum(len(rows.decode_chunk(message.value).candidates) for message in services.messages(CANDIDATES))
    command = ["run", night, "--out", services.out, *deployment]
    output = start(*command).finish(status=1)
    assert "expired before the scorer read them" in output
    assert "messages were lost from Kafka" in output
    assert len(read_csv(services.out / "verdicts.csv")) == left < 420
    assert f"Stored {420 - left} verdicts" in start(*command).finish()


def test_a_lone_file_is_judged_after_a_long_silence_and_ctrl_c_leaves_nothing(night, deployment, start, tmp_path):
    (folder := tmp_path / "incoming").mkdir()
    out, files = tmp_path / "out", sorted(night.glob("*.pfd"))
    short = os.environ | {"SIFTER_KAFKA_MAX_POLL_INTERVAL_MS": str(1000 * SESSION_S)}
    running = start("run", folder, "--out", out, "--watch", "--idle", 2, *deployment, "--ranks", 2, env=short)
    running.says(" started", times=4)
    time.sleep(SESSION_S + 1)
    shutil.copy(files[0], folder)
    running.until(lambda: count(out, "candidates") == 1, "the verdict")
    shutil.copy(files[1], folder)
    running.until(lambda: count(out, "provisional") + count(out, "candidates") == 2, "the provisional score")
    processes = running.descendants()
    os.killpg(running.process.pid, signal.SIGINT)
    assert "died" not in running.finish()
    assert len(read_csv(out / "verdicts.csv")) == 2
    assert len(processes) >= 6
    until(lambda: not any(map(is_alive, processes)), "the last process to end")
