"""The log: one line for each event, as text or as JSON."""

import json
import logging
import re
import time
from enum import StrEnum

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def event(name: str, /, **fields: object) -> dict[str, object]:
    """A log call's `extra`: the event's name and its facts, for programs that read the log."""
    return {"fields": {"event": name, **fields}}


def start_log(service: str, form: LogFormat, level: LogLevel) -> None:
    """Only our own log is shown, since kafka-python's can hold a password."""
    handler, log = logging.StreamHandler(), logging.getLogger("sifter")
    handler.formatter = _Lines(service, form)
    log.handlers = [handler]
    log.setLevel(level.upper())


class _Lines(logging.Formatter):
    def __init__(self, service: str, form: LogFormat) -> None:
        super().__init__()
        self._service, self._form = service, form

    def format(self, record: logging.LogRecord) -> str:
        moment, message = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created)), record.getMessage()
        if self._form == LogFormat.TEXT:
            message = _CONTROL.sub(lambda match: repr(match[0])[1:-1], message)  # A file's name can hold anything.
            return f"{moment} {self._service}[{record.process}] {record.levelname} {message}"
        head = {"time": moment, "level": record.levelname.lower(), "service": self._service, "pid": record.process}
        return json.dumps(head | getattr(record, "fields", {"event": "message"}) | {"message": message}, default=str)
