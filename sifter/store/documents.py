"""The JSON files of a result folder, each with its format version."""

import json
from pathlib import Path
from typing import Any

from sifter.base.atomic import replacing
from sifter.base.errors import SifterError


class Damaged(SifterError):
    """The file is not one of our documents."""


def write_document(path: Path, version: int, content: dict[str, Any], durable: bool = False) -> None:
    with replacing(path, durable=durable) as temporary:
        temporary.write_text(json.dumps({"format_version": version, **content}))


def read_document(path: Path, version: int) -> dict[str, Any]:
    """The document's content, which is empty if there is no such file."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        found = content.pop("format_version")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise SifterError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Damaged(f"{path} is damaged") from None
    if found != version:
        raise SifterError(f"{path} has format {found} and this release reads {version}: upgrade pulsar-sifter")
    return content
