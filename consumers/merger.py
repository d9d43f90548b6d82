"""Join the scores and the votes into verdicts, store them and publish them.

Scores wait in the store's `provisional` table, and votes wait in Kafka. A unit's records are fetched from the
candidates topic when its turn comes. Each transaction holds the offsets of the messages that it came from.

An upgrade may leave scores and votes of the model that this one succeeds. They still say which candidates are due, but
the merger makes their values again.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from kafka import TopicPartition

from sifter.base.errors import Restart, SifterError
from sifter.consumers.audit import Audit
from sifter.monitoring.rounds import Round
from sifter.pipeline import stages
from sifter.pipeline.pruning import Pruner
from sifter.pipeline.results import ResultFolder, commit_unit
from sifter.pipeline.upkeep import Upkeep
from sifter.pipeline.windows import NO_POINTS, Window
from sifter.scoring.bundle import Bundle
from sifter.spec.run import RunSpec
from sifter.store import offsets, provisional
from sifter.store.tallies import tally
from sifter.store.writer import StoreWriter
from sifter.stream.batches import Candidates, Entry
from sifter.stream.chunks import REPLAY_MARK, Chunk
from sifter.wire.client import KafkaClient
from sifter.wire.consumer import POLL_S, Consumer
from sifter.wire.leadership import Leadership
from sifter.wire.manifests import Manifest, decode_manifest
from sifter.wire.messages import Scores, Votes, decode_scores, decode_votes, encode_verdicts
from sifter.wire.rows import Undecodable, decode_chunk
from sifter.wire.state import AnnouncedArchives, join_deployment
from sifter.wire.succession import succeeds
from sifter.wire.topics import CANDIDATES, MANIFESTS, SCORES, VERDICTS, VOTES

MOST_PROVISIONAL_UNITS = 64  # With more than this waiting, scores are read only for the unit whose turn it is.
_MOST_VOTES = 32
_CONSUMED = (SCORES, VOTES, MANIFESTS)
_CHECK_S = 2.0  # So often the merger looks for new archives, and for candidates that expired unscored.


def rounds(spec: RunSpec, bundle: Bundle, folder: ResultFolder, stop: threading.Event) -> Iterator[Round]:
    with (
        join_deployment(spec.kafka, "merger", bundle.identity, stop) as kafka,
        Leadership(kafka).joined() as leadership,
    ):
        while not leadership.acquire():
            if stop.is_set():
                return
            yield Round()
        with folder.open() as store:
            merger, upkeep, pruner = Merger(kafka, bundle, store), Upkeep(store), Pruner(spec, store)
            while not stop.is_set():
                leadership.keep()
                yield merger.round()._replace(fault=upkeep.fault)
                # An update may be long. That costs no place in a group: only the leadership's thread is in one.
                if upkeep.is_due() and not stop.is_set():
                    yield Round(updates_tables=True)
                    upkeep.update()
                pruner.prune_if_due()
            merger.commit()
            with suppress(SifterError):  # The tables are written even if the broker is away by now.
                merger.add_archives()
            store.write_tables()


def _unmoved(chunk: Chunk) -> list[Entry]:
    """A chunk's duplicate and quarantined files. The audit adds its moved files, once their candidates are stored."""
    return [file for file in chunk.skipped if not file.is_moved]


