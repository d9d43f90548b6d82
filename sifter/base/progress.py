"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

# It is called with the task's name, how much of the task is done, and the total, which is 0 if that is not known.
OnProgress = Callable[[str, int, int], None]


def ignore(task: str, done: int, total: int) -> None:
    """The `OnProgress` of a caller that shows no progress."""
