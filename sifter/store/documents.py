"""The JSON files of a result folder, each with its format version, and whole-file writes."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sifter.errors import SifterError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which then takes the place of `path`. Readers see the old file or the new one."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        reason = f"{path.parent} is a file" if isinstance(error, FileExistsError) else error.strerror or error
        raise SifterError(f"cannot write {path}: {reason}") from None


def write_document(path: Path, version: int, content: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": version, **content}))


def read_document(path: Path, version: int) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        found = content.pop("format_version")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise SifterError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SifterError(f"{path} is damaged: delete it, and it will be made again") from None
    if found != version:
        raise SifterError(f"{path} has format {found} and this release reads {version}: upgrade pulsar-sifter")
    return content
