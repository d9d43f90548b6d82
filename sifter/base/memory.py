"""Run a job that may need more memory than there is, so that it fails alone and the process is not killed."""

import fcntl
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sifter.base.workers import available_cores

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
_RESERVE_BYTES = 64 << 20  # This is left for the run's other processes.
# For each version of control groups: the controller's name, the files of the limit and the use, and the counts' prefix.
_VERSIONS = (
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)

_turn = os.memfd_create("turn") if sys.platform == "linux" else -1  # Forked workers share this file, to lock it.


@contextmanager
def within_free_memory(most_bytes: int) -> Iterator[None]:
    """In the block, asking for more memory than is free raises `MemoryError`, where the kernel would kill.

    Unless every core could use `most_bytes` at once, the workers take turns at such blocks.
    """
    if sys.platform != "linux" or free_bytes() > most_bytes * available_cores():
        yield
        return
    usual, hard = resource.getrlimit(resource.RLIMIT_DATA)
    fcntl.lockf(_turn, fcntl.LOCK_EX)
    try:
        limit = 1024 * _counts(Path("/proc/self/status"))["VmData:"] + max(free_bytes() - _RESERVE_BYTES, 0)
        if usual == resource.RLIM_INFINITY or limit < usual:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (usual, hard))
        fcntl.lockf(_turn, fcntl.LOCK_UN)


def free_bytes() -> int:
    """What the machine has free, and the control groups by which systemd, Slurm and Docker cap a job."""
    free = 1024 * _counts(Path("/proc/meminfo"))["MemAvailable:"]
    own = dict(line.split(":", 2)[1:] for line in OWN_GROUPS.read_text().splitlines())
    for controller, limit_file, use_file, prefix in _VERSIONS:
        group = Path(own.get(controller, "/").lstrip("/"))
        for folder in (GROUPS / controller / path for path in (group, *group.parents)):
            with suppress(OSError, ValueError, KeyError):  # This group sets no limit.
                limit, use = (int((folder / name).read_text()) for name in (limit_file, use_file))
                counts = _counts(folder / "memory.stat")
                cached = counts[f"{prefix}active_file"] + counts[f"{prefix}inactive_file"]
                free = min(free, limit - use + cached)
    return free


def _counts(path: Path) -> dict[str, int]:
    lines = (line.split() for line in path.read_text().splitlines())
    return {words[0]: int(words[1]) for words in lines if len(words) > 1 and words[1].isdecimal()}
