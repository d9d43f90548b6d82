"""Files that say where a service's metrics are, in the format of Prometheus's `file_sd_configs`."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sifter.errors import SifterError
from sifter.monitoring.settings import PORTS, TARGETS

_OWN_NAME = re.compile(rf"({'|'.join(PORTS)})(-\d+)?")


def target_file(out: Path, name: str) -> Path:
    return out / TARGETS / f"{name.replace(' ', '-')}.json"


@contextmanager
def announcing(path: Path, address: str) -> Iterator[None]:
    """The file goes after an orderly end. After any other it stays, which is how the service is known to be down."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps([{"targets": [address], "labels": {"instance": path.stem}}]) + "\n")
        draft.replace(path)
    except OSError as error:
        raise SifterError(f"cannot write {path}: {error.strerror}") from None
    yield
    path.unlink(missing_ok=True)


def announced(out: Path) -> dict[str, str]:
    """The addresses in a result folder, by their files' names."""
    found = {}
    for path in sorted((out / TARGETS).glob("*.json")):
        try:
            with suppress(FileNotFoundError):
                found[path.stem] = str(json.loads(path.read_text())[0]["targets"][0])
        except (OSError, ValueError, LookupError, TypeError):
            raise SifterError(f"{path} cannot be read as a service's address: remove it") from None
    return found


def forget_own(out: Path) -> None:
    """Remove what the services of a `sifter run` have left. Those with other names are somebody else's."""
    for path in (out / TARGETS).glob("*.json"):
        if _OWN_NAME.fullmatch(path.stem):
            path.unlink(missing_ok=True)