class Merger:
    def __init__(self, kafka: KafkaClient, bundle: Bundle, store: StoreWriter) -> None:
        self._kafka, self._bundle, self._store = kafka, bundle, store
        self._connection, self._topics = store.connection, kafka.topics
        # These two give an offset for each partition of the candidates topic. The chunks before `_accounted` have
        # been dealt with. Scores are not waited for before `_scores_lost`, since some of them will never come.
        self._accounted = offsets.load(self._connection, self._topics[CANDIDATES].id)
        self._scores_lost_key = f"{self._topics[CANDIDATES].id} forgone"
        self._scores_lost = offsets.load(self._connection, self._scores_lost_key)
        self._saved = {
            partition: offsets.load(self._connection, topic.id).get(partition.partition, 0)
            for topic in map(self._topics.__getitem__, _CONSUMED)
            for partition in topic.partitions
        }
        decoders: dict[str, Callable[[bytes], Scores | Votes | Manifest]] = {
            SCORES: self._decode_scores,
            VOTES: self._decode_votes,
            MANIFESTS: self._decode_manifest,
        }
        self._consumer = Consumer(kafka, "merger", decoders, starts=self._saved, on_loss=self._note_loss)
        self._votes: deque[tuple[int, Votes]] = deque()  # Each has its offset in the votes topic.
        self._audit = Audit(kafka, store, bundle.unit_size)
        with store.transaction():
            if not any(self._saved.values()):
                self._audit.write_off_provisional()
            provisional.refresh_scores(self._connection, bundle.merging)
        self._waiting = provisional.count(self._connection)
        self._archives, self._checked_at = AnnouncedArchives(kafka), -math.inf

    def round(self) -> Round:
        scores, skipped = self._take()
        with self._store.transaction():
            self._store.add_files(skipped)
            taken = sum(map(self._add_provisional, scores))
            self._save_offsets()
        busy_s, started = self._consumer.busy_s(), time.monotonic()
        is_time_to_check = started - self._checked_at >= _CHECK_S and not self._kafka.stop.is_set()
        if is_time_to_check:
            self._checked_at = started
            self.add_archives()
            self._note_expiry()
            self._audit.look_for_passed_chunks()
        merged = self._merge_next() if self._next_is_ready() else Round()
        written_off = self._settle_manifests()
        if merged.given:
            busy_s += time.monotonic() - started
        if taken or merged.given or written_off or is_time_to_check:
            self._waiting = provisional.count(self._connection)
        if self._consumer.commit_is_due:
            self.commit()
        skipped = [*skipped, *merged.skipped, *written_off]
        return merged._replace(
            taken=taken,
            held=self._waiting,
            lag=self._consumer.lag_in(self._topics[SCORES].partitions + self._topics[VOTES].partitions),
            busy_s=busy_s,
            skipped=skipped,
            tally=tally(self._connection) if is_time_to_check or any(file.is_lost for file in skipped) else None,
        )

    def _settle_manifests(self) -> list[Entry]:
        """Returns the files that only their manifests have brought to the store, the lost ones among them."""
        with self._store.transaction():
            files = self._audit.settle(self._saved[self._topics[VOTES].partitions[0]], self._accounted)
            self._save_offsets()
        return files

    def commit(self) -> None:
        """The merger resumes from the offsets in its store. It commits them only so that Kafka's tools show its lag."""
        self._consumer.commit(self._saved)

    def add_archives(self) -> None:
        folders = self._archives.take()
        with self._store.transaction():
            for folder in folders:
                self._store.add_archive(folder)

    def _take(self) -> tuple[list[Scores], list[Entry]]:
        """Poll, and queue the votes. Returns the scores that are new, and the skipped files that they account for."""
        self._consumer.pause(self._to_pause())
        scores, skipped = [], []
        for _, offset, content in self._consumer.poll(0 if self._next_is_ready() else POLL_S):
            if isinstance(content, Manifest):
                self._audit.waiting.append((offset, content))
                continue
            if content.model != self._store.model and not succeeds(self._store.model, content.model):
                branch = "a scorer" if isinstance(content, Scores) else "the clusterer"
                raise SifterError(
                    f"{branch} ran model {content.model} and this merger has {self._store.model}, so their results "
                    "cannot be joined: start every service with the same --model under another --name"
                )
            if isinstance(content, Votes):
                self._votes.append((offset, content))
            elif content.offset >= self._accounted.get(content.partition, 0):
                skipped += self._account_up_to(content.partition, content.offset) + _unmoved(content.chunk)
                self._accounted[content.partition] = content.offset + 1
                scores.append(content)
        return scores, skipped

    def _account_up_to(self, partition: int, end: int) -> list[Entry]:
        """The skipped files of the chunks before `end` whose scores never came, from the candidates topic itself.

        Duplicate and quarantined files normally reach the store with their chunk's scores.
        """
        start, skipped = self._accounted.get(partition, 0), []
        if start < end:
            for message in self._kafka.read(self._topics[CANDIDATES].partitions[partition], start, end):
                with suppress(Undecodable):  # The scorer has reported such a message.
                    skipped += _unmoved(decode_chunk(message.value or b""))
            self._accounted[partition] = end
        return skipped

    def _add_provisional(self, scores: Scores) -> int:
        is_stored = scores.chunk.unit <= self._store.last_unit(scores.chunk.stream)
        if is_stored or self._audit.is_passed(scores.partition, scores.offset):
            return 0
        candidates = scores.chunk.candidates
        if scores.model != self._store.model:
            candidates = candidates.adding({"cnn_log_odds": np.full(len(candidates), np.nan)})
        provisional.add(self._connection, scores.chunk._replace(candidates=candidates), self._bundle.merging)
        return len(candidates)

    def _decode_scores(self, message: bytes) -> Scores:
        scores = decode_scores(message)
        self._check_partition(scores.partition)
        return scores

    def _decode_votes(self, message: bytes) -> Votes:
        votes = decode_votes(message)
        self._check_partition(votes.partition)
        return votes

    def _decode_manifest(self, message: bytes) -> Manifest:
        manifest = decode_manifest(message)
        self._check_partition(manifest.partition)
        return manifest

    def _check_partition(self, partition: int) -> None:
        topic = self._topics[CANDIDATES]
        if partition < len(topic.partitions):
            return
        if partition < len(self._kafka.retry(self._kafka.find_topics)[CANDIDATES].partitions):
            raise Restart(f"{topic.name} has gained partitions: start every service again; nothing is lost")
        raise Undecodable(f"the candidates have no partition {partition}")

    def _to_pause(self) -> list[TopicPartition]:
        """The partitions that must wait, so that no kind of message piles up while another is behind."""
        scores, paused = self._topics[SCORES].partitions, []
        if self._waiting >= MOST_PROVISIONAL_UNITS * self._bundle.unit_size:
            wanted = self._votes[0][1].partition % len(scores) if self._votes and not self._next_is_ready() else None
            paused = [partition for partition in scores if partition.partition != wanted]
        if self._audit.is_full:
            paused += self._topics[MANIFESTS].partitions
        return paused + self._topics[VOTES].partitions if len(self._votes) >= _MOST_VOTES else paused

    def _next_is_ready(self) -> bool:
        """Whether the oldest votes have all the scores that they will ever get."""
        if not self._votes:
            return False
        votes = self._votes[0][1]
        return votes.end <= max(self._accounted.get(votes.partition, 0), self._scores_lost.get(votes.partition, 0))

    def _note_loss(self, partition: TopicPartition) -> None:
        """Scores have expired or are damaged. It is not known whose, so none are awaited for the chunks so far."""
        if partition in self._topics[SCORES].partitions:
            self._scores_lost = {p.partition: end for p, end in self._kafka.ends(CANDIDATES).items()}

    def _note_expiry(self) -> None:
        """No scorer will ever read a chunk that has expired."""
        if self._votes and not self._next_is_ready():
            number = self._votes[0][1].partition
            beginning = self._kafka.beginning(self._topics[CANDIDATES].partitions[number])
            self._scores_lost[number] = max(beginning, self._scores_lost.get(number, 0))

    def _merge_next(self) -> Round:
        _, votes = self._votes.popleft()
        stream, unit, last = votes.stream, votes.unit, self._store.last_unit(votes.stream)
        if unit > last + 1:
            reason = "the votes never came, so only candidates that Kafka still holds can be judged"
            self._kafka.dead_letter(f"units {last + 1} to {unit - 1} of stream {stream}", reason, lost=True)

        def publish(kept: Candidates, rows: list[int]) -> None:
            messages = encode_verdicts(self._store.model, stream, unit, kept, rows)
            self._kafka.publish(VERDICTS, *messages, key=stream.encode())

        skipped = self._account_up_to(votes.partition, votes.end)
        candidates = kept = self._fetch(votes) if unit > last else Candidates()
        with self._store.transaction():
            if unit > last:
                kept = commit_unit(self._store, self._bundle, stream, unit, candidates, publish)
            self._store.add_files(skipped)
            self._save_offsets()
        return Round(given=len(candidates), skipped=skipped, stored=kept, replayed=REPLAY_MARK in stream)

    def _fetch(self, votes: Votes) -> Candidates:
        """A unit's candidates, with their records from Kafka, their scores from the store, and these votes."""
        wanted = set(votes.offsets.tolist())
        if not wanted:
            return Candidates()
        messages = self._kafka.read(self._topics[CANDIDATES].partitions[votes.partition], min(wanted), max(wanted) + 1)
        chunks = {message.offset: decode_chunk(message.value) for message in messages if message.offset in wanted}
        found = np.isin(votes.offsets, list(chunks))
        if not found.all():
            reason = f"{np.count_nonzero(~found):,} candidates expired before the merger stored them"
            self._kafka.dead_letter(f"unit {votes.unit} of stream {votes.stream}", reason, lost=True)
        if not chunks:
            return Candidates()
        in_order = sorted(chunks.values(), key=lambda chunk: chunk.candidates_before)
        candidates = Candidates.join([chunk.candidates for chunk in in_order])
        ids = [entry.id for entry in candidates.entries]
        log_odds = provisional.log_odds(self._connection, votes.stream, votes.unit, ids)
        unscored = np.isnan(log_odds)
        if unscored.any():  # Their scores were lost or are an earlier model's, so the merger makes them again.
            log_odds[unscored] = stages.score(self._bundle, candidates["records"][unscored])
        points, first, second = votes.points[found], votes.first[found], votes.second[found]
        if votes.model != self._store.model:
            # The unit after this one is not at hand, so its second window is as if the stream had been flushed.
            points = stages.fuse(self._bundle, candidates["records"])
            first = stages.vote(self._bundle, Window(votes.unit, self._store.last_points(votes.stream), points)).later
            second = stages.vote(self._bundle, Window(votes.unit + 1, points, NO_POINTS)).earlier
        return candidates.adding(
            {"cnn_log_odds": log_odds, "points": points, "first_votes": first, "second_votes": second}
        )

    def _save_offsets(self) -> None:
        """Votes and manifests that are still queued will have to be read again after a restart."""
        reached = dict(self._consumer.positions)
        for name, queue in ((VOTES, self._votes), (MANIFESTS, self._audit.waiting)):
            if queue:
                reached[self._topics[name].partitions[0]] = queue[0][0]
        if reached != self._saved:
            self._saved = reached
            offsets.save(self._connection, self._topics[CANDIDATES].id, self._accounted)
            offsets.save(self._connection, self._scores_lost_key, self._scores_lost)
            for topic in map(self._topics.__getitem__, _CONSUMED):
                offsets.save(self._connection, topic.id, {p.partition: reached[p] for p in topic.partitions})
