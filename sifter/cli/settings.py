"""The settings file and the environment, which give the options their defaults.

Each key stands for an option, and is checked as that option is.
"""

import math
import os
from collections.abc import Iterator
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import typer

from sifter.cli import options
from sifter.consumers.settings import ENVIRONMENT_PREFIX, GROUP_KEYS, SECURITY_KEYS, Kafka, read_toml
from sifter.errors import SifterError
from sifter.formats.names import beam_pattern
from sifter.monitoring.settings import LogFormat, LogLevel

FILE_VARIABLE = "SIFTER_CONFIG"


class Key(NamedTuple):
    parameter: str
    kind: type  # Path is text that is relative to the file's folder.
    option: object = None  # Of a number, for its limits.
    many: bool = False


KEYS = {
    "input.paths": Key("paths", Path, many=True),
    "input.beam_pattern": Key("beam_pattern", str),
    "input.workers": Key("workers", int, options.WorkerCount),
    "input.journal": Key("journal", Path),
    "watch.enabled": Key("watch", bool),
    "watch.idle_s": Key("idle", float, options.Idle),
    "watch.max_wait_s": Key("max_wait", float, options.MaxWait),
    "watch.patience_s": Key("patience", float, options.Patience),
    "model.bundle": Key("model", Path),
    "results.folder": Key("out", Path),
    "results.archive": Key("archive", Path),
    "results.catalogs": Key("catalog", Path, many=True),
    "results.birdies": Key("birdies", Path, many=True),
    "results.pointings": Key("pointings", Path),
    "kafka.servers": Key("kafka", str),
    "kafka.name": Key("name", str),
    "kafka.client_file": Key("kafka_config", Path),
    "kafka.wait_s": Key("wait", float, options.Wait),
    "kafka.partitions": Key("partitions", int, options.Partitions),
    "kafka.retention_hours": Key("retention", float, options.Retention),
    "team.ranks": Key("ranks", int, options.Ranks),
    "team.group_size": Key("group_size", int, options.GroupSize),
    "team.scorers": Key("scorers", int, options.Scorers),
    "metrics.enabled": Key("metrics", bool),
    "metrics.host": Key("metrics_host", str),
    "metrics.port": Key("metrics_port", int, options.MetricsPort),
    "metrics.stuck_after_s": Key("stuck_after", float, options.StuckAfter),
    "log.format": Key("log_format", LogFormat),
    "log.level": Key("log_level", LogLevel),
    "status.services": Key("service", str, many=True),
}
_VARIABLES = {f"SIFTER_{key.replace('.', '_').upper()}": key for key in KEYS}
_PREFIXES = tuple({f"SIFTER_{key.partition('.')[0].upper()}_" for key in KEYS})
_CLIENT_VARIABLES = [ENVIRONMENT_PREFIX + key.upper() for key in SECURITY_KEYS | GROUP_KEYS]
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}
_FOLDERS = {"archive": "archive", "status": "out"}  # What these commands' `folder` stands for.
_LIVE = ("out", "archive", "kafka", "name", "metrics_port")  # A replay must not pour itself into the live deployment.


def _apply(context: typer.Context, path: Path | None) -> Path | None:
    defaults = {}
    for place, key, value in [*(_from_file(path) if path else ()), *_from_environment()]:
        try:
            _check(KEYS[key], value)
        except SifterError as error:
            raise SifterError(f"{place}: {error}") from None
        defaults[KEYS[key].parameter] = value
    if (folder := _FOLDERS.get(context.command.name or "")) in defaults:
        defaults["folder"] = defaults[folder]
    withheld = _LIVE if context.command.name == "replay" else ()
    context.default_map = {name: value for name, value in defaults.items() if name not in withheld}
    return path


Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        envvar=FILE_VARIABLE,
        is_eager=True,
        callback=_apply,
        help="Settings in TOML. The environment overrides them, and options override both.",
    ),
]


def withhold_from_children() -> None:
    """They are told all that they need by their options, which have the last word already."""
    for variable in (FILE_VARIABLE, *_VARIABLES):
        os.environ.pop(variable, None)


def _from_file(path: Path) -> Iterator[tuple[str, str, object]]:
    def anchored(value: object) -> object:
        if isinstance(value, list):
            return list(map(anchored, value))
        if isinstance(value, str) and value:
            return os.path.join(os.path.abspath(path.parent), os.path.expanduser(value))
        return value

    for section, table in read_toml(path).items():
        if not isinstance(table, dict) or not (table or any(key.startswith(f"{section}.") for key in KEYS)):
            raise SifterError(f"{path}: {_unknown(section, list(KEYS))}")
        for name, value in table.items():
            if (key := f"{section}.{name}") not in KEYS:
                raise SifterError(f"{path}: {_unknown(key, list(KEYS))}")
            yield f"{path}: {key}", key, anchored(value) if KEYS[key].kind is Path else value


def _from_environment() -> Iterator[tuple[str, str, object]]:
    """An empty variable counts as unset."""
    for variable, text in sorted(os.environ.items()):
        if not text or not variable.startswith(_PREFIXES) or variable in _CLIENT_VARIABLES:
            continue
        if not (key := _VARIABLES.get(variable)):
            raise SifterError(f"in the environment: {_unknown(variable, [*_VARIABLES, *_CLIENT_VARIABLES])}")
        yield variable, key, _parse(KEYS[key], text)


def _parse(key: Key, text: str) -> object:
    """Text that is not of the key's kind stays text, to be refused by the check."""
    if key.many:
        return text.split(os.pathsep if key.kind is Path else ",")
    if key.kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    try:
        return key.kind(text) if key.kind in (int, float) else text
    except ValueError:
        return text


def _unknown(name: str, known: list[str]) -> str:
    close = [key for key in known if key.endswith(f".{name.rpartition('.')[2]}")] or get_close_matches(name, known, 1)
    return f"there is no setting {name}" + (f"; did you mean {close[0]}?" if close else "")


def _check(key: Key, value: Any) -> None:
    """Whether or not this command uses it, so that a bad file is found by the first service to read it."""
    parameter, kind, option, many = key
    if many and not isinstance(value, list):
        raise SifterError(f"it must be a list, such as [{value!r}]")
    types: dict[type, tuple[type, ...]] = {Path: (str,), float: (int, float)}
    for item in value if many else [value]:
        if issubclass(kind, StrEnum):
            if item not in list(kind):
                raise SifterError(f"it must be one of {', '.join(kind)}, not {item!r}")
        elif type(item) not in types.get(kind, (kind,)) or item == "" or (kind is float and math.isnan(item)):
            raise SifterError(f"it must be {_KINDS[kind]}, not {item!r}")
    if option:
        limits = get_args(option)[1]
        if value < limits.min:
            raise SifterError(f"it must be at least {limits.min}, not {value}")
        if limits.max is not None and value > limits.max:
            raise SifterError(f"it must be at most {limits.max}, not {value}")
    if parameter == "kafka":
        Kafka(value)
    elif parameter == "name":
        Kafka("localhost:9092", value)
    elif parameter == "beam_pattern":
        beam_pattern(value)
