"""How a command is monitored."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

TARGETS = "targets"  # In a result folder: a file for each live service, with its address.
PORTS = {"embedded": 9640, "producer": 9641, "scorer": 9642, "clusterer": 9643, "merger": 9644, "archiver": 9645}


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Monitoring:
    metrics: bool | None = None  # None leaves it to the command.
    host: str = "127.0.0.1"
    port: int | None = None  # None is the service's own if that is free, and otherwise any, as 0 is.
    target_file: Path | None = None
    stuck_s: float = 120.0
    log_format: LogFormat = LogFormat.TEXT
    log_level: LogLevel = LogLevel.INFO
