"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

Tell = Callable[[str, int, int], None]  # Takes the task, how much of it is done, and the total or 0 if unknown.


def ignore(task: str, done: int, total: int) -> None:
    """A `Tell` for those who do not want to know."""
