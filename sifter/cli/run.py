"""`sifter run` and `sifter replay`."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from sifter.cli import options
from sifter.cli.knowledge import Birdies, Catalogs, Pointings, remember
from sifter.cli.process import shun_pandas, start_log, stop_on_signal
from sifter.consumers.settings import Kafka, Team
from sifter.producers.inputs import Files, Input, Replay, Tally, Watch, is_watched

_KAFKA_ONLY = ("ranks", "group_size", "scorers", "name", "kafka_config", "partitions", "retention")
_WATCH_ONLY = ("idle", "max_wait", "patience")
_WATCH_LOG_S = 60.0

log = logging.getLogger(__name__)


def run(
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
    remember(out, catalog, birdies, pointings)
    _sift(source, out, model, workers, archive, brokers, Team(ranks, group_size, scorers, workers or Team.readers))


def replay(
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
    if archive and archive.resolve() == source.resolve():
        raise typer.BadParameter("--archive must be another folder than the one that is replayed")
    brokers = None if kafka is None else Kafka(kafka, name, kafka_config, Kafka.wait_s, partitions, retention)
    remember(out, catalog, birdies, pointings)
    _sift(Replay(source, speed, start, end), out, model, workers, archive, brokers, Team(ranks, group_size, scorers))


def _sift(
    source: Input,
    out: Path,
    model: Path | None,
    workers: int | None,
    archive: Path | None,
    kafka: Kafka | None,
    team: Team,
) -> None:
    started = time.monotonic()
    # A plain run has nothing to finish: wherever it is cut short, it resumes to the same verdicts.
    is_plain = isinstance(source, Files) and not (source.watch or kafka or archive)
    stop = threading.Event() if is_plain else stop_on_signal()
    start_log()
    shun_pandas()

    from sifter.bundle import load_bundle
    from sifter.cli.display import print_summary, progress_bar

    bundle = load_bundle(model)
    with nullcontext(_count_now_and_then()) if is_watched(source) else progress_bar("Sifting") as show:

        def on_progress(tally: Tally) -> None:
            show(tally.known + tally.read, tally.found)

        if kafka:
            from sifter.consumers import supervisor

            tally = supervisor.run(source, out, model, kafka, team, archive, stop, on_progress)
        else:
            from sifter import embedded

            tally = embedded.run_input(source, out, bundle, workers, on_progress, archive, stop)
    known = f" ({tally.known:,} more were already there)" if tally.known else ""
    done = f"Stored {tally.read:,} verdicts" if kafka else f"Read {tally.read:,} files"
    print(f"{done} in {time.monotonic() - started:.1f} s with model {bundle.identity}{known}.")
    print_summary(out)
    if tally.quarantined:
        raise typer.Exit(options.EXIT_QUARANTINED)


def _count_now_and_then() -> Callable[[int, int], None]:
    """A watch has no total to draw a bar against."""
    shown, due = -1, 0.0

    def show(done: int, _: int) -> None:
        nonlocal shown, due
        if done != shown and time.monotonic() >= due:
            log.info("watching: %s candidates so far", f"{done:,}")
            shown, due = done, time.monotonic() + _WATCH_LOG_S

    return show
