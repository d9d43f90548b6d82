"""What is declared about an option. The command line, the settings and the Python interface all work from this."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from sifter.base.errors import SifterError


@dataclass(frozen=True)
class Option:
    flag: str  # A switch with two spellings has a slash between them, as in "--watch/--no-watch".
    metavar: str | None
    help: str
    least: float | None = None
    most: float | None = None
    check: Callable[[Any], object] | None = None  # It raises `SifterError` for a bad value.
    needs: str | None = None  # The key of another option, without which this one does nothing.
    is_setting: bool = True  # Whether the settings file and the environment can give it.
    is_path: bool = False  # A path in the settings file is relative to that file.
    # `options_of` fills these three from the field that the option annotates.
    kind: type = str
    is_list: bool = False
    default: Any = None

    @property
    def name(self) -> str:
        """The flag as a Python name, such as `max_wait`."""
        return self.flag.partition("/")[0].lstrip("-").replace("-", "_")

    def validate(self, value: Any, subject: str) -> None:
        """Raise `SifterError` if the value is not allowed. `subject` is what the message calls the option."""
        if value is None:
            return
        if isinstance(value, float) and math.isnan(value):
            raise SifterError(f"{subject} must be a number, not nan")
        if self.least is not None and value < self.least:
            raise SifterError(f"{subject} must be at least {self.least}, not {value}")
        if self.most is not None and value > self.most:
            raise SifterError(f"{subject} must be at most {self.most}, not {value}")
        if self.check:
            self.check(value)


def options_of(spec: type) -> dict[str, Option]:
    """The options of a dataclass of sections, by keys such as `watch.idle_s`."""
    options = {}
    for section_name, section in get_type_hints(spec).items():
        for name, annotated in get_type_hints(section, include_extras=True).items():
            hint, option = get_args(annotated)
            is_list = get_origin(hint) is tuple
            kind = get_args(hint)[0] if is_list or isinstance(hint, UnionType) else hint
            options[f"{section_name}.{name}"] = replace(
                option,
                kind=kind,
                is_list=is_list,
                is_path=option.is_path or kind is Path,
                default=getattr(section, name),
            )
    return options
