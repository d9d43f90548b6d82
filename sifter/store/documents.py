"""The JSON files of a result folder, each with its format version."""

import json
from pathlib import Path
from typing import Any

from sifter.drafts import replacing
from sifter.errors import SifterError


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
