"""Keep out of a command a library that it has no use for."""

import sys
from importlib.abc import MetaPathFinder


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this command does without pandas", name=name)


def do_without_pandas() -> None:
    """If pandas is installed, pyarrow imports it just to ask whether a list is a Series, which takes 0.4 s."""
    sys.meta_path.insert(0, _NoPandas())
