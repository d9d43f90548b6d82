"""What the services are told."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from sifter.addresses import is_address
from sifter.errors import SifterError

DEFAULT_NAME = "sifter"
ENVIRONMENT_PREFIX = "SIFTER_KAFKA_"

# kafka-python's own names.
SECURITY_KEYS: dict[str, type] = {
    "security_protocol": str,
    "ssl_check_hostname": bool,
    **{f"ssl_{name}": str for name in ("cafile", "certfile", "keyfile", "crlfile", "password")},
    **{f"sasl_{name}": str for name in ("mechanism", "plain_username", "plain_password")},
    **{f"sasl_kerberos_{name}": str for name in ("name", "service_name", "domain_name")},
}
GROUP_KEYS: dict[str, type] = {"session_timeout_ms": int, "heartbeat_interval_ms": int, "max_poll_interval_ms": int}
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


@dataclass(frozen=True)
class Kafka:
    """A deployment: the brokers, and the name that its topics and groups begin with."""

    servers: str  # HOST:PORT, or several with commas.
    name: str | None = DEFAULT_NAME  # None leaves it to the supervisor, which has one for each result folder.
    client_file: Path | None = None  # TOML, with the keys above.
    wait_s: float = 10.0  # For a broker at the start. One that goes down later is always waited for.
    # These apply to topics that do not exist yet.
    partitions: int = 8  # As many scorers can work at once.
    retention_hours: float = 72.0  # Of the candidates, which take 9 GB a million.

    def __post_init__(self) -> None:
        if not all(map(is_address, self.servers.split(","))):
            raise SifterError("--kafka takes HOST:PORT, such as 127.0.0.1:9092, or several with commas between")
        if self.name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", self.name):
            raise SifterError(f"the name {self.name!r} must be up to 100 letters, digits, '_', '.' and '-'")

    def client_settings(self) -> dict[str, object]:
        """The file's, overridden by the environment's. They hold secrets, so no error shows a value."""
        kinds = SECURITY_KEYS | GROUP_KEYS
        settings = read_toml(self.client_file) if self.client_file else {}
        for key, kind in kinds.items():
            if (text := os.environ.get(ENVIRONMENT_PREFIX + key.upper())) is not None:
                parsed = int(text) if text.isdecimal() else {"true": True, "false": False}.get(text.lower())
                settings[key] = text if kind is str else parsed
        for key, value in settings.items():
            if key not in kinds:
                raise SifterError(f"{self.client_file}: unknown setting {key!r}; the settings are {', '.join(kinds)}")
            if type(value) is not kinds[key]:
                raise SifterError(f"the Kafka setting {key} must be of type {kinds[key].__name__}")
            if key.endswith("file") and not os.access(str(value), os.R_OK):
                raise SifterError(f"the Kafka setting {key} names a file that cannot be read: {value}")
        if (protocol := settings.get("security_protocol", "PLAINTEXT")) not in _PROTOCOLS:
            raise SifterError(f"the Kafka setting security_protocol must be one of {', '.join(_PROTOCOLS)}")
        if str(protocol).startswith("SASL"):
            uses_password = str(settings.get("sasl_mechanism")).startswith(("PLAIN", "SCRAM"))
            for key in ("sasl_mechanism", *(("sasl_plain_username", "sasl_plain_password") if uses_password else ())):
                if key not in settings:
                    raise SifterError(f"the Kafka setting security_protocol = {protocol} needs {key}")
        return settings


@dataclass(frozen=True)
class Team:
    """The processes that `sifter run --kafka` starts."""

    ranks: int = 1  # With more than one, the first is the dispatcher alone.
    group_size: int = 2  # Ranks that share a window.
    scorers: int = 1
    readers: int | None = None  # The producer's workers; None leaves it to the producer.


def read_toml(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SifterError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        place = re.search(r"line \d+", str(error))
        raise SifterError(f"{path} is not TOML{f' at {place[0]}' if place else ''}") from None
