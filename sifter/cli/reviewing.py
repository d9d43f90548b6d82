"""The commands that look at results."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
