"""Which options each command takes, and the command line that gives a command a spec."""

import os
from datetime import datetime
from typing import NamedTuple

from sifter.spec.run import OPTIONS, RunSpec


class Command(NamedTuple):
    """The options are given by their keys."""

    options: tuple[str, ...]
    required: tuple[str, ...] = ()
    argument: str | None = None  # This one of the options is given without its flag.
    argument_name: str = "PATH..."
    argument_help: str | None = None
    ignored_settings: tuple[str, ...] = ()  # These are taken from the command line alone.

    def line(self, spec: RunSpec) -> list[str]:
        """The words that give this command its part of the spec."""
        words = []
        for key in self.options:
            option, value = OPTIONS[key], spec[key]
            if key == self.argument or value == option.default or (option.needs and not spec[option.needs]):
                continue
            if option.kind is bool:
                on, _, off = option.flag.partition("/")
                words.append(on if value else off)
            else:
                words += [f"{option.flag}={text}" for text in _as_texts(value)]
        return [*words, "--", *_as_texts(spec[self.argument])] if self.argument else words


def _as_texts(value: object) -> list[str]:
    if isinstance(value, tuple):
        return list(map(os.fspath, value))
    return [value.isoformat() if isinstance(value, datetime) else str(value)]


def _section(*names: str) -> tuple[str, ...]:
    return tuple(key for name in names for key in OPTIONS if key.startswith(f"{name}."))


_FILES = ("input.paths", "input.beam_pattern", "input.shadow_every", *_section("watch"))
_BROKER = tuple(key for key in _section("kafka") if key != "kafka.wait_s")
_WHOLE_RUN = (*_section("results", "model"), "input.workers", *_BROKER, *_section("team", "metrics", "log"))
_SERVICE = tuple(key for key in _section("kafka", "metrics", "log") if key != "kafka.producer_timeout_s")

COMMANDS = {
    "run": Command((*_FILES, *_WHOLE_RUN), ("input.paths", "results.folder"), "input.paths"),
    "replay": Command(
        ("replay.speed", "replay.start", "replay.end", *_WHOLE_RUN),
        ("results.folder",),
        # A replay that shares a settings file with the live deployment must not write into that deployment.
        ignored_settings=("results.folder", "results.archive", "kafka.servers", "kafka.name", "metrics.port"),
    ),
    "produce": Command(
        (*_FILES, "input.workers", "input.journal", *_section("replay", "model"), *_SERVICE),
        ("input.paths", "kafka.servers"),
        "input.paths",
    ),
    "score": Command(("model.bundle", *_SERVICE), ("kafka.servers",)),
    "cluster": Command(("model.bundle", "team.group_size", "kafka.producer_timeout_s", *_SERVICE), ("kafka.servers",)),
    "merge": Command((*_section("results", "model"), *_SERVICE), ("results.folder", "kafka.servers")),
    "archive": Command(
        ("results.archive", *_SERVICE), ("results.archive", "kafka.servers"), "results.archive", "ARCHIVE"
    ),
    "status": Command(("results.folder", "status.services"), (), "results.folder", "[DIR]", "A result folder."),
}
