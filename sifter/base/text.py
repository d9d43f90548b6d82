"""Make file names and other text of the user's safe to show."""

import os
import shlex


def printable(path: str | bytes | os.PathLike[str]) -> str:
    """A path as valid Unicode: bytes that are not UTF-8 become `\\xNN`."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def plain(text: str | os.PathLike[str]) -> str:
    """The text with nothing in it that a terminal would obey, or that hides other text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in printable(text))


def shell_name(name: str) -> str:
    """A file's name as one word of a command, which neither the shell nor the program takes for anything else."""
    return shlex.quote(plain(f"./{name}" if name.startswith("-") else name))
