"""The review page's server."""

import errno
import socket
from collections.abc import Awaitable, Callable
from importlib import resources
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.review.access import HEADERS, Access
from sifter.review.live import LiveSources
from sifter.review.reading import add_reading
from sifter.review.saving import add_saving
from sifter.store.reviews import NotSaved

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_ICON = "/static/icon.svg"
_PORTS_TRIED = 20
_LEAST_COMPRESSED_BYTES = 50_000  # Lists shrink to a fifth. A plot is smaller than this, and would hardly shrink.


def create_app(folder: Path, reviewer: str, access: Access, night: str | None = None) -> FastAPI:
    """`reviewer` is the name that a browser starts with, and `night` the night."""
    live = LiveSources(folder)
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    app.add_middleware(GZipMiddleware, minimum_size=_LEAST_COMPRESSED_BYTES, compresslevel=1)
    _add_guards(app, access)
    _add_page(app)
    add_reading(app, folder, live, reviewer, night)
    add_saving(app, folder, live)
    return app


def _add_guards(app: FastAPI, access: Access) -> None:
    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = access.intercept(request) or await answer(request)
        response.headers.update(HEADERS)
        if request.scope["path"] == _ICON:  # A browser asks for it again whenever the address changes.
            response.headers["Cache-Control"] = "private, max-age=3600"
        return response

    @app.exception_handler(SifterError)
    def explain(_: Request, error: SifterError) -> Response:
        return JSONResponse({"detail": plain(str(error))}, 503 if isinstance(error, NotSaved) else 400)


def _add_page(app: FastAPI) -> None:
    """The page's files are read now, so that no request ever names a path."""
    files = {
        file.name: (file.read_bytes(), _MEDIA_TYPES[Path(file.name).suffix])
        for file in (resources.files("sifter.review") / "static").iterdir()
        if Path(file.name).suffix in _MEDIA_TYPES
    }

    @app.get("/static/{name}")
    async def static(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name][0], media_type=files[name][1])

    @app.get("/")
    async def page() -> Response:
        return await static("index.html")


def listen(host: str, port: int, or_next: bool) -> socket.socket:
    """Open the listening socket. With `or_next`, the first free port from this one up is taken."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    last = port + (_PORTS_TRIED if or_next else 0)
    while True:
        try:
            listener = socket.create_server((host, port), family=family)
        except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded.
            if getattr(error, "errno", None) != errno.EADDRINUSE or port == last:
                reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
                raise SifterError(f"cannot listen on {plain(host)}, port {port}: {reason}") from None
            port += 1
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # This saves each answer a 40 ms wait.
            return listener


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Serve the page until the process is interrupted."""
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, proxy_headers=False, timeout_graceful_shutdown=2
    )
    uvicorn.Server(config).run([listener])
