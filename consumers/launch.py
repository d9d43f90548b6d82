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
from sifter.producers.inputs import Files, Input

MPI_HINT = "the clusterer needs MPI: pip install '.[mpi]' in pulsar-sifter's folder"


def find_mpiexec() -> str:
    """The one that was installed with mpi4py if there is one, since a launcher must match its library."""
    found = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if not found or not importlib.util.find_spec("mpi4py"):
        raise SifterError(MPI_HINT)
    return found


def commands(
    kafka: Kafka, team: Team, model: Path | None, source: Input, journal: Path, out: Path, archive: Path | None
) -> dict[str, list[str]]:
    """By the services' names. They wait for the broker without limit, as it was there at the start."""
    shared = _options(kafka=kafka.servers, name=kafka.name, kafka_config=kafka.client_file, wait=math.inf)

    def command(service: str, *arguments: str, **options: object) -> list[str]:
        return [sys.executable, "-P", "-m", "sifter", service, *shared, *_options(**options), *arguments]

    if isinstance(source, Files):
        arguments = [*(["--watch"] if source.watch else []), "--", *source.paths]
        options: dict[str, object] = {"beam_pattern": source.beam_pattern}
        if watch := source.watch:
            options |= {"idle": watch.idle_s, "max_wait": watch.max_wait_s, "patience": watch.patience_s}
    else:
        start, end = (moment and moment.isoformat() for moment in (source.start, source.end))
        arguments = ["--replay", "--", os.fspath(source.archive)]
        options = {"speed": source.speed, "start": start, "end": end}
    cluster = command("cluster", model=model, group_size=team.group_size)
    return {
        "producer": command("produce", *arguments, model=model, journal=journal, workers=team.readers, **options),
        **{f"scorer {number + 1}": command("score", model=model) for number in range(team.scorers)},
        "clusterer": [find_mpiexec(), "-n", str(team.ranks), *cluster],
        "merger": command("merge", model=model, out=out),
        **({"archiver": command("archive", "--", os.fspath(archive))} if archive else {}),
    }


def _options(**options: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None]
