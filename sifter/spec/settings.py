"""Read the settings file and the environment, which give the options their defaults.

Loading pydantic takes as long as `sifter --help` does, so this module is imported only when there are settings.
"""

import importlib.util
import os
import re
import tomllib
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, create_model
from pydantic_settings import BaseSettings, NoDecode

from sifter.base.errors import SifterError
from sifter.spec.options import Option
from sifter.spec.run import OPTIONS
from sifter.spec.variables import CLIENT_PREFIX, VARIABLES, variables_in_use

_KEYS = {variable: key for key, variable in VARIABLES.items()}
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}

# These are passed to kafka-python, and have its names.
CLIENT_KINDS: dict[str, type] = {
    "security_protocol": str,
    "ssl_check_hostname": bool,
    **{f"ssl_{name}": str for name in ("cafile", "certfile", "keyfile", "crlfile", "password")},
    **{f"sasl_{name}": str for name in ("mechanism", "plain_username", "plain_password")},
    **{f"sasl_kerberos_{name}": str for name in ("name", "service_name", "domain_name")},
    **dict.fromkeys(("session_timeout_ms", "heartbeat_interval_ms", "max_poll_interval_ms"), int),
}
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI")


def read_settings(path: Path | None) -> dict[str, Any]:
    """The values by key, with the environment's over the file's.

    Every value is checked, even if this command has no use for it, so the first service to read a bad file says so.
    """
    known = [*_KEYS, *(CLIENT_PREFIX + name.upper() for name in CLIENT_KINDS)]
    for variable in variables_in_use():
        _check_name(variable, known, "in the environment")
    in_file = dict(_entries(path)) if path else {}
    file_kinds = {key: _kind(OPTIONS[key], splits_text=False) for key in VARIABLES}
    variable_kinds = {variable: _kind(OPTIONS[key], splits_text=True) for key, variable in VARIABLES.items()}

    def place_of(name: str) -> str:
        return name if name in _KEYS else f"{path}: {name}"

    try:
        given = _from_values(file_kinds, in_file) | _from_environment(variable_kinds)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        wanted = "a list" if fault["type"] == "list_type" else _describe(OPTIONS[_KEYS.get(name, name)])
        raise SifterError(f"{place_of(name)}: it must be {wanted}, not {fault['input']!r}") from None

    settings = {}
    for name, value in given.items():
        key = _KEYS.get(name, name)
        try:
            OPTIONS[key].validate(value, "it")
        except SifterError as error:
            raise SifterError(f"{place_of(name)}: {error}") from None
        settings[key] = _relative_to(path, value) if path and name in in_file and OPTIONS[key].is_path else value
    return settings


def read_client_settings(path: Path | None) -> dict[str, Any]:
    """kafka-python's settings, with the environment's over the file's. They hold secrets, so no error shows one."""
    in_file = _read_toml(path) if path else {}
    for name in in_file.keys() - CLIENT_KINDS.keys():
        raise SifterError(f"{path}: unknown setting {name!r}; the settings are {', '.join(CLIENT_KINDS)}")
    try:
        settings = _from_values(CLIENT_KINDS, in_file) | _from_environment(CLIENT_KINDS, CLIENT_PREFIX)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise SifterError(f"the Kafka setting {name} must be of type {CLIENT_KINDS[name].__name__}") from None

    for name, value in settings.items():
        if name.endswith("file") and not os.access(value, os.R_OK):
            raise SifterError(f"the Kafka setting {name} names a file that cannot be read: {value}")
    protocol = settings.get("security_protocol", "PLAINTEXT")
    if protocol not in _PROTOCOLS:
        raise SifterError(f"the Kafka setting security_protocol must be one of {', '.join(_PROTOCOLS)}")
    mechanism, needed = settings.get("sasl_mechanism"), ["sasl_mechanism"]
    if mechanism and mechanism not in _MECHANISMS:
        raise SifterError(f"the sasl_mechanism {mechanism:.20} is not supported: use one of {', '.join(_MECHANISMS)}")
    if mechanism == "GSSAPI" and not importlib.util.find_spec("gssapi"):
        raise SifterError("Kerberos needs the package gssapi: pip install '.[kerberos]' in pulsar-sifter's folder")
    if mechanism and mechanism != "GSSAPI":
        needed += ["sasl_plain_username", "sasl_plain_password"]
    for name in needed:
        if protocol.startswith("SASL") and name not in settings:
            raise SifterError(f"the Kafka setting security_protocol = {protocol} needs {name}")
    return settings


def _from_values(kinds: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """TOML has types of its own, so none is converted to another: `ranks = "3"` is a mistake."""
    return _model(BaseModel, kinds).model_validate(values, strict=True).model_dump(exclude_unset=True)


def _from_environment(kinds: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    return _model(BaseSettings, kinds)(_env_prefix=prefix, _env_ignore_empty=True).model_dump(exclude_unset=True)


def _model(base: type[BaseModel], kinds: dict[str, Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {name: (kind, Field(None, validate_default=False)) for name, kind in kinds.items()}
    return create_model("Settings", __base__=base, **fields)


def _kind(option: Option, splits_text: bool) -> Any:
    """The type that pydantic checks an option against. In a variable, a list is text with separators."""
    kind: Any = option.kind
    if issubclass(kind, StrEnum):
        kind = Literal[tuple(member.value for member in kind)]
    elif kind in (str, Path):
        kind = Annotated[str, Field(min_length=1)]
    if not option.is_list:
        return kind
    separator = os.pathsep if option.is_path else ","
    split = BeforeValidator(lambda text: text.split(separator))
    return Annotated[list[kind], NoDecode, split] if splits_text else list[kind]


def _describe(option: Option) -> str:
    if issubclass(option.kind, StrEnum):
        return f"one of {', '.join(option.kind)}"
    return "a path" if option.is_path else _KIND_NAMES[option.kind]


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SifterError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        place = re.search(r"line \d+", str(error))  # The rest of the message could quote a password.
        raise SifterError(f"{path} is not TOML{f' at {place[0]}' if place else ''}") from None


def _entries(path: Path) -> Iterator[tuple[str, Any]]:
    """The file's values, by keys such as `watch.idle_s`."""
    sections = {key.partition(".")[0] for key in VARIABLES}
    for section, table in _read_toml(path).items():
        if not isinstance(table, dict) or not (table or section in sections):
            _check_name(section, VARIABLES, path)
        for name, value in table.items():
            _check_name(f"{section}.{name}", VARIABLES, path)
            yield f"{section}.{name}", value


def _check_name(name: str, known: Collection[str], place: object) -> None:
    if name not in known:
        in_another_section = [key for key in known if key.endswith(f".{name.rpartition('.')[2]}")]
        close = in_another_section or get_close_matches(name, known, 1)
        raise SifterError(f"{place}: there is no setting {name}" + (f"; did you mean {close[0]}?" if close else ""))


def _relative_to(settings_file: Path, value: str | list[str]) -> Any:
    if isinstance(value, list):
        return [_relative_to(settings_file, path) for path in value]
    return os.path.join(os.path.abspath(settings_file.parent), os.path.expanduser(value))
