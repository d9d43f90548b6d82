"""The command lines that start the services."""

import importlib.util
import math
import shutil
import sys
import sysconfig

from sifter.base.errors import SifterError
from sifter.monitoring.targets import target_file
from sifter.spec.commands import COMMANDS
from sifter.spec.run import RunSpec

MPI_HINT = "the clusterer needs MPI: pip install '.[mpi]' in pulsar-sifter's folder"


def find_mpiexec() -> str:
    """The launcher that was installed with mpi4py is preferred, since a launcher must match its library."""
    found = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if not found or not importlib.util.find_spec("mpi4py"):
        raise SifterError(MPI_HINT)
    return found


def command_lines(spec: RunSpec) -> dict[str, list[str]]:
    """Each service's command line, by the service's name."""
    services = {"producer": "produce", "clusterer": "cluster", "merger": "merge"}
    services |= {f"scorer {number + 1}": "score" for number in range(spec.team.scorers)}
    if spec.results.archive:
        services["archiver"] = "archive"
    # The supervisor has found the broker, so the services wait for it without limit. It has also read these files.
    shared = {"kafka.wait_s": math.inf, "results.catalogs": (), "results.birdies": ()}
    shared |= {"results.pointings": None, "results.beam_width": None}
    lines = {}
    for number, (name, command) in enumerate(services.items()):
        port = spec.metrics.port + number if spec.metrics.port else spec.metrics.port
        own = spec.changed(shared | {"metrics.port": port, "metrics.file": target_file(spec.out, name)})
        launcher = [find_mpiexec(), "-n", str(spec.team.ranks)] if command == "cluster" else []
        lines[name] = [*launcher, sys.executable, "-P", "-m", "sifter", command, *COMMANDS[command].line(own)]
    return lines
