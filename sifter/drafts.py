"""Write a file so that it appears whole or not at all."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sifter.errors import SifterError


@contextmanager
def replacing(path: Path, alone: bool = False) -> Iterator[Path]:
    """Gives a draft to write, which then takes the place of `path`. Readers see the old file or the new one.

    A writer that is `alone` always has the same draft, so those of killed runs do not pile up.
    """
    writer = "" if alone else f".{os.getpid()}.{threading.get_ident()}"
    draft = path.with_name(f".{path.name}{writer}.part")  # pandas passes over names that begin with a dot.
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
