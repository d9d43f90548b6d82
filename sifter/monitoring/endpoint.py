"""Serve /metrics and /health with prometheus-client's server."""

import errno
import json
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app, start_http_server

from sifter.base.errors import SifterError
from sifter.monitoring.health import Health
from sifter.monitoring.targets import PORTS, TOKEN
from sifter.spec.run import Metrics


class _QuietHandler(WSGIRequestHandler):
    """A client that breaks off or falls silent must neither hold a thread nor put a traceback in the log."""

    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError, TimeoutError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""


@contextmanager
def serving(settings: Metrics, health: Health, registry: CollectorRegistry, token: str) -> Iterator[str]:
    """Gives the HOST:PORT at which the service can be reached."""
    metrics_app = make_wsgi_app(registry)

    def app(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if parse_qs(request["QUERY_STRING"]).get(TOKEN, [token]) != [token]:
            respond("410 Gone", [("Content-Type", "text/plain")])
            return [b"The service that had this port has ended.\n"]
        if request["PATH_INFO"] == "/metrics":
            return list(metrics_app(request, respond))
        if request["PATH_INFO"] != "/health":
            respond("404 Not Found", [("Content-Type", "text/plain")])
            return [b"There are /metrics and /health.\n"]
        report = health.report()
        respond("503 Service Unavailable" if report["fault"] else "200 OK", [("Content-Type", "application/json")])
        return [f"{json.dumps(report)}\n".encode()]

    with _listen(settings, PORTS[health.service] if settings.port is None else settings.port, registry) as server:
        server.set_app(app)
        server.RequestHandlerClass = _QuietHandler
        host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
        try:
            yield f"{f'[{host}]' if ':' in host else host}:{server.server_port}"
        finally:
            with suppress(OSError):  # This wakes the server, which otherwise looks up only twice a second.
                server.socket.shutdown(socket.SHUT_RDWR)
            server.shutdown()
            server.server_close()


def _listen(settings: Metrics, port: int, registry: CollectorRegistry) -> WSGIServer:
    """A port that the user did not choose gives way to any free one if it is taken."""
    try:
        return start_http_server(port, settings.host, registry)[0]
    except (OSError, UnicodeError) as error:
        if port and settings.port is None and getattr(error, "errno", None) == errno.EADDRINUSE:
            return _listen(settings, 0, registry)
        raise SifterError(
            f"cannot serve metrics on port {port} of {settings.host}: {getattr(error, 'strerror', error)}; "
            "change --metrics-host or --metrics-port, or give --no-metrics"
        ) from None
