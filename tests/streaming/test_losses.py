"""What Kafka loses is sent again if it can be, and is otherwise counted, named and announced."""

import json
import os
import shutil
import signal
import threading
from pathlib import Path

import pandas as pd
import pytest
from kafka import KafkaAdminClient
from operations.instruments import get, total
from streaming.rig import assert_same_verdicts, count, until

from driving import GivenBatches
from sifter.consumers import dispatcher
from sifter.consumers.jobs import Alone
from sifter.monitoring.targets import announced
from sifter.producers.folder import describe
from sifter.producers.reading import BatchReader
from sifter.stream.batches import Batch, Candidates, Entry, Unread
from sifter.wire import rows
from sifter.wire.manifests import Manifest, decode_manifest, encode_manifest
from sifter.wire.topics import CANDIDATES
from support import read_csv, sifter


def books(out, status):
    return json.loads(sifter("status", out, "--json", "--check", status=status).stdout)["store"]["books"]


def link(files, folder):
    folder.mkdir(exist_ok=True)
    for file in files:
        os.link(file, folder / file.name)


def test_expired_messages_are_counted_as_lost_until_their_producer_sends_them_again(
    night, services, deployment, start, tmp_path
):
    folder, out = tmp_path / "in", services.out
    link(sorted(night.glob("*.pfd")), folder)
    (folder / "a.pfd").touch()
    services.produce([folder])
    messages = services.messages(CANDIDATES)
    chunks = [(message.partition, rows.decode_chunk(message.value)) for message in messages]
    expired = {partition for partition, chunk in chunks if chunk.skipped or chunk.is_flush}
    lost = [entry.path for partition, chunk in chunks if partition in expired for entry in chunk.candidates.entries]
    for partition in expired:
        services.expire(CANDIDATES, partition)
    assert 100 < len(lost) < 420

    start("score", *deployment)
    start("cluster", *deployment, "--producer-timeout", 2)
    merger = start("merge", *deployment, "--out", out)
    merger.says("merger started")

    def counted():
        return total(get(announced(out)["merger"], "/metrics")[1], "sifter_lost_files")

    merger.until(lambda: count(out, "files") == 421 and counted() == len(lost), "the count", every_s=0.3)
    found = books(out, status=1)
    assert (found["seen"], found["lost"], found["quarantined"], found["in_flight"]) == (421, len(lost), 1, 0)

    os.remove(lost[0])
    start("produce", folder, *deployment, "--journal", tmp_path / "journal.sqlite").finish(status=3)
    merger.until(lambda: count(out, "candidates") == 419 and counted() == 1, "the second sending", every_s=0.3)
    merger.stop()
    assert lost[0] in [row["path"] for row in read_csv(out / "quarantine.csv")]


def test_a_watch_outlives_a_wiped_broker_and_names_the_files_that_are_gone(night, broker, deployment, start, tmp_path):
    folder, out, files = tmp_path / "in", tmp_path / "out", sorted(night.glob("*.pfd"))
    link(files[:20], folder)
    running = start("run", folder, "--out", out, "--watch", "--idle", 1, *deployment)
    running.until(lambda: count(out, "candidates") == 20, "the first verdicts")
    (journal,) = out.glob("journal-*.sqlite")

    # Ten files reach only the broker, and five more only the journal's outbox.
    clusterer = running.service("cluster", rank=0)
    os.kill(clusterer, signal.SIGSTOP)
    link(files[20:30], folder)
    running.until(lambda: count(out, "provisional") == 10 and not count(journal, "streams WHERE is_open"), "a flush")
    running.until(lambda: not count(journal, "outbox"), "an empty outbox")
    broker.kill()
    link(files[30:35], tmp_path / "last")
    (tmp_path / "last").rename(folder / "last")
    running.until(lambda: count(journal, "files") == 35, "the journal")
    shutil.rmtree(folder / "last")
    for file in files[:24]:
        (folder / file.name).unlink()
    os.kill(clusterer, signal.SIGCONT)
    broker.wipe()

    running.until(lambda: count(out, "candidates") == 31 and count(out, "files") == 35, "what can be saved")
    assert "Kafka has lost its data" in running.stop(status=3)
    assert [Path(row["path"]).name for row in read_csv(out / "quarantine.csv")] == [file.name for file in files[20:24]]
    assert [books(out, status=1)[name] for name in ("seen", "lost", "in_flight")] == [35, 4, 0]


def test_a_watch_keeps_its_tables_current_and_fills_a_store_that_is_removed_under_it(
    night, deployment, start, tmp_path
):
    folder, out = tmp_path / "in", tmp_path / "out"
    link(sorted(night.glob("*.pfd"))[:5], folder)
    running = start("run", folder, "--out", out, "--watch", "--idle", 0.5, *deployment)
    running.until((out / "verdicts.csv").exists, "the tables")
    running.until(lambda: len(read_csv(out / "verdicts.csv")) == 5, "their rows")
    for path in out.glob("store.sqlite*"):
        path.unlink()
    running.says("starting every service again")
    running.until(lambda: count(out, "candidates") == 5, "the verdicts again")
    running.stop()
    assert [books(out, status=0)[name] for name in ("seen", "lost", "in_flight")] == [5, 0, 0]


