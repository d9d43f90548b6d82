"""Find out whether other hosts can reach a folder, and whether its locks reach them."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MOUNTS = Path("/proc/self/mountinfo")
NFS_EXPORTS = Path("/var/lib/nfs/etab")  # An NFS server lists here the folders that it serves.

# Any other kind is taken to be shared, since that mistake costs only speed.
_LOCAL_KINDS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "bcachefs", "f2fs", "tmpfs", "ramfs", "overlay"}
# With these options of NFS and Lustre, a lock binds only the processes of the host that took it.
_LOCAL_LOCKS = ("nolock", "local_lock=all", "local_lock=posix", "local_lock=flock", "localflock")


class Sharing(NamedTuple):
    is_shared: bool
    local_locks: str | None = None  # The mount's option that keeps locks from reaching other hosts, if it has one.


def sharing_of(folder: Path) -> Sharing:
    if sys.platform != "linux":
        return Sharing(True)
    place = Path(os.path.realpath(folder))
    kind, options, depth = "", [""], 0
    for fields in _rows(MOUNTS):
        # Of the mounts above the folder, the deepest holds it. A later one hides an earlier one at the same place.
        if _holds(fields[4], place) and len(fields[4]) >= depth:
            kind, options, depth = fields[fields.index("-") + 1], fields[-1].split(","), len(fields[4])
    is_served = any(_holds(fields[0], place) for fields in _rows(NFS_EXPORTS))
    return Sharing(is_served or kind not in _LOCAL_KINDS, next((o for o in _LOCAL_LOCKS if o in options), None))


def _rows(table: Path) -> list[list[str]]:
    with suppress(OSError):
        return [[os.fsdecode(field) for field in line.split()] for line in table.read_bytes().splitlines()]
    return []


def _holds(top: str, place: Path) -> bool:
    """Both tables write a space or another awkward character of a path as a backslash and three octal digits."""
    top = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), top)
    return f"{place}/".startswith(os.path.join(top, ""))
