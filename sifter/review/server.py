"""The review page's server."""

import errno
import socket
from collections.abc import Awaitable, Callable
from importlib import resources
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.review import payloads
from sifter.review.access import HEADERS, Access
from sifter.review.dossier import compile_dossier
from sifter.review.live import LiveSources
from sifter.review.space import sample_night
from sifter.store import candidates, labels, reviews
from sifter.store.candidates import Stored
from sifter.store.database import Connection, connect
from sifter.store.handover import count_earlier_verdicts

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_REGROUP_WAIT_S = 0.4  # The queue waits so long for a regrouping before it shows the last one.
_QUICK_CANDIDATES = 50_000  # A larger store takes longer than that to regroup, so it is not waited for.
_MOST_AUDITED = 5000
_PORTS_TRIED = 20


class _Reviewer(BaseModel):
    reviewer: str


class _NewLabel(_Reviewer):
    candidate: str
    label: str
    best: str | None = None  # The best member of its source, as the reviewer saw it.


def create_app(folder: Path, reviewer: str, access: Access) -> FastAPI:
    """`reviewer` is the name that a browser starts with."""
    live = LiveSources(folder)
    given: list[tuple[str, str]] = []
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    _add_guards(app, access)
    _add_page(app)

    def find(connection: Connection, identity: str) -> Stored:
        candidate = candidates.find(connection, identity)
        if not candidate:
            raise HTTPException(404, "This folder holds no such candidate.")
        return candidate

    def all_labels() -> dict[str, dict[str, str]]:
        with connect(folder) as connection:
            return labels.by_source(labels.standing_labels(connection, folder, live.view.grouping))

    @app.get("/api/queue")
    def queue() -> Response:
        is_behind = live.refresh(_REGROUP_WAIT_S if live.view.grouping.candidates < _QUICK_CANDIDATES else 0)
        grouping = live.view.grouping
        with connect(folder) as connection:
            earlier_verdicts = count_earlier_verdicts(connection)
        content = {
            "folder": plain(folder.resolve().name),
            "stamp": grouping.stamp,
            "behind": is_behind,
            "candidates": grouping.candidates,
            "earlier_verdicts": earlier_verdicts,
            "has_catalogue": bool(grouping.catalogues),
            "reviewer": reviewer,
            "classes": [label._asdict() for label in labels.CLASSES],
            "sources": [payloads.source_row(listed) for listed in grouping.sources],
            "labels": all_labels(),
        }
        return JSONResponse(content)

    @app.get("/api/state")
    def state() -> Response:
        return JSONResponse({"behind": live.refresh(), "stamp": live.view.grouping.stamp})

    @app.get("/api/candidates/{identity}")
    def candidate(identity: str, as_filed: bool = False) -> Response:
        view = live.view
        with connect(folder) as connection:
            found = find(connection, identity)
            listed, _ = view.members.get(found.number, (None, None))
            shown = compile_dossier(connection, found, listed, view.pointings, as_filed)
            return JSONResponse(payloads.dossier(connection, shown, view))

    @app.get("/api/audit")
    def audit(size: Annotated[int, Query(ge=1, le=_MOST_AUDITED)] = 100) -> Response:
        with connect(folder) as connection:
            sample = candidates.sample_rejects(connection, size)
        return JSONResponse([payloads.candidate_row(reject, live.view) for reject in sample])

    @app.get("/api/space")
    def space(around: str | None = None) -> Response:
        with connect(folder) as connection:
            if around:
                placed = candidates.place(connection, candidates.unit_of(connection, find(connection, around).number))
            else:
                placed = sample_night(connection, live.view.grouping)
        return JSONResponse(payloads.space(placed, live.view))

    @app.post("/api/labels")
    def add_label(new: _NewLabel) -> Response:
        with connect(folder) as connection:
            found = find(connection, new.candidate)
        given.append((found.id, labels.add_label(folder, new.reviewer, found.id, found.path, new.label, new.best)))
        return JSONResponse({"candidate": found.id})

    @app.post("/api/undo")
    def undo(request: _Reviewer) -> Response:
        identity, action = given.pop() if given else (None, "")
        reviews.undo(folder, request.reviewer, action)
        return JSONResponse({"candidate": identity, "labels": all_labels()})

    return app


def _add_guards(app: FastAPI, access: Access) -> None:
    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = access.intercept(request) or await answer(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(SifterError)
    def explain(_: Request, error: SifterError) -> Response:
        return JSONResponse({"detail": plain(str(error))}, 400)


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
