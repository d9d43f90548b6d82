"""The commands that stream, archive and replay."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
