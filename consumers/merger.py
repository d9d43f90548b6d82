"""Join the scores and the votes into verdicts, store them and publish them.

Scores wait in the store's `provisional` table, and votes wait in Kafka. A unit's records are fetched from the
candidates topic when its turn comes. Each transaction holds the offsets of the messages that it came from.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from kafka import TopicPartition

from sifter import stages
from sifter.bundle import Bundle
from sifter.consumers.deployment import CANDIDATES, SCORES, VERDICTS, VOTES, Deployment, join
from sifter.consumers.inbox import WAIT_S, Inbox
from sifter.consumers.messages import Scores, Votes, decode_scores, decode_votes, encode_verdicts
from sifter.consumers.settings import Kafka
from sifter.errors import SifterError
from sifter.monitoring.rounds import Round
from sifter.producers.inputs import REPLAY_MARK
from sifter.producers.rows import Undecodable, decode_piece
from sifter.store import offsets, provisional
from sifter.store.database import connect, sole_writer
from sifter.store.ledger import Judged, Ledger
from sifter.store.reports import write_reports
from sifter.stream import join as join_pieces

MOST_PROVISIONAL_UNITS = 64  # With more waiting, scores are read only for the unit whose turn it is.
_MOST_VOTES = 32
_EXPIRY_CHECK_S = 5.0


class Merger:
    def __init__(self, deployment: Deployment, bundle: Bundle, ledger: Ledger) -> None:
        self._deployment, self._bundle, self._ledger = deployment, bundle, ledger
        self._connection, self._topics = ledger.connection, deployment.topics
        # For each partition of the candidates, the offset up to which scores have come.
        self._scored = offsets.load(self._connection, self._topics[CANDIDATES].id)
        self._forgone_key = f"{self._topics[CANDIDATES].id} forgone"  # And up to which they are not waited for.
        self._forgone = offsets.load(self._connection, self._forgone_key)
        self._saved = {
            partition: offsets.load(self._connection, topic.id).get(partition.partition, 0)
            for topic in (self._topics[SCORES], self._topics[VOTES])
            for partition in topic.partitions
        }
        self._inbox: Inbox[Scores | Votes] = Inbox(
            deployment,
            "merger",
            {SCORES: decode_scores, VOTES: self._decode_votes},
            starts=self._saved,
            on_expiry=self._forgo_scores,
        )
        self._votes: deque[tuple[int, Votes]] = deque()  # With their offsets.
        self._waiting = provisional.count(self._connection)
        self._checked_at = time.monotonic()

    def round(self) -> Round:
        self._inbox.pause(self._to_pause())
        scores = []
        for _, offset, content in self._inbox.take(0 if self._next_is_scored() else WAIT_S):
            if content.model != self._ledger.model:
                branch = "a scorer" if isinstance(content, Scores) else "the clusterer"
                raise SifterError(
                    f"{branch} ran model {content.model} and this merger has {self._ledger.model}, so their results "
                    "cannot be joined: start every service with the same --model under another --name"
                )
            if isinstance(content, Scores):
                scores.append(content)
            else:
                self._votes.append((offset, content))
        with self._connection:
            new = [each for each in scores if self._is_new(each)]
            taken = sum(map(self._add_scores, new))
            self._save_offsets()
        busy_s, started = self._inbox.busy_s(), time.monotonic()
        done = self._merge_next() if self._next_is_scored() or self._next_has_expired() else Round()
        if done.given:
            busy_s += time.monotonic() - started
        if taken or done.given:
            self._waiting = provisional.count(self._connection)
        if self._inbox.commit_is_due:
            self.commit()
        skipped = [file for each in new for file in each.piece.skipped]
        return done._replace(taken=taken, held=self._waiting, lag=self._inbox.lag, busy_s=busy_s, skipped=skipped)

    def commit(self) -> None:
        """Only so that Kafka's tools show the lag."""
        self._inbox.commit(self._saved)

    def _decode_votes(self, message: bytes) -> Votes:
        votes, candidates = decode_votes(message), self._topics[CANDIDATES]
        if votes.partition < len(candidates.partitions):
            return votes
        if votes.partition < self._deployment.count_partitions(CANDIDATES):
            raise SifterError(f"{candidates.name} has gained partitions: start every service again; nothing is lost")
        raise Undecodable(f"the candidates have no partition {votes.partition}")

    def _to_pause(self) -> list[TopicPartition]:
        scores, paused = self._topics[SCORES].partitions, []
        if self._waiting >= MOST_PROVISIONAL_UNITS * self._bundle.unit_size:
            wanted = self._votes[0][1].partition % len(scores) if self._votes and not self._next_is_scored() else None
            paused = [partition for partition in scores if partition.partition != wanted]
        return paused + self._topics[VOTES].partitions if len(self._votes) >= _MOST_VOTES else paused

    def _is_new(self, scores: Scores) -> bool:
        """True once for each message of candidates."""
        if is_new := scores.offset >= self._scored.get(scores.partition, 0):
            self._scored[scores.partition] = scores.offset + 1
        return is_new

    def _add_scores(self, scores: Scores) -> int:
        piece = scores.piece
        self._ledger.add_files(piece.skipped)
        if piece.unit <= self._ledger.last_unit(piece.stream):
            return 0
        provisional.add(self._connection, piece, scores.cnn_log_odds)
        return len(piece.candidates)

    def _next_is_scored(self) -> bool:
        if not self._votes:
            return False
        votes = self._votes[0][1]
        return votes.end <= max(self._scored.get(votes.partition, 0), self._forgone.get(votes.partition, 0))

    def _next_has_expired(self) -> bool:
        """Then no scorer will ever read it."""
        if not self._votes or time.monotonic() - self._checked_at < _EXPIRY_CHECK_S:
            return False
        votes = self._votes[0][1]
        partition = self._topics[CANDIDATES].partitions[votes.partition]
        self._checked_at = time.monotonic()
        self._forgone[votes.partition] = max(
            self._deployment.beginning(partition), self._forgone.get(votes.partition, 0)
        )
        return self._next_is_scored()

    def _forgo_scores(self, expired: TopicPartition) -> None:
        if expired in self._topics[SCORES].partitions:
            self._forgone = {p.partition: end for p, end in self._deployment.ends(CANDIDATES).items()}

    def _merge_next(self) -> Round:
        _, votes = self._votes.popleft()
        stream, unit, last = votes.stream, votes.unit, self._ledger.last_unit(votes.stream)
        if unit > last + 1:
            reason = "the votes never came, so there are no verdicts"
            self._deployment.dead_letter(f"units {last + 1} to {unit - 1} of stream {stream}", reason, lost=True)
        if judged := self._judge(votes) if unit > last else None:
            messages = encode_verdicts(votes.model, stream, unit, judged, self._ledger.winners(judged))
            self._deployment.publish(VERDICTS, *messages, key=stream.encode())
        with self._connection:
            stored = self._ledger.add_unit(stream, unit, judged) if unit > last else None
            self._save_offsets()
        return Round(given=len(judged.entries) if judged else 0, stored=stored, replayed=REPLAY_MARK in stream)

    def _judge(self, votes: Votes) -> Judged | None:
        if not (wanted := set(votes.offsets.tolist())):
            return None
        messages = self._deployment.read(
            self._topics[CANDIDATES].partitions[votes.partition], min(wanted), max(wanted) + 1
        )
        pieces = {message.offset: decode_piece(message.value) for message in messages if message.offset in wanted}
        found = np.isin(votes.offsets, list(pieces))
        if not found.all():
            reason = f"{np.count_nonzero(~found):,} candidates expired before the merger stored them"
            self._deployment.dead_letter(f"unit {votes.unit} of stream {votes.stream}", reason, lost=True)
        if not pieces:
            return None
        entries, (records,) = join_pieces(sorted(pieces.values(), key=lambda piece: piece.candidates_before))
        log_odds = provisional.log_odds(self._connection, votes.stream, votes.unit, [entry.id for entry in entries])
        if (unscored := np.isnan(log_odds)).any():  # Their scores expired or were damaged.
            log_odds[unscored] = stages.score(self._bundle, records[unscored])
        first, second = votes.first[found], votes.second[found]
        outcomes = stages.merge(self._bundle, log_odds, first, second, records["snr"])
        return Judged(entries, records, votes.points[found], second["cluster"], outcomes)

    def _save_offsets(self) -> None:
        reached = dict(self._inbox.positions)
        if self._votes:
            reached[self._topics[VOTES].partitions[0]] = self._votes[0][0]
        if reached != self._saved:
            self._saved = reached
            offsets.save(self._connection, self._topics[CANDIDATES].id, self._scored)
            offsets.save(self._connection, self._forgone_key, self._forgone)
            for topic in (self._topics[SCORES], self._topics[VOTES]):
                offsets.save(self._connection, topic.id, {p.partition: reached[p] for p in topic.partitions})


def rounds(kafka: Kafka, bundle: Bundle, out: Path, stop: threading.Event) -> Iterator[Round]:
    with sole_writer(out), connect(out, create=True) as connection:
        ledger = Ledger(connection, bundle.identity)
        with join(kafka, "merger", bundle.identity, stop) as deployment:
            merger = Merger(deployment, bundle, ledger)
            while not stop.is_set():
                yield merger.round()
            merger.commit()
        write_reports(connection, out)
