"""On a shared disk, a service leaves its health report beside its target file, for `sifter status` on other hosts.

Those cannot ask the service itself, since by default it listens on its own host's loopback address only.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sifter.base.atomic import write_lines
from sifter.base.errors import SifterError
from sifter.base.mounts import sharing_of

_BEAT_S = 5.0
SILENT_S = 90.0  # A service whose report is older is down. NFS may show a file as it was up to a minute ago.


@contextmanager
def beating(target: Path | None, token: str, report: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """`target` is the file that announces the service, with this token."""
    if not target or not sharing_of(target.parent).is_shared:
        yield
        return
    path, ended = _beside(target), threading.Event()

    def is_announced() -> bool:
        """A service that stands by shares its file's name with the one that is at work."""
        with suppress(OSError):
            return token in target.read_text()
        return False

    def beat() -> None:
        heartbeat = {"host": os.uname().nodename, "token": token, "at_s": time.time(), "report": report()}
        with suppress(SifterError):  # If the disk stays full or away, the report's age says so.
            if is_announced():
                write_lines(path, [json.dumps(heartbeat)])

    def keep_beating() -> None:
        while not ended.wait(_BEAT_S):
            beat()

    beat()
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with suppress(OSError):
            if is_announced():
                path.unlink()


def report_from_afar(target: Path, token: str) -> dict[str, Any] | None:
    """The last report of the service that `target` announces, or None unless it has left one from another host."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        heartbeat = json.loads(_beside(target).read_text())
        if heartbeat["token"] == token and heartbeat["host"] != os.uname().nodename:
            report, age_s = dict(heartbeat["report"]), time.time() - heartbeat["at_s"]
            if age_s > SILENT_S:
                fault = f"its last report, from the host {heartbeat['host']}, is {age_s:,.0f} s old"
                report |= {"state": "down", "fault": fault, "stages": {}, "latency_s": None}
            return report
    return None


def _beside(target: Path) -> Path:
    return target.with_suffix(".health")
