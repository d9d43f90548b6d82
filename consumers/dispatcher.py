"""Hand the candidates to rank groups for fusion, and then their windows for clustering, and publish the votes."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from kafka import TopicPartition

from sifter.base.arrays import Records, join_rows
from sifter.base.errors import SifterError
from sifter.base.log import event
from sifter.consumers.jobs import Fused, Groups, Job, Unfused
from sifter.consumers.streams import FollowedStream
from sifter.monitoring.rounds import Round
from sifter.pipeline.windows import NO_POINTS, Rows
from sifter.scoring.bundle import Bundle
from sifter.spec.run import RunSpec
from sifter.stream.chunks import Cutter
from sifter.wire.client import KafkaClient
from sifter.wire.consumer import POLL_S, Consumer
from sifter.wire.leadership import Leadership
from sifter.wire.messages import decode_votes, encode_votes
from sifter.wire.rows import Undecodable, decode_chunk
from sifter.wire.sending import ChunkSender
from sifter.wire.state import SuccessorWatch, join_deployment, votes_messages
from sifter.wire.topics import CANDIDATES, CLUSTERER_GROUP, MAX_MESSAGE_BYTES, STATE, VOTES, describe_place

_FUSED_AT_ONCE = 512  # A job of fusion has about so many candidates.
_SPARE_UNITS = 16  # So many units may be held beyond the two that each group works on; see `_pause_if_full`.
_BUSY_WAIT_S, _PROBE_S = 0.05, 0.001  # While groups work, MPI is asked often and Kafka, which costs more, seldom.
_GAP_S = 2.0  # A unit may be missing for so long before the dispatcher checks whether it can still come.
_VOTE_BYTES = 48  # A candidate's votes take at most so much of a message, apart from its point.
_LONGEST_ROUND_S = 1.0  # A longer round was spent on work or on a broker that was away, and not on listening.

log = logging.getLogger(__name__)


def rounds(spec: RunSpec, bundle: Bundle, groups: Groups, stop: threading.Event) -> Iterator[Round]:
    if bundle.unit_size * (_VOTE_BYTES + 4 * bundle.references.points.shape[1]) > MAX_MESSAGE_BYTES:
        raise SifterError(f"the votes of this model's units of {bundle.unit_size:,} do not fit in a Kafka message")
    with (
        join_deployment(spec.kafka, "clusterer", bundle.identity, stop) as kafka,
        Leadership(kafka).joined() as leadership,
    ):
        while not leadership.acquire():
            if stop.is_set():
                return
            yield Round()
        dispatcher, successor = Dispatcher(kafka, bundle.identity, groups), SuccessorWatch(kafka, bundle.identity)
        while True:
            leadership.keep()
            successor.check()
            is_stopping = stop.is_set()
            yield dispatcher.round(is_stopping)
            if is_stopping and not dispatcher.busy:
                return


class Dispatcher:
    def __init__(self, kafka: KafkaClient, model: str, groups: Groups) -> None:
        self._kafka, self._model, self._groups = kafka, model, groups
        self._partitions = kafka.topics[CANDIDATES].partitions
        self._streams: dict[str, FollowedStream] = {}
        self._open: dict[str, FollowedStream] = {}  # These streams hold units that lack their votes.
        for message in votes_messages(kafka):
            try:
                last = decode_votes(message.value or b"")
            except Undecodable as error:
                place = describe_place(TopicPartition(message.topic, message.partition), message.offset)
                kafka.dead_letter(place, str(error), message.value or b"")
            else:
                if last.model != model:  # Those points are in an earlier model's fused space.
                    last = last._replace(points=NO_POINTS)
                self._streams[last.stream] = FollowedStream(last.stream, last)
        self._consumer = Consumer(kafka, CLUSTERER_GROUP, {CANDIDATES: decode_chunk})
        self._unfused: deque[tuple[Rows[int], Records]] = deque()
        self.busy: dict[int, Callable[[Any], None]] = {}  # Each working group has a function that takes its answer.
        self._started_at, self._busy_s = [0.0] * groups.count, [0.0] * groups.count
        self._has_work, self._round_at = False, time.monotonic()

    def round(self, is_stopping: bool) -> Round:
        taken = 0
        if not is_stopping and sum(rows.count for rows, _ in self._unfused) < _FUSED_AT_ONCE * self._groups.count:
            taken = self._take()
        has_answers = self._collect(0 if taken or self._has_work else _BUSY_WAIT_S)
        if not is_stopping:
            self._close_gaps()
            self._flush_abandoned()
            self._hand_out()
            has_answers |= self._collect(0)
        given = self._publish()
        self._has_work = has_answers or bool(given)
        if is_stopping or self._consumer.commit_is_due:
            self._commit()
        busy_s, self._busy_s = self._busy_s, [0.0] * self._groups.count
        return Round(
            taken,
            given,
            held=sum(stream.windows.held_candidates for stream in self._open.values()),
            lag=self._consumer.lag,
            busy_s=sum(busy_s),
            workers=self._groups.count,
            windows=sum(stream.windows.open_windows for stream in self._open.values()),
            group_busy_s=busy_s,
            awaits_answer=bool(self.busy),
        )

    def _take(self) -> int:
        """Poll for chunks. Returns how many new candidates they brought."""
        self._pause_if_full()
        taken = 0
        for message in self._consumer.poll(0 if self._has_work or self.busy else POLL_S):
            chunk = message.content
            stream = self._streams.setdefault(chunk.stream, FollowedStream(chunk.stream))
            lacking = stream.lacking(chunk)
            if lacking:
                reason = f"{lacking:,} of its candidates never came, so it is judged without them"
                self._kafka.dead_letter(f"unit {chunk.unit} of stream {chunk.stream}", reason, lost=True)
            rows = stream.add(message)
            if rows:
                self._unfused.append((rows, chunk.candidates["records"]))
                taken += rows.count
            if stream.windows.units:
                self._open[chunk.stream] = stream
        return taken

    def _pause_if_full(self) -> None:
        """Bound the memory when some partitions run ahead of others.

        Units are voted on in order, so those that come early pile up. Once too many have, a partition is read only
        if it may still hold a part of a stream's oldest window.
        """
        behind = [s for s in self._open.values() if max(s.windows.units) > s.windows.oldest + 1]
        is_full = sum(len(stream.windows.units) for stream in behind) > _SPARE_UNITS + 2 * self._groups.count
        ahead = (p for p in self._partitions if all(s.is_past(p.partition, s.windows.oldest + 1) for s in behind))
        self._consumer.pause(list(ahead) if is_full else [])

    def _hand_out(self) -> None:
        for group in range(self._groups.count):
            work = None if group in self.busy else self._next_job()
            if work:
                job, self.busy[group] = work
                self._started_at[group] = time.monotonic()
                self._groups.start(group, job)

    def _next_job(self) -> tuple[Job, Callable[[Any], None]] | None:
        """A job and the function that takes its answer. Windows come first, since their votes free memory."""
        for stream in self._open.values():
            window = stream.windows.next_window()
            if window:
                return window, stream.windows.add_votes
        chosen: list[Rows[int]] = []
        records = []
        while self._unfused and sum(rows.count for rows in chosen) < _FUSED_AT_ONCE:
            rows, own_records = self._unfused.popleft()
            chosen.append(rows)
            records.append(own_records)
        return (Unfused(join_rows(records)), partial(_fill_points, chosen)) if chosen else None

    def _collect(self, wait_s: float) -> bool:
        """Take the groups' answers, waiting up to so long for the first. Returns whether there were any."""
        deadline, working = time.monotonic() + wait_s, len(self.busy)
        while True:
            for group in list(self.busy):
                answer = self._groups.answer(group)
                if answer:
                    self._busy_s[group] += time.monotonic() - self._started_at[group]
                    self.busy.pop(group)(answer)
            has_answers = len(self.busy) < working
            if has_answers or not self.busy or time.monotonic() >= deadline:
                return has_answers
            time.sleep(_PROBE_S)

    def _publish(self) -> int:
        given = 0
        for stream in list(self._open.values()):
            for votes in stream.votes(self._model):
                message = encode_votes(votes)
                for topic in (VOTES, STATE):  # A restart resumes after the votes in STATE, so they go there last.
                    self._kafka.publish(topic, message, key=stream.name.encode())
                given += len(votes.offsets)
            if not stream.windows.units:
                del self._open[stream.name]
        return given

    def _commit(self) -> None:
        """Each partition is committed only up to its oldest unit whose votes Kafka has not acknowledged."""
        places = (place for stream in self._open.values() for place in stream.places.values())
        oldest_last = sorted(places, key=lambda place: -place.first_offset)
        self._consumer.commit({self._partitions[place.partition]: place.first_offset for place in oldest_last})

    def _close_gaps(self) -> None:
        """Stop waiting for chunks that will never come, as when they have expired.

        A producer begins a unit only when Kafka has acknowledged the one before. So once a later unit has been seen,
        a chunk that is not found before the present ends of the partitions does not exist.
        """
        for stream in self._open.values():
            missing = stream.windows.missing()
            gap = stream.gap(missing[-1]) if missing else None
            if not gap or time.monotonic() - gap.noticed_at < _GAP_S:
                continue
            gap.topic_ends = gap.topic_ends or self._kafka.ends(CANDIDATES)
            unread = (p.partition for p, end in gap.topic_ends.items() if self._consumer.positions[p] < end)
            if all(stream.is_past(partition, missing[-1]) for partition in unread):
                units, reason = f"unit {missing[0]}", "its end never came, so it is judged with the candidates that did"
                if len(missing) > 1:
                    units, reason = f"units {missing[0]} to {missing[-1]}", "nothing of them came"
                self._kafka.dead_letter(f"{units} of stream {stream.name}", reason, lost=True)
                stream.windows.give_up(missing)

    def _flush_abandoned(self) -> None:
        """Send the flush that a dead producer owes. It goes through Kafka, so that the archive has it too.

        If the producer does come back, the merger has its chunks for these units judged in another stream.
        """
        now, timeout_s = time.monotonic(), self._kafka.settings.producer_timeout_s
        listened_s = 0 if self._consumer.lag else min(now - self._round_at, _LONGEST_ROUND_S)
        self._round_at = now
        for stream in self._open.values():
            stream.silent_s += listened_s
            if stream.position.needs_flush and stream.silent_s >= timeout_s:
                message = "the producer of stream %s has been silent for %g s, so its last units are judged as they are"
                log.warning(message, stream.name, timeout_s, extra=event("producer_silent", stream=stream.name))
                cutter, sender = Cutter(stream.name, 1, stream.position, lambda _: True), ChunkSender(self._kafka)
                for chunk in cutter.flush():
                    sender.send(chunk)
                sender.finish()
                stream.position = cutter.position


def _fill_points(chosen: list[Rows[int]], fused: Fused) -> None:
    start = 0
    for rows in chosen:
        rows.points = fused.points[start : start + rows.count]
        start += rows.count
