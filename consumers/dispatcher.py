"""Hand the candidates to rank groups for fusion, and then their windows for clustering, and publish the votes."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from kafka import TopicPartition

from sifter.arrays import Floats
from sifter.bundle import Bundle
from sifter.consumers.deployment import CANDIDATES, MAX_MESSAGE_BYTES, STATE, VOTES, Deployment, join
from sifter.consumers.inbox import WAIT_S, Inbox, place
from sifter.consumers.jobs import Fuse, Groups, Job
from sifter.consumers.messages import decode_votes, encode_votes
from sifter.consumers.settings import Kafka
from sifter.consumers.windows import Part, Windows
from sifter.errors import SifterError
from sifter.monitoring.rounds import Round
from sifter.producers.rows import Undecodable, decode_piece

_FUSED_AT_ONCE = 512  # Candidates in a job.
_SPARE_UNITS = 16  # Beyond two for each group. With more held, only what the oldest windows lack is read.
_BUSY_WAIT_S, _PROBE_S = 0.05, 0.001  # While groups work, MPI is asked often and Kafka seldom: it costs more.
_GAP_S = 2.0  # How long a unit may be missing before the topic's ends are asked for.
_VOTE_BYTES = 48  # A candidate's in a message, at most, without its point.


@dataclass
class _Gap:
    later: int  # A unit that had begun
    since: float  # by this time,
    ends: dict[TopicPartition, int] | None = None  # and the topic's ends after it.


class Dispatcher:
    def __init__(self, deployment: Deployment, bundle: Bundle, groups: Groups) -> None:
        self._deployment, self._model, self._groups = deployment, bundle.identity, groups
        self._partitions = deployment.topics[CANDIDATES].partitions
        self._streams: dict[str, Windows] = {}
        self._open: dict[str, Windows] = {}  # Those that hold units.
        for message in deployment.state():
            try:
                last = decode_votes(message.value or b"")
            except Undecodable as error:
                source = place(TopicPartition(message.topic, message.partition), message.offset)
                deployment.dead_letter(source, str(error), message.value or b"")
            else:
                self._streams[last.stream] = Windows(self._model, last.stream, last)
        self._inbox = Inbox(deployment, "clusterer", {CANDIDATES: decode_piece})
        self._unfused: deque[Part] = deque()
        self.busy: dict[int, Callable[..., None]] = {}  # What to do with each working group's answer.
        self._started_at, self._busy_s = [0.0] * groups.count, [0.0] * groups.count
        self._gaps: dict[str, _Gap] = {}
        self._has_work = False

    def round(self, stopping: bool) -> Round:
        taken = 0
        if not stopping and sum(part.count for part in self._unfused) < _FUSED_AT_ONCE * self._groups.count:
            taken = self._take()
        deadline = time.monotonic() + (0 if taken or self._has_work else _BUSY_WAIT_S)
        while not (worked := self._collect()) and self.busy and time.monotonic() < deadline:
            time.sleep(_PROBE_S)
        if not stopping:
            self._close_gaps()
            worked |= self._hand_out() and self._collect()
        given = self._publish()
        self._has_work = worked or bool(given)
        if stopping or self._inbox.commit_is_due:
            self._commit()
        units = [unit for windows in self._open.values() for unit in windows.units.values()]
        busy_s, self._busy_s = self._busy_s, [0.0] * self._groups.count
        return Round(
            taken,
            given,
            held=sum(unit.size for unit in units),
            lag=self._inbox.lag,
            busy_s=sum(busy_s),
            workers=self._groups.count,
            windows=sum(unit.first is None for unit in units),
            group_busy_s=busy_s,
            awaits_answer=bool(self.busy),
        )

    def _take(self) -> int:
        waiting = [windows for windows in self._open.values() if max(windows.units) > windows.next + 1]
        if sum(len(windows.units) for windows in waiting) > _SPARE_UNITS + 2 * self._groups.count:
            self._inbox.pause([p for p in self._partitions if not any(w.needs(p.partition) for w in waiting)])
        else:
            self._inbox.pause([])
        taken = 0
        wait_s = 0 if self._has_work or self.busy else WAIT_S
        for (_, partition), offset, piece in self._inbox.take(wait_s):
            windows = self._streams.setdefault(piece.stream, Windows(self._model, piece.stream))
            if lacking := windows.lacking(piece):
                reason = f"{lacking:,} of its candidates never came, so it is judged without them"
                self._deployment.dead_letter(f"unit {piece.unit} of stream {piece.stream}", reason, lost=True)
            if part := windows.add(partition, offset, piece):
                self._unfused.append(part)
                taken += part.count
            if windows.units:
                self._open[piece.stream] = windows
        return taken

    def _hand_out(self) -> bool:
        for group in range(self._groups.count):
            if group not in self.busy and (work := self._next_job()):
                job, self.busy[group] = work
                self._started_at[group] = time.monotonic()
                self._groups.start(group, job)
        return bool(self.busy)

    def _next_job(self) -> tuple[Job, Callable[..., None]] | None:
        for windows in self._open.values():
            if window := windows.next_window():
                return window[1], partial(windows.add_votes, window[0])
        parts: list[Part] = []
        while self._unfused and sum(part.count for part in parts) < _FUSED_AT_ONCE:
            parts.append(self._unfused.popleft())
        if not parts:
            return None
        return Fuse(np.concatenate([p.records for p in parts if p.records is not None])), partial(_add_points, parts)

    def _collect(self) -> bool:
        answered = False
        for group in list(self.busy):
            if answer := self._groups.answer(group):
                self._busy_s[group] += time.monotonic() - self._started_at[group]
                self.busy.pop(group)(*answer)
                answered = True
        return answered

    def _publish(self) -> int:
        given = 0
        for stream, windows in list(self._open.items()):
            for votes in windows.finished():
                message = encode_votes(votes)
                for topic in (VOTES, STATE):  # A restart takes up after the votes in STATE, so they go there last.
                    self._deployment.publish(topic, message, key=stream.encode())
                given += len(votes.offsets)
            if not windows.units:
                del self._open[stream]
                self._gaps.pop(stream, None)
        return given

    def _commit(self) -> None:
        """Only up to the oldest unit that lacks acknowledged votes."""
        units = [unit for windows in self._open.values() for unit in windows.units.values()]
        starts = sorted((u.first_offset, u.partition) for u in units if u.first_offset is not None)
        self._inbox.commit({self._partitions[partition]: offset for offset, partition in reversed(starts)})

    def _close_gaps(self) -> None:
        """A producer begins a unit only when the last is acknowledged.

        So once a later unit has been seen, what is not found before the ends of the partitions will never come.
        """
        for stream, windows in self._open.items():
            if not (missing := windows.missing()):
                self._gaps.pop(stream, None)
                continue
            gap, number = self._gaps.get(stream), missing[-1]
            if not gap or number >= gap.later:
                gap = self._gaps[stream] = _Gap(max(windows.units), time.monotonic())
            if time.monotonic() - gap.since < _GAP_S:
                continue
            gap.ends = gap.ends or self._deployment.ends(CANDIDATES)
            unread = (p.partition for p, end in gap.ends.items() if self._inbox.positions[p] < end)
            if all(windows.latest.get(partition, 0) > number for partition in unread):
                units, reason = f"unit {number}", "its end never came, so it is judged with the candidates that did"
                if len(missing) > 1:
                    units, reason = f"units {missing.start} to {number}", "nothing of them came"
                self._deployment.dead_letter(f"{units} of stream {stream}", reason, lost=True)
                windows.give_up(missing)


def rounds(kafka: Kafka, bundle: Bundle, groups: Groups, stop: threading.Event) -> Iterator[Round]:
    if bundle.unit_size * (_VOTE_BYTES + 4 * bundle.references.points.shape[1]) > MAX_MESSAGE_BYTES:
        raise SifterError(f"the votes of this model's units of {bundle.unit_size:,} do not fit in a Kafka message")
    with join(kafka, "clusterer", bundle.identity, stop) as deployment:
        dispatcher = Dispatcher(deployment, bundle, groups)
        while True:
            yield dispatcher.round(stopping := stop.is_set())
            if stopping and not dispatcher.busy:
                return


def _add_points(parts: list[Part], points: Floats) -> None:
    for part, own in zip(parts, np.split(points, np.cumsum([p.count for p in parts[:-1]], dtype=int)), strict=True):
        part.records, part.points = None, own
