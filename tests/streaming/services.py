"""Run the services inside a test."""

import threading
from contextlib import contextmanager
from itertools import islice

from kafka import KafkaAdminClient
from streaming.rig import until

from driving import spec_of
from sifter.consumers import dispatcher, merger, scorer
from sifter.consumers.jobs import Alone
from sifter.pipeline.results import ResultFolder
from sifter.producers import kafka as producer_service
from sifter.producers.folder import FolderProducer
from sifter.scoring.bundle import load_bundle
from sifter.wire.client import connect_to_kafka
from sifter.wire.topics import DEAD_LETTERS


class Services:
    """The services in this process, where a test decides which of them gets on."""

    def __init__(self, broker, name, model, folder):
        self.folder, self.out, self.bundle = folder, folder / "out", load_bundle(model)
        self.spec = spec_of([], self.out, kafka__servers=broker.address, kafka__name=name, kafka__partitions=3)
        self.kafka = self.spec.kafka

    @contextmanager
    def visit(self):
        with connect_to_kafka(self.kafka, "test", threading.Event()) as deployment:
            yield deployment

    def messages(self, topic):
        with self.visit() as deployment:
            return [message for p in deployment.topics[topic].partitions for message in deployment.read(p)]

    def dead_letters(self):
        return [{name: text.decode() for name, text in m.headers} for m in self.messages(DEAD_LETTERS)]

    def expire(self, topic, partition, offset=None):
        with self.visit() as deployment, KafkaAdminClient(bootstrap_servers=self.kafka.servers) as admin:
            partition = deployment.topics[topic].partitions[partition]
            admin.delete_records({partition: offset or deployment.ends(topic)[partition]})

    def committed(self, group):
        with KafkaAdminClient(bootstrap_servers=self.kafka.servers) as admin:
            (offsets,) = admin.list_group_offsets({f"{self.kafka.name}.{group}": None}).values()
        return {partition: at.offset for partition, at in offsets.items()}

    def produce(self, files, journal="journal", chunks=None):
        return self.send(FolderProducer(list(map(str, files))), journal, chunks)

    def send(self, producer, journal="journal", chunks=None):
        spec = self.spec.changed({"input.journal": self.folder / f"{journal}.sqlite"})
        rounds = producer_service.rounds(spec, self.bundle, producer, threading.Event())
        given = sum(done.given for done in islice(rounds, chunks))
        rounds.close()
        return given

    def score(self, total):
        return self._run(lambda stop: scorer.rounds(self.spec, self.bundle, stop), total)

    def cluster(self, total):
        return self._run(lambda stop: dispatcher.rounds(self.spec, self.bundle, Alone(self.bundle), stop), total)

    def merge(self, total, held=0):
        return self._run(self.merger_rounds, total, held)

    def merger_rounds(self, stop):
        return merger.rounds(self.spec, self.bundle, ResultFolder(self.spec, self.bundle.identity), stop)

    def _run(self, service, total, held=0):
        """Until it has given so many candidates and holds so many, and then to a round in which nothing comes."""
        stop, seen = threading.Event(), []
        rounds = service(stop)

        def is_done():
            seen.append(last := next(rounds))
            return sum(done.given for done in seen) >= total and last.held >= held and not last.taken + last.given

        until(is_done, f"{total} candidates", every_s=0)
        stop.set()
        seen += rounds
        assert sum(done.given for done in seen) == total
        return seen
