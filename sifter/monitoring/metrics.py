"""Every Prometheus metric. No label has more than a fixed number of values."""

import math
from functools import cached_property

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.metrics import disable_created_metrics

from sifter import __version__
from sifter.base.arrays import Records
from sifter.monitoring import categories
from sifter.monitoring.health import Health
from sifter.monitoring.histogram import ArrayHistogram
from sifter.monitoring.rounds import CLUSTER, MERGE, READ, Round
from sifter.scoring.verdicts import ACCEPT, VERDICTS
from sifter.stream.shadows import counted_shadows

MOST_BEAMS = MOST_GROUPS = 128  # Any more share the label "other".
_STAGE_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_LATENCY_S = (0.5, 1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1800, 3600, 14400)
_SCORES = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99, 1)
_SCORE_COLUMNS = {"merged": "score", "cnn": "cnn_score", "cluster": "cluster_score"}
_TOTALS = {
    "sifter_lost_files": "Files that were seen and will get no verdict.",
    "sifter_new_sources": "Sources in the result folder that may be discoveries.",
    "sifter_confirmed_sources": "New sources that were seen again on another night.",
}


class ServiceMetrics:
    """A service shows the metrics of those stages for which it has reported a round."""

    def __init__(self, health: Health) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self.registry = CollectorRegistry()
        ProcessCollector(namespace="sifter", registry=registry)
        info = Gauge("sifter_info", "What runs here.", ["service", "model", "version"], registry=registry)
        info.labels(health.service, health.model, __version__).set(1)
        healthy = Gauge("sifter_healthy", "1, or 0 if the service is stuck.", registry=registry)
        healthy.set_function(lambda: not health.fault())

        def counter(name: str, text: str, label: str = "stage") -> Counter:
            return Counter(name, text, [label], registry=registry)

        def gauge(name: str, text: str) -> Gauge:
            return Gauge(name, text, ["stage"], registry=registry)

        self._taken = counter("sifter_candidates_in_total", "Candidates taken in; for the read stage, files.")
        self._given = counter("sifter_candidates_out_total", "Candidates passed on.")
        self._held = gauge("sifter_candidates_held", "Candidates that wait inside the stage.")
        self._lag = gauge("sifter_consumer_lag_messages", "Kafka messages that wait for the stage.")
        self._workers = gauge("sifter_stage_workers", "Processes or rank groups that can work at once.")
        self._progress = gauge("sifter_last_progress_timestamp_seconds", "When the stage last did work, or started.")
        self._delay = gauge("sifter_read_delay_seconds", "From the last watched file's writing to its reading.")
        self._windows = gauge("sifter_windows_in_flight", "Windows begun and not yet voted on.")
        self._group_busy = counter("sifter_group_busy_seconds_total", "Time that a rank group has worked.", "group")
        self._seconds = Histogram(
            "sifter_stage_duration_seconds", "A round's work.", ["stage"], buckets=_STAGE_S, registry=registry
        )
        self._started: set[str] = set()

    def observe(self, stage: str, done: Round) -> None:
        if done.updates_tables:
            return
        self._taken.labels(stage).inc(done.taken)
        self._given.labels(stage).inc(done.given)
        self._held.labels(stage).set(done.held)
        self._lag.labels(stage).set(done.lag)
        if done.moved or stage not in self._started:
            self._started.add(stage)
            self._progress.labels(stage).set_to_current_time()
            self._workers.labels(stage).set(done.workers)
            seconds = self._seconds.labels(stage)
            if done.busy_s:
                seconds.observe(done.busy_s)
        if stage == READ:
            self._delay.labels(stage).set(done.delay_s)
        elif stage == CLUSTER:
            self._windows.labels(stage).set(done.windows)
            for group, busy_s in enumerate(done.group_busy_s):
                self._group_busy.labels(group if group < MOST_GROUPS else "other").inc(busy_s)
        elif stage == MERGE:
            self._results.observe(done)

    @cached_property
    def _results(self) -> "_Results":
        return _Results(self.registry)


