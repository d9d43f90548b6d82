"""Remove what an earlier export wrote and this one did not, so that no old plot is taken for a current one."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.base.text import plain

PLOTS = "plots"


def remove_leftovers(out: Path, patterns: Mapping[str, str], current: Collection[str]) -> None:
    """`patterns` gives, for each sub-folder, the names that the export uses there. No other file is touched.

    `current` holds the paths to keep, relative to `out`.
    """
    for folder, pattern in patterns.items():
        for path in (out / folder).glob("*"):
            if re.fullmatch(pattern, path.name) and f"{folder}/{path.name}" not in current and not path.is_dir():
                try:
                    path.unlink(missing_ok=True)
                except OSError as error:
                    raise SifterError(f"cannot remove the outdated {plain(path)}: {error.strerror}") from None
