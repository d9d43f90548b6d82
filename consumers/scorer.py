"""The CNN as a service. The scorers of one deployment share the candidates topic's partitions between them."""

import threading
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from sifter.monitoring.rounds import Round
from sifter.pipeline import stages
from sifter.reduction.record import RECORD
from sifter.scoring.bundle import Bundle
from sifter.spec.run import RunSpec
from sifter.stream.chunks import Chunk
from sifter.wire.consumer import Consumer, Message
from sifter.wire.messages import Scores, encode_scores
from sifter.wire.rows import decode_chunk
from sifter.wire.state import join_deployment
from sifter.wire.topics import CANDIDATES, SCORERS_GROUP, SCORES


def rounds(spec: RunSpec, bundle: Bundle, stop: threading.Event) -> Iterator[Round]:
    """Every chunk's scores go to the partition with the same number as the chunk's, and so stay in order."""
    stages.score(bundle, np.zeros(1, RECORD))  # This loads the network, so that the first candidate need not wait.
    with join_deployment(spec.kafka, "scorer", bundle.identity, stop) as kafka:
        consumer = Consumer(kafka, SCORERS_GROUP, {CANDIDATES: decode_chunk}, shared=True)
        while not stop.is_set():
            messages = consumer.poll()
            for (partition, stream), neighbours in groupby(messages, lambda m: (m.partition, m.content.stream)):
                scores = [_score(bundle, message) for message in neighbours]
                kafka.publish(SCORES, *scores, key=stream.encode(), partition=partition.partition)
            count = sum(len(message.content.candidates) for message in messages)
            if consumer.commit_is_due:
                consumer.commit()
            yield Round(count, count, lag=consumer.lag, busy_s=consumer.busy_s())
        consumer.commit()


def _score(bundle: Bundle, message: Message[Chunk]) -> bytes:
    partition, offset, chunk = message
    scored = chunk.candidates.adding({"cnn_log_odds": stages.score(bundle, chunk.candidates["records"])})
    scores = Scores(bundle.identity, partition.partition, offset, chunk._replace(candidates=scored))
    return encode_scores(scores, bundle.merging)
