"""The services one by one, for a cluster. Each runs until SIGINT or SIGTERM, or until a finite input ends."""

import hashlib
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sifter.cli import options
from sifter.cli.knowledge import Birdies, Catalogs, Pointings, remember
from sifter.cli.process import shun_pandas, start_log, stop_on_signal
from sifter.consumers.service import serve
from sifter.consumers.settings import DEFAULT_NAME, Kafka, Team
from sifter.errors import SifterError
from sifter.producers.inputs import Files, Input, Replay, Watch

if TYPE_CHECKING:
    from sifter.bundle import Bundle
    from sifter.consumers.jobs import Groups


def produce(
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
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="Processes that read files.")] = Team.readers,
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
    settings, stop = Kafka(kafka, name, kafka_config, wait, partitions, retention), _begin()
    source: Input = Files(tuple(paths), Watch(idle, max_wait, patience) if watch else None, beam_pattern)
    if replay:
        source = Replay(Path(paths[0]), speed, start, end)

    from sifter.consumers import sender
    from sifter.producers.intake import check_input

    tally, journal = check_input(source), journal or _default_journal(name, kafka, paths)
    serve("producer", sender.rounds(settings, _load(model), source, journal, workers, tally, stop))
    if tally.quarantined:
        raise typer.Exit(options.EXIT_QUARANTINED)


def score(
    kafka: options.Servers,
    name: options.Name = DEFAULT_NAME,
    model: options.Model = None,
    kafka_config: options.KafkaConfig = None,
    wait: options.Wait = Kafka.wait_s,
    partitions: options.Partitions = Kafka.partitions,
    retention: options.Retention = Kafka.retention_hours,
) -> None:
    """Score candidates with the CNN. Start more to go faster."""
    settings, stop = Kafka(kafka, name, kafka_config, wait, partitions, retention), _begin()
    from sifter.consumers import scorer

    serve("scorer", scorer.rounds(settings, _load(model), stop))


def cluster(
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
    settings, stop = Kafka(kafka, name, kafka_config, wait, partitions, retention), _begin()
    try:
        from mpi4py import MPI  # noqa: F401
    except (ImportError, RuntimeError):  # The second if mpi4py finds no MPI library.
        from sifter.consumers.launch import MPI_HINT

        raise SifterError(MPI_HINT) from None
    from sifter.consumers.ranks import run_rank

    def dispatch(bundle: "Bundle", groups: "Groups") -> None:
        from sifter.consumers import dispatcher

        serve("dispatcher", dispatcher.rounds(settings, bundle, groups, stop))

    run_rank(lambda: _load(model), group_size, dispatch)


def merge(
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
    settings, stop = Kafka(kafka, name, kafka_config, wait, partitions, retention), _begin()
    remember(out, catalog, birdies, pointings)
    from sifter.consumers import merger

    serve("merger", merger.rounds(settings, _load(model), out, stop))


def archive(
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
    settings, stop = Kafka(kafka, name, kafka_config, wait, partitions, retention), _begin()
    from sifter.consumers import archiver

    serve("archiver", archiver.rounds(settings, folder, follow, stop))


def _begin() -> threading.Event:
    start_log()
    shun_pandas()
    return stop_on_signal()


def _load(model: Path | None) -> "Bundle":
    from sifter.bundle import load_bundle

    return load_bundle(model)


def _default_journal(name: str, servers: str, paths: list[str]) -> Path:
    """Producers on other machines may share the home folder, and read other disks under the same paths."""
    place = os.fsencode("\0".join([os.uname().nodename, servers, *map(os.path.abspath, paths)]))
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "pulsar-sifter"
    return folder / f"{name}-{hashlib.sha256(place).hexdigest()[:12]}.sqlite"
