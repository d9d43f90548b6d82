"""Files that say where a service's metrics are, in the format of Prometheus's `file_sd_configs`."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sifter.base.atomic import replacing
from sifter.base.errors import SifterError

TARGETS = "targets"  # This folder of a result folder has a file for each live service.
PORTS = {"embedded": 9640, "producer": 9641, "scorer": 9642, "clusterer": 9643, "merger": 9644, "archiver": 9645}
# A request with this parameter is answered only by the process whose token it is. So another service that has taken
# the port of a dead one cannot answer for it.
TOKEN = "token"
_TOKEN_LABEL = f"__param_{TOKEN}"  # Prometheus sends a label of this form as a parameter, and does not store it.
_OWN_NAME = re.compile(rf"({'|'.join(PORTS)})(-\d+)?")


def target_file(out: Path, name: str) -> Path:
    return out / TARGETS / f"{name.replace(' ', '-')}.json"


@contextmanager
def announcing(path: Path | None, address: str, token: str) -> Iterator[Callable[[], None]]:
    """Announce a service's address. Gives a function to call once the service is at work.

    The file is written at once, so that a service that waits for its broker is seen, unless another copy of the
    service may own it. It is removed after an orderly end, and after a start that was refused. After any other end
    it stays, which is how the service is known to be down.
    """
    if not path:
        yield lambda: None
        return
    is_at_work, was_there = False, path.exists()
    new_folders = [folder for folder in path.parents if not folder.exists()]

    def write() -> None:
        with replacing(path) as temporary:
            labels = {"instance": path.stem, _TOKEN_LABEL: token}
            temporary.write_text(json.dumps([{"targets": [address], "labels": labels}]) + "\n")

    def confirm() -> None:
        nonlocal is_at_work
        if not is_at_work:
            is_at_work = True
            write()

    if not was_there:
        write()
    try:
        yield confirm
    except SifterError:
        if not (is_at_work or was_there):
            with suppress(OSError):
                path.unlink()
                for folder in new_folders:
                    folder.rmdir()
        raise
    if is_at_work or not was_there:
        path.unlink(missing_ok=True)


def announced(out: Path) -> dict[str, str]:
    """The addresses in a result folder, by their files' names."""
    return {name: address for name, (address, _) in announcements(out).items()}


def announcements(out: Path) -> dict[str, tuple[str, str]]:
    """As `announced`, with each service's token, which is empty for a service of the first release."""
    found = {}
    for path in sorted((out / TARGETS).glob("*.json")):
        try:
            with suppress(FileNotFoundError):
                target = json.loads(path.read_text())[0]
                found[path.stem] = str(target["targets"][0]), str(target.get("labels", {}).get(_TOKEN_LABEL, ""))
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise SifterError(f"{path} cannot be read as a service's address: remove it") from None
    return found


def forget_own(out: Path) -> None:
    """Remove what the services of a `sifter run` have left. Those with other names are somebody else's."""
    for path in (out / TARGETS).glob("*.json"):
        if _OWN_NAME.fullmatch(path.stem):
            path.unlink(missing_ok=True)
