"""`sifter run` and `sifter replay`."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from sifter.cli import options
from sifter.cli.knowledge import Birdies, Catalogs, Pointings, remember
from sifter.cli.monitoring import monitored
from sifter.cli.process import stop_on_signal, tune_for_sifting
from sifter.cli.settings import withhold_from_children
from sifter.consumers.settings import Kafka, Team
from sifter.monitoring.events import start_log
from sifter.monitoring.rounds import Observe, unobserved
from sifter.monitoring.settings import Monitoring
from sifter.monitoring.targets import target_file
from sifter.producers.inputs import Files, Input, Replay, Tally, Watch, is_watched

_KAFKA_ONLY = ("ranks", "group_size", "scorers", "name", "kafka_config", "partitions", "retention")
_WATCH_ONLY = ("idle", "max_wait", "patience")


@monitored
def run(
    monitoring: Monitoring,
    context: typer.Context,
    paths: options.Paths,
    out: options.Out,
    model: options.Model = None,
    workers: options.WorkerCount = None,
    catalog: Catalogs = None,
    birdies: Birdies = None,
    pointings: Pointings = None,
    beam_pattern: options.BeamPattern = None,
    archive: options.Archive = None,
    watch: options.Watching = False,
    idle: options.Idle = Watch.idle_s,
    max_wait: options.MaxWait = Watch.max_wait_s,
    patience: options.Patience = Watch.patience_s,
    kafka: options.MaybeServers = None,
    ranks: options.Ranks = Team.ranks,
    group_size: options.GroupSize = Team.group_size,
    scorers: options.Scorers = Team.scorers,
    name: options.MaybeName = None,
    kafka_config: options.KafkaConfig = None,
    partitions: options.Partitions = Kafka.partitions,
    retention: options.Retention = Kafka.retention_hours,
) -> None:
    """Sift candidates into a ranked list, DIR/verdicts.csv.

    Running again on the same DIR adds only what is new, and finishes a run that was stopped.
    """
    options.need(context, "watch", _WATCH_ONLY)
    options.need(context, "kafka", _KAFKA_ONLY)
    source = Files(tuple(paths), Watch(idle, max_wait, patience) if watch else None, beam_pattern)
    brokers = None if kafka is None else Kafka(kafka, name, kafka_config, Kafka.wait_s, partitions, retention)
    remember(out, catalog, birdies, pointings, for_run=True)
    team = Team(ranks, group_size, scorers, workers)
    _sift(source, out, model, workers, archive, brokers, team, monitoring)


@monitored
def replay(
    monitoring: Monitoring,
    context: typer.Context,
    source: Annotated[Path, typer.Argument(metavar="ARCHIVE", help="A folder of Parquet parts.")],
    out: options.Out,
    speed: options.Speed = Replay.speed,
    start: options.Start = None,
    end: options.End = None,
    model: options.Model = None,
    workers: options.WorkerCount = None,
    catalog: Catalogs = None,
    birdies: Birdies = None,
    pointings: Pointings = None,
    archive: options.Archive = None,
    kafka: options.MaybeServers = None,
    ranks: options.Ranks = Team.ranks,
    group_size: options.GroupSize = Team.group_size,
    scorers: options.Scorers = Team.scorers,
    name: options.MaybeName = None,
    kafka_config: options.KafkaConfig = None,
    partitions: options.Partitions = Kafka.partitions,
    retention: options.Retention = Kafka.retention_hours,
) -> None:
    """Sift an archived stream again, with no need of its files.

    The same model gives the same verdicts as at the time, whatever the speed.
    """
    options.need(context, "kafka", _KAFKA_ONLY)
    if archive and os.path.realpath(archive) == os.path.realpath(source):
        raise typer.BadParameter("--archive must be another folder than the one that is replayed")
    brokers = None if kafka is None else Kafka(kafka, name, kafka_config, Kafka.wait_s, partitions, retention)
    remember(out, catalog, birdies, pointings, for_run=True)
    team = Team(ranks, group_size, scorers)
    _sift(Replay(source, speed, start, end), out, model, workers, archive, brokers, team, monitoring)


def _sift(
    source: Input,
    out: Path,
    model: Path | None,
    workers: int | None,
    archive: Path | None,
    kafka: Kafka | None,
    team: Team,
    monitoring: Monitoring,
) -> None:
    if kafka and monitoring.target_file:
        raise typer.BadParameter("with --kafka each service has its own file in DIR/targets: leave out --metrics-file")
    started = time.monotonic()
    # A plain run has nothing to finish: wherever it is cut short, it resumes to the same verdicts.
    is_plain = isinstance(source, Files) and not (source.watch or kafka or archive)
    stop = threading.Event() if is_plain else stop_on_signal()
    start_log("supervisor" if kafka else "embedded", monitoring.log_format, monitoring.log_level)
    tune_for_sifting()

    from sifter.bundle import load_bundle
    from sifter.cli.display import print_summary
    from sifter.cli.progress import progress_bar

    bundle = load_bundle(model)
    # A watch has no total to draw a bar against.
    with nullcontext(lambda *_: None) if is_watched(source) else progress_bar("Sifting") as show:

        def on_progress(tally: Tally) -> None:
            show(tally.known + tally.read, tally.found)

        if kafka:
            from sifter.consumers import supervisor

            withhold_from_children()
            tally = supervisor.run(source, out, model, kafka, team, archive, monitoring, stop, on_progress)
        else:
            from sifter import embedded

            with _observing(monitoring, is_watched(source), out, bundle.identity) as observe:
                tally = embedded.run_input(source, out, bundle, workers, on_progress, archive, stop, observe)
            target_file(out, "embedded").unlink(missing_ok=True)  # Left by a watch that was killed.
    known = f" ({tally.known:,} more were already there)" if tally.known else ""
    done = f"Stored {tally.read:,} verdicts" if kafka else f"Read {tally.read:,} files"
    print(f"{done} in {time.monotonic() - started:.1f} s with model {bundle.identity}{known}.")
    print_summary(out)
    if tally.quarantined:
        raise typer.Exit(options.EXIT_QUARANTINED)


@contextmanager
def _observing(monitoring: Monitoring, watched: bool, out: Path, model: str) -> Iterator[Observe]:
    """A finite run is monitored only on request."""
    if not (watched or monitoring.metrics):
        yield unobserved
        return
    from sifter.monitoring.monitor import monitor

    monitoring = replace(monitoring, target_file=monitoring.target_file or target_file(out, "embedded"))
    with monitor(monitoring, "embedded", model) as observe:
        yield observe
