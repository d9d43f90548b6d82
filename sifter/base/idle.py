"""The marker that an input gives in place of work when it has none ready."""

from enum import Enum, auto
from typing import Final


class Idle(Enum):
    """A stage that receives `IDLE` finishes the work that it has in flight, and then passes the marker on."""

    IDLE = auto()


IDLE: Final = Idle.IDLE
