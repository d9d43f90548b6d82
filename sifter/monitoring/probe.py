"""Ask a service how it is."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from sifter.base.addresses import is_address
from sifter.base.errors import SifterError
from sifter.monitoring.heartbeat import report_from_afar
from sifter.monitoring.targets import TOKEN, announcements, target_file

_TIMEOUT_S = 5.0
_MOST_BYTES = 1 << 16


def probe_all(folder: Path | None, addresses: Iterable[str]) -> list[dict[str, Any]]:
    """The reports, each with a name, of the services that a result folder announces and of those at these addresses."""
    services = announcements(folder) if folder else {}
    known = {address for address, _ in services.values()}
    services |= {address: (address, "") for address in addresses if address not in known}

    def report_of(name: str) -> dict[str, Any]:
        address, token = services[name]
        left = report_from_afar(target_file(folder, name), token) if folder and token else None
        return {"name": name, "address": address} | (left or probe(address, token))

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(report_of, services))


def probe(address: str, token: str = "") -> dict[str, Any]:
    """The service's health report. If it does not answer, a report of the same shape says that it is down."""
    if not is_address(address):
        raise SifterError(f"a service's address is HOST:PORT, such as 127.0.0.1:9641, not {address!r}")
    down: dict[str, Any] = {"address": address, "state": "down", "stages": {}}
    down |= dict.fromkeys(("service", "fault", "model", "version", "latency_s"))
    try:
        with closing(HTTPConnection(address, timeout=_TIMEOUT_S)) as connection:
            connection.request("GET", f"/health?{urlencode({TOKEN: token})}" if token else "/health")
            report = json.loads(connection.getresponse().read(_MOST_BYTES))
        return {key: address if key == "address" else report[key] for key in down}
    except OSError as error:
        return down | {"fault": error.strerror or str(error)}
    except (HTTPException, ValueError, LookupError, TypeError):
        return down | {"fault": "another program answers there"}