class _Results:
    """What has gone into the store."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, label: str, values: tuple[str, ...] = ()) -> Counter:
            made = Counter(name, text, [label], registry=registry)
            for value in values:  # A series that began above 0 would hide its first rise.
                made.labels(value)
            return made

        self._verdicts = counter("sifter_verdicts_total", "Verdicts stored.", "verdict", VERDICTS)
        self._quarantined = counter("sifter_quarantined_total", "Files quarantined.", "cause", categories.CAUSES)
        self._duplicates = Counter("sifter_duplicates_total", "Files that were seen before.", registry=registry)
        self._outliers = Counter("sifter_outliers_total", "Candidates in no cluster.", registry=registry)
        self._beam = counter("sifter_beam_candidates_total", "Verdicts stored, by beam.", "beam")
        self._beam_accepts = counter("sifter_beam_accepts_total", "Accepts stored, by beam.", "beam")
        self._shadows = counter("sifter_beam_shadows_total", "Simulated pulsars in copies of rejects.", "beam")
        self._recovered = counter("sifter_beam_shadows_recovered_total", "Those that the model passed.", "beam")
        self._interference = counter(
            "sifter_interference_total", "Candidates that look like it.", "sign", categories.INTERFERENCE_KINDS
        )
        self._disagreements = counter(
            "sifter_disagreements_total", "Candidates that only this branch passes.", "branch", ("cnn", "cluster")
        )
        self._scores = ArrayHistogram("sifter_score", "Scores.", _SCORES, registry, "branch", list(_SCORE_COLUMNS))
        self._latency = ArrayHistogram(
            "sifter_verdict_latency_seconds", "From a file's reading to its stored verdict.", _LATENCY_S, registry
        )
        self._registry = registry
        self._beams: set[float] = set()

    @cached_property
    def _totals(self) -> list[Gauge]:
        """They appear only once the store has been read, since a rise from a false 0 would be announced."""
        return [Gauge(name, text, registry=self._registry) for name, text in _TOTALS.items()]

    def observe(self, done: Round) -> None:
        if done.tally:
            for gauge, total in zip(self._totals, done.tally, strict=True):
                gauge.set(total)
        for file in (file for file in done.skipped if not file.is_lost and not file.is_moved):
            (self._duplicates if file.id else self._quarantined.labels(categories.cause_of(file.reason))).inc()
        if not done.stored:
            return
        records, outcomes = done.stored["records"], done.stored["outcomes"]
        self._latency.observe(categories.latencies_s(done))
        self._outliers.inc(int(outcomes["outlier"].sum()))
        for verdict in VERDICTS:
            self._verdicts.labels(verdict).inc(int((outcomes["verdict"] == verdict).sum()))
        for sign, shown in categories.interference(records).items():
            self._interference.labels(sign).inc(int(shown.sum()))
        for branch, column in _SCORE_COLUMNS.items():
            self._scores.observe(outcomes[column], branch)
        for branch, other in (("cnn", "cluster"), ("cluster", "cnn")):
            own, others = outcomes[_SCORE_COLUMNS[branch]], outcomes[_SCORE_COLUMNS[other]]
            alone = (own >= categories.BRANCH_PASSES) & (others < categories.BRANCH_PASSES)
            self._disagreements.labels(branch).inc(int(alone.sum()))
        self._count_beams(records, outcomes)
        for row, is_recovered in () if done.replayed else counted_shadows(done.stored):
            label = self._beam_label(float(records["beam"][row]))
            self._shadows.labels(label).inc()
            self._recovered.labels(label).inc(is_recovered)

    def _count_beams(self, records: Records, outcomes: Records) -> None:
        beams, rows, counts = np.unique(records["beam"], return_inverse=True, return_counts=True)
        accepts = np.bincount(rows, outcomes["verdict"] == ACCEPT)
        for beam, count, accepted in zip(beams.tolist(), counts.tolist(), accepts.tolist(), strict=True):
            label = self._beam_label(beam)
            self._beam.labels(label).inc(count)
            self._beam_accepts.labels(label).inc(accepted)
            for shadows in (self._shadows, self._recovered):  # A series that began above 0 would hide its first rise.
                shadows.labels(label)

    def _beam_label(self, beam: float) -> str:
        if len(self._beams) < MOST_BEAMS and math.isfinite(beam):
            self._beams.add(beam)
        return f"{beam:.0f}" if beam in self._beams else "other" if math.isfinite(beam) else "unknown"
