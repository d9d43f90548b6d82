"""The commands that look at results."""

from collections.abc import Callable

from sifter.cli.export import export
from sifter.cli.folders import change_model, regroup
from sifter.cli.review import review
from sifter.cli.show import show

COMMANDS: tuple[Callable[..., None], ...] = (review, show, export, regroup, change_model)
