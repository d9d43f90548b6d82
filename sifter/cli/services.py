"""The services one by one, for a cluster. Each runs until SIGINT or SIGTERM, or until a finite input ends."""

import hashlib
import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sifter.cli import options
from sifter.cli.knowledge import Birdies, Catalogs, Pointings, remember
from sifter.cli.monitoring import monitored
from sifter.cli.process import stop_on_signal, tune_for_sifting
from sifter.consumers.settings import DEFAULT_NAME, Kafka, Team
from sifter.errors import SifterError
from sifter.monitoring.events import start_log
from sifter.monitoring.settings import Monitoring
from sifter.monitoring.targets import target_file
from sifter.producers.inputs import Files, Input, Replay, Watch

if TYPE_CHECKING:
    from sifter.bundle import Bundle
    from sifter.consumers.jobs import Groups
    from sifter.monitoring.rounds import Round


@monitored
def produce(
    monitoring: Monitoring,
    context: typer.Context,
    paths: options.Paths,
    kafka: options.Servers,
    name: options.Name = DEFAULT_NAME,
    model: options.Model = None,
    journal: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where it keeps what it has sent, on a local disk.  [default: under ~/.local/state/pulsar-sifter]",
        ),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Processes that read files.  [default: one a core, up to 4]")
    ] = None,
    beam_pattern: options.BeamPattern = None,
    watch: options.Watching = False,
    idle: options.Idle = Watch.idle_s,
    max_wait: options.MaxWait = Watch.max_wait_s,
    patience: options.Patience = Watch.patience_s,
    replay: Annotated[bool, typer.Option("--replay", help="PATH is an archive.")] = False,
    speed: options.Speed = Replay.speed,
    start: options.Start = None,
    end: options.End = None,
    kafka_config: options.KafkaConfig = None,
    wait: options.Wait = Kafka.wait_s,
    partitions: options.Partitions = Kafka.partitions,
    retention: options.Retention = Kafka.retention_hours,
) -> None:
    """Read candidates and send them to Kafka. Started again, it sends only what is new."""
    options.need(context, "watch", ("idle", "max_wait", "patience"))
    options.need(context, "replay", ("speed", "start", "end"))
    if replay and (watch or len(paths) > 1):
        raise typer.BadParameter("--replay takes one archive, and no --watch")
    settings, stop = Kafka(kafka, name, kafka_config, wait, partitions, retention), _begin("producer", monitoring)
    source: Input = Files(tuple(paths), Watch(idle, max_wait, patience) if watch else None, beam_pattern)
    if replay:
        source = Replay(Path(paths[0]), speed, start, end)

    from sifter.consumers import sender
    from sifter.producers.intake import check_input

    tally, journal = check_input(source), journal or _default_journal(name, kafka, paths)
    bundle = _load(model)
    _serve("producer", sender.rounds(settings, bundle, source, journal, workers, tally, stop), monitoring, bundle)
    if tally.quarantined:
        raise typer.Exit(options.EXIT_QUARANTINED)


@monitored
def score(
    monitoring: Monitoring,
    kafka: options.Servers,
    name: options.Name = DEFAULT_NAME,
    model: options.Model = None,
    kafka_config: options.KafkaConfig = None,
    wait: options.Wait = Kafka.wait_s,
    partitions: options.Partitions = Kafka.partitions,
    retention: options.Retention = Kafka.retention_hours,
) -> None:
    """Score candidates with the CNN. Start more to go faster."""
    settings, stop = Kafka(kafka, name, kafka_config, wait, partitions, retention), _begin("scorer", monitoring)
    from sifter.consumers import scorer

    bundle = _load(model)
    _serve("scorer", scorer.rounds(settings, bundle, stop), monitoring, bundle)


