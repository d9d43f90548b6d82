"""The command lines that start the services."""

import importlib.util
import math
import os
import shutil
import sys
import sysconfig
from pathlib import Path

from sifter.consumers.settings import Kafka, Team
from sifter.errors import SifterError
from sifter.monitoring.settings import Monitoring
from sifter.monitoring.targets import target_file
from sifter.producers.inputs import Files, Input

MPI_HINT = "the clusterer needs MPI: pip install '.[mpi]' in pulsar-sifter's folder"


def find_mpiexec() -> str:
    """The one that was installed with mpi4py if there is one, since a launcher must match its library."""
    found = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if not found or not importlib.util.find_spec("mpi4py"):
        raise SifterError(MPI_HINT)
    return found


def commands(
    kafka: Kafka,
    team: Team,
    model: Path | None,
    source: Input,
    journal: Path,
    out: Path,
    archive: Path | None,
    monitoring: Monitoring,
) -> dict[str, list[str]]:
    """By the services' names. They wait for the broker without limit, as it was there at the start."""
    shared = _options(kafka=kafka.servers, name=kafka.name, kafka_config=kafka.client_file, wait=math.inf)
    shared += _options(log_format=monitoring.log_format, log_level=monitoring.log_level)
    shared += _options(metrics_host=monitoring.host, stuck_after=monitoring.stuck_s)
    found: dict[str, list[str]] = {}

    def add(name: str, command: str, *arguments: str, **options: object) -> None:
        port = monitoring.port and monitoring.port + len(found)
        metrics = _options(metrics_port=port, metrics_file=target_file(out, name))
        own = [*(["--no-metrics"] if monitoring.metrics is False else metrics), *_options(**options), *arguments]
        found[name] = [sys.executable, "-P", "-m", "sifter", command, *shared, *own]

    if isinstance(source, Files):
        arguments = [*(["--watch"] if source.watch else []), "--", *source.paths]
        options: dict[str, object] = {"beam_pattern": source.beam_pattern}
        if watch := source.watch:
            options |= {"idle": watch.idle_s, "max_wait": watch.max_wait_s, "patience": watch.patience_s}
    else:
        start, end = (moment and moment.isoformat() for moment in (source.start, source.end))
        arguments = ["--replay", "--", os.fspath(source.archive)]
        options = {"speed": source.speed, "start": start, "end": end}
    add("producer", "produce", *arguments, model=model, journal=journal, workers=team.readers, **options)
    add("clusterer", "cluster", model=model, group_size=team.group_size)
    found["clusterer"][:0] = [find_mpiexec(), "-n", str(team.ranks)]
    add("merger", "merge", model=model, out=out)
    for number in range(team.scorers):
        add(f"scorer {number + 1}", "score", model=model)
    if archive:
        add("archiver", "archive", "--", os.fspath(archive))
    return found


def _options(**options: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None]
