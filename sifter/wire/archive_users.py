"""The result folders that use an archive. Pruning keeps what any of them needs."""

import json
from contextlib import suppress
from pathlib import Path

from sifter.base.errors import SifterError

USERS = "_results.txt"  # Each line is a folder's path, as a JSON string.


def add_user(archive: Path, results: Path, is_its_own: bool) -> None:
    """Only a run that writes or prunes the archive begins the list, so a replay leaves any other archive as it is."""
    path, results = archive / USERS, results.absolute()
    with suppress(OSError, SifterError):  # An archive that may only be read can still be replayed.
        if (is_its_own or path.exists()) and results not in users_of(archive):
            archive.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.write(f"{json.dumps(str(results))}\n")


def users_of(archive: Path) -> set[Path]:
    path = archive / USERS
    try:
        return {Path(json.loads(line)) for line in path.read_text().splitlines() if line.strip()}
    except FileNotFoundError:
        return set()
    except OSError as error:
        raise SifterError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError):
        raise SifterError(f"{path} is damaged: each line must be a result folder's path in double quotes") from None