def test_a_dead_producers_last_units_are_judged_and_it_may_still_come_back(
    night, services, deployment, start, tmp_path
):
    out, archive = services.out, tmp_path / "archive"
    sent = services.produce([night], chunks=7)
    assert sent % 50
    running = [start("score", *deployment), start("merge", *deployment, "--out", out)]
    running += [start("cluster", *deployment, "--producer-timeout", 2), start("archive", archive, *deployment[:4])]
    running[1].until(lambda: count(out, "candidates") == sent, "the last verdicts")
    assert "has been silent for 2 s" in running[2].output
    with services.visit() as visit:
        ends = {partition: end for partition, end in visit.ends(CANDIDATES).items() if end}
    until(lambda: services.committed("clusterer").items() >= ends.items(), "the clusterer's offsets", every_s=0.5)
    assert books(out, status=0)["in_flight"] == 0

    services.produce([night])
    running[1].until(lambda: count(out, "candidates") == 420, "the rest")
    for service in running:
        assert "ERROR" not in service.stop()
    sifter("archive", archive, *deployment[:4], "--drain")
    assert sorted(pd.read_parquet(archive)["id"].dropna()) == sorted(r["id"] for r in read_csv(out / "verdicts.csv"))
    sifter("replay", archive, "--out", tmp_path / "replayed", *deployment[4:6])
    assert_same_verdicts(tmp_path / "replayed", out)


def test_a_manifest_does_not_put_back_a_folder_that_left_quarantine_within_its_unit(night, services):
    closed = Entry(str(night), 0, 0, reason="cannot be listed: Permission denied", seen_ns=1)
    opened = BatchReader().read(Unread([describe(str(min(night.glob("*.pfd"))))]))
    services.send(GivenBatches([Batch(Candidates(), [closed]), opened]))
    services.score(1)
    services.cluster(1)
    assert [file.path for done in services.merge(1) for file in done.skipped] == [str(night)]
    assert read_csv(services.out / "quarantine.csv") == []


def test_a_producer_that_only_pauses_is_waited_for(night, services, deployment, start, tmp_path):
    link(sorted(night.glob("*.pfd"))[:3], tmp_path / "in")
    producer = start("produce", tmp_path / "in", "--watch", "--idle", 600, *deployment)
    spec, stop = services.spec.changed({"kafka.producer_timeout_s": 4}), threading.Event()
    rounds = dispatcher.rounds(spec, services.bundle, Alone(services.bundle), stop)
    producer.until(lambda: next(rounds).held == 3, "the candidates", every_s=0)
    for _ in range(12):  # Each idle round takes half a second.
        assert next(rounds).held == 3
    producer.kill()
    until(lambda: next(rounds).given == 3, "the votes", every_s=0)
    rounds.close()


def rot_votes(monkeypatch, from_unit):
    publish = dispatcher.KafkaClient.publish

    def publish_rotten(kafka, topic, message, **options):
        is_rotten = topic == "votes" and dispatcher.decode_votes(message).unit >= from_unit
        publish(kafka, topic, b"rot" if is_rotten else message, **options)

    monkeypatch.setattr(dispatcher.KafkaClient, "publish", publish_rotten)


def test_a_run_ends_whole_although_its_last_votes_cannot_be_decoded(
    night, services, deployment, name, start, monkeypatch, tmp_path
):
    """This test's own clusterer leads until it has voted on the last unit, and then the run's takes over."""
    link(sorted(night.glob("*.pfd"))[:70], tmp_path / "in")
    rot_votes(monkeypatch, from_unit=1)
    rounds = dispatcher.rounds(services.spec, services.bundle, Alone(services.bundle), threading.Event())
    next(rounds)
    running = start("run", tmp_path / "in", "--out", services.out, *deployment)
    running.until(lambda: next(rounds) and len(services.messages("votes")) >= 3, "the last votes", every_s=0)
    rounds.close()
    assert "candidates missed their unit" in running.finish()
    assert len(read_csv(services.out / "verdicts.csv")) == 70
    assert books(services.out, status=0)["in_flight"] == 0


def test_a_lone_producer_tells_of_files_that_went_with_its_topics(night, services, deployment, tmp_path):
    files = sorted(night.glob("*.pfd"))[:5]
    link(files, tmp_path / "in")
    services.produce([tmp_path / "in"])
    with KafkaAdminClient(bootstrap_servers=services.kafka.servers) as admin:
        admin.delete_topics([topic for topic in admin.list_topics() if topic.startswith(services.kafka.name)])
        until(lambda: services.kafka.name not in str(admin.list_topics()), "the topics to go")
    (tmp_path / "in" / files[0].name).unlink()
    again = sifter("produce", tmp_path / "in", *deployment, "--journal", tmp_path / "journal.sqlite", status=3)
    assert "1 files were gone" in again.stderr
    services.score(4)
    services.cluster(4)
    services.merge(4)
    assert books(services.out, status=1)["lost"] == 1


@pytest.mark.parametrize(
    "change",
    [{"version": 3}, {"unit": -1}, {"offset": "1"}, {"stream": "../x"}, {"skipped": None}, {"candidates": [["a", 1]]}],
)
def test_a_bad_manifest_is_undecodable(change):
    good = Manifest("stream", 1, 2, 3, [rows.Entry("/night/\udcff.pfd", 1, 2, "id", seen_ns=4)], [])
    assert decode_manifest(encode_manifest(good)) == good
    with pytest.raises(rows.Undecodable):
        decode_manifest(json.dumps(json.loads(encode_manifest(good)) | change).encode())
