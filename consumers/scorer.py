"""The CNN as a service. Scorers of one deployment share the candidates between them."""

import threading
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from sifter import stages
from sifter.bundle import Bundle
from sifter.consumers.deployment import CANDIDATES, SCORES, join
from sifter.consumers.inbox import Inbox, Letter
from sifter.consumers.messages import Scores, encode_scores
from sifter.consumers.settings import Kafka
from sifter.monitoring.rounds import Round
from sifter.producers.rows import decode_piece
from sifter.reduction.record import RECORD
from sifter.stream import Piece


def rounds(kafka: Kafka, bundle: Bundle, stop: threading.Event) -> Iterator[Round]:
    """Every piece is answered in the partition of the same number: the merger relies on that."""
    stages.score(bundle, np.zeros(1, RECORD))  # So that the first candidate does not wait for the network to load.
    with join(kafka, "scorer", bundle.identity, stop) as deployment:
        inbox = Inbox(deployment, "scorers", {CANDIDATES: decode_piece}, shared=True)
        while not stop.is_set():
            letters = inbox.take()
            for (partition, stream, _), together in groupby(letters, _company):
                messages = [_score(bundle, letter) for letter in together]
                deployment.publish(SCORES, *messages, key=stream.encode(), partition=partition)
            count = sum(len(letter.content.candidates) for letter in letters)
            if inbox.commit_is_due:
                inbox.commit()
            yield Round(count, count, 0, inbox.lag, inbox.busy_s())
        inbox.commit()


def _company(letter: Letter[Piece]) -> tuple[int, str, int | None]:
    """Neighbours that agree in this are published together.

    The merger passes over a message that was overtaken, and makes its scores again. It could not do that for skipped
    files, so a piece that has any goes alone.
    """
    return letter.partition.partition, letter.content.stream, letter.offset if letter.content.skipped else None


def _score(bundle: Bundle, letter: Letter[Piece]) -> bytes:
    (_, partition), offset, piece = letter
    log_odds = stages.score(bundle, piece.columns[0]) if piece.candidates else np.empty(0, np.float32)
    return encode_scores(Scores(bundle.identity, partition, offset, piece, log_odds))