@monitored
def cluster(
    monitoring: Monitoring,
    kafka: options.Servers,
    name: options.Name = DEFAULT_NAME,
    model: options.Model = None,
    group_size: options.GroupSize = Team.group_size,
    kafka_config: options.KafkaConfig = None,
    wait: options.Wait = Kafka.wait_s,
    partitions: options.Partitions = Kafka.partitions,
    retention: options.Retention = Kafka.retention_hours,
) -> None:
    """Fuse and cluster windows of candidates. Start it as `mpiexec -n N sifter cluster ...`."""
    settings, stop = Kafka(kafka, name, kafka_config, wait, partitions, retention), _begin("clusterer", monitoring)
    try:
        from sifter.consumers.ranks import run_rank
    except (ImportError, RuntimeError):  # The second if mpi4py finds no MPI library.
        from sifter.consumers.launch import MPI_HINT

        raise SifterError(MPI_HINT) from None

    def dispatch(bundle: "Bundle", groups: "Groups") -> None:
        from sifter.consumers import dispatcher

        _serve("clusterer", dispatcher.rounds(settings, bundle, groups, stop), monitoring, bundle)

    run_rank(lambda: _load(model), group_size, dispatch)


@monitored
def merge(
    monitoring: Monitoring,
    kafka: options.Servers,
    out: options.Out,
    name: options.Name = DEFAULT_NAME,
    model: options.Model = None,
    catalog: Catalogs = None,
    birdies: Birdies = None,
    pointings: Pointings = None,
    kafka_config: options.KafkaConfig = None,
    wait: options.Wait = Kafka.wait_s,
    partitions: options.Partitions = Kafka.partitions,
    retention: options.Retention = Kafka.retention_hours,
) -> None:
    """Join scores and votes into verdicts, store them in DIR and publish them. The tables are written as it stops."""
    settings, stop = Kafka(kafka, name, kafka_config, wait, partitions, retention), _begin("merger", monitoring)
    remember(out, catalog, birdies, pointings, for_run=True)
    from sifter.consumers import merger

    bundle = _load(model)
    monitoring = replace(monitoring, target_file=monitoring.target_file or target_file(out, "merger"))
    _serve("merger", merger.rounds(settings, bundle, out, stop), monitoring, bundle)


@monitored
def archive(
    monitoring: Monitoring,
    folder: Annotated[Path, typer.Argument(metavar="ARCHIVE", help="A folder for the Parquet parts.")],
    kafka: options.Servers,
    name: options.Name = DEFAULT_NAME,
    follow: Annotated[bool, typer.Option("--follow/--drain", help="Run on, or end with what Kafka holds now.")] = True,
    kafka_config: options.KafkaConfig = None,
    wait: options.Wait = Kafka.wait_s,
    partitions: options.Partitions = Kafka.partitions,
    retention: options.Retention = Kafka.retention_hours,
) -> None:
    """Copy the stream of candidates from Kafka into an archive, for `sifter replay`."""
    settings, stop = Kafka(kafka, name, kafka_config, wait, partitions, retention), _begin("archiver", monitoring)
    from sifter.consumers import archiver

    _serve("archiver", archiver.rounds(settings, folder, follow, stop), monitoring)


def _begin(service: str, monitoring: Monitoring) -> threading.Event:
    start_log(service, monitoring.log_format, monitoring.log_level)
    tune_for_sifting()
    return stop_on_signal()


def _serve(service: str, rounds: Iterator["Round"], monitoring: Monitoring, bundle: "Bundle | None" = None) -> None:
    from sifter.consumers.service import serve

    serve(service, rounds, monitoring, bundle.identity if bundle else "")


def _load(model: Path | None) -> "Bundle":
    from sifter.bundle import load_bundle

    return load_bundle(model)


def _default_journal(name: str, servers: str, paths: list[str]) -> Path:
    """Producers on other machines may share the home folder, and read other disks under the same paths."""
    place = os.fsencode("\0".join([os.uname().nodename, servers, *map(os.path.abspath, paths)]))
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "pulsar-sifter"
    return folder / f"{name}-{hashlib.sha256(place).hexdigest()[:12]}.sqlite"
