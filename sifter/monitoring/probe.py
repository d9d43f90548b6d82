"""Ask a service how it is."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

from sifter.base.addresses import is_address
from sifter.base.errors import SifterError

_TIMEOUT_S = 5.0
_MOST_BYTES = 1 << 16


def probe(address: str) -> dict[str, Any]:
    """The service's health report. If it does not answer, a report of the same shape says that it is down."""
    if not is_address(address):
        raise SifterError(f"a service's address is HOST:PORT, such as 127.0.0.1:9641, not {address!r}")
    down: dict[str, Any] = {"address": address, "state": "down", "stages": {}}
    down |= dict.fromkeys(("service", "fault", "model", "version", "latency_s"))
    try:
        with closing(HTTPConnection(address, timeout=_TIMEOUT_S)) as connection:
            connection.request("GET", "/health")
            report = json.loads(connection.getresponse().read(_MOST_BYTES))
        return {key: address if key == "address" else report[key] for key in down}
    except OSError as error:
        return down | {"fault": error.strerror or str(error)}
    except (HTTPException, ValueError, LookupError, TypeError):
        return down | {"fault": "another program answers there"}
