"""Serve /metrics and /health."""

import errno
import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from sifter.errors import SifterError
from sifter.monitoring.settings import PORTS, Monitoring
from sifter.monitoring.vitals import Vitals


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, vitals: Vitals, registry: CollectorRegistry) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.vitals, self.registry = vitals, registry
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # The client has left.
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            encode, kind = choose_encoder("")
            self._answer(HTTPStatus.OK, kind, encode(self.server.registry))
        elif path == "/health":
            report = self.server.vitals.report()
            status = HTTPStatus.SERVICE_UNAVAILABLE if report["fault"] else HTTPStatus.OK
            self._answer(status, "application/json", f"{json.dumps(report)}\n".encode())
        else:
            self._answer(HTTPStatus.NOT_FOUND, "text/plain", b"There are /metrics and /health.\n")

    def _answer(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """A scrape is no event."""


@contextmanager
def serving(settings: Monitoring, vitals: Vitals, registry: CollectorRegistry) -> Iterator[str]:
    """Gives the HOST:PORT at which it can be reached."""
    with _listen(settings, vitals, registry) as server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
        try:
            yield f"{f'[{host}]' if ':' in host else host}:{server.server_address[1]}"
        finally:
            server.shutdown()


def _listen(settings: Monitoring, vitals: Vitals, registry: CollectorRegistry) -> _Server:
    port = PORTS[vitals.service] if settings.port is None else settings.port
    try:
        try:
            return _Server(settings.host, port, vitals, registry)
        except OSError as error:
            if settings.port is not None or error.errno != errno.EADDRINUSE:
                raise
            return _Server(settings.host, 0, vitals, registry)
    except (OSError, UnicodeError) as error:
        raise SifterError(
            f"cannot serve metrics on port {port} of {settings.host}: {getattr(error, 'strerror', error)}; "
            "change --metrics-host or --metrics-port, or give --no-metrics"
        ) from None
