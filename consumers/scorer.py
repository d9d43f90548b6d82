"""The CNN as a service. Scorers of one deployment share the candidates between them."""

import threading
from collections.abc import Iterator

import numpy as np

from sifter import stages
from sifter.bundle import Bundle
from sifter.consumers.deployment import CANDIDATES, SCORES, join
from sifter.consumers.inbox import Inbox
from sifter.consumers.messages import Scores, encode_scores
from sifter.consumers.settings import Kafka
from sifter.monitoring.rounds import Round
from sifter.producers.rows import decode_piece
from sifter.reduction.record import RECORD


def rounds(kafka: Kafka, bundle: Bundle, stop: threading.Event) -> Iterator[Round]:
    """Every piece is answered, in order, in the partition of the same number: the merger relies on that."""
    stages.score(bundle, np.zeros(1, RECORD))  # So that the first candidate does not wait for the network to load.
    with join(kafka, "scorer", bundle.identity, stop) as deployment:
        inbox = Inbox(deployment, "scorers", {CANDIDATES: decode_piece}, shared=True)
        while not stop.is_set():
            count = 0
            for (_, partition), offset, piece in inbox.take():
                log_odds = stages.score(bundle, piece.columns[0]) if piece.candidates else np.empty(0, np.float32)
                message = encode_scores(Scores(bundle.identity, partition, offset, piece, log_odds))
                deployment.publish(SCORES, message, piece.stream.encode(), partition)
                count += len(log_odds)
            if inbox.commit_is_due:
                inbox.commit()
            yield Round(count, count, 0, inbox.lag, inbox.busy_s())
        inbox.commit()
