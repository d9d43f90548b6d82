"""The requests by which the page reads a result folder."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import xxhash
from fastapi import FastAPI, HTTPException, Query, Response
from fastapi.responses import JSONResponse

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.review import payloads
from sifter.review.dossier import compile_dossier
from sifter.review.live import LiveSources, View
from sifter.review.search import search
from sifter.review.space import sample_night
from sifter.scoring.verdicts import REJECT
from sifter.sources import likeness
from sifter.store import candidates, labels, reviews
from sifter.store.candidates import Stored
from sifter.store.database import Connection, connect
from sifter.store.handover import count_earlier_verdicts
from sifter.store.lookup import find_by_id
from sifter.store.nights import find_night
from sifter.store.paths import PathIndex
from sifter.store.review_order import read_looks

_REGROUP_WAIT_S = 0.4  # The queue waits so long for a regrouping before it shows the last one.
_QUICK_CANDIDATES = 50_000  # A larger store takes longer than that to regroup, so it is not waited for.
_MOST_AUDITED_AT_ONCE = 5000
_MOST_ALIKE = 23  # With the one that they are like, they fill a contact sheet.
_LONGEST_SEARCH = 4096


def folder_id(folder: Path) -> str:
    """By this a browser keeps apart the unsaved labels of folders that were served at one address."""
    return xxhash.xxh3_64_hexdigest(os.fsencode(folder.resolve()))


def find(connection: Connection, view: View, identity: str) -> Stored:
    """A source's id stands for its best member."""
    candidate = find_by_id(connection, view.grouping, identity)
    if not candidate:
        raise HTTPException(404, f"This folder holds no candidate or source {plain(identity[:64])}.")
    return candidate


def add_reading(app: FastAPI, folder: Path, live: LiveSources, reviewer: str, night: str | None) -> None:
    _add_queue(app, folder, live, reviewer, night)
    _add_candidates(app, folder, live)
    _add_search(app, folder, live)


def _add_queue(app: FastAPI, folder: Path, live: LiveSources, reviewer: str, night: str | None) -> None:
    def state_of(connection: Connection, view: View, is_behind: bool) -> payloads.Json:
        return {
            "folder_id": folder_id(folder),
            "stamp": view.grouping.stamp,
            "behind": is_behind,
            "quarantined": candidates.count_quarantined(connection),
            "writable": reviews.is_writable(folder),
        }

    @app.get("/api/state")
    def state() -> Response:
        is_behind = live.refresh()
        with connect(folder) as connection:
            return JSONResponse(state_of(connection, live.view, is_behind) | {"revision": reviews.revision(folder)})

    @app.get("/api/queue")
    def queue() -> Response:
        is_behind = live.refresh(_REGROUP_WAIT_S if live.view.grouping.candidates < _QUICK_CANDIDATES else 0)
        view = live.view
        with connect(folder) as connection:
            content = state_of(connection, view, is_behind) | {
                "folder": plain(folder.resolve().name),
                "candidates": view.grouping.candidates,
                "earlier_verdicts": count_earlier_verdicts(connection),
                "has_catalogue": bool(view.grouping.catalogues),
                "reviewer": reviewer,
                "night": night,
                "classes": [label._asdict() for label in labels.CLASSES],
                "tiers": labels.TIERS,
                "by_promise": labels.BY_PROMISE,
                "sources": [payloads.source_row(listed, view) for listed in view.grouping.sources],
                "reviews": payloads.reviews(connection, folder, view),
            }
        return JSONResponse(content)

    @app.get("/api/reviews")
    def all_reviews() -> Response:
        with connect(folder) as connection:
            return JSONResponse(payloads.reviews(connection, folder, live.view))


def _add_candidates(app: FastAPI, folder: Path, live: LiveSources) -> None:
    @app.get("/api/candidates/{identity}")
    def candidate(identity: str, as_filed: bool = False) -> Response:
        view = live.view
        with connect(folder) as connection:
            found = find(connection, view, identity)
            shown = compile_dossier(connection, found, view.source_of(found), view.pointings, as_filed)
            return JSONResponse(payloads.dossier(connection, shown, view))

    @app.get("/api/candidates/{identity}/discovery")
    def discovery(identity: str) -> Response:
        from sifter.review.discovery_facts import discovery_payload

        view = live.view
        with connect(folder) as connection:
            found = find(connection, view, identity)
            return JSONResponse(discovery_payload(connection, folder, found, view.source_of(found)))

    @app.get("/api/candidates/{identity}/alike")
    def alike(identity: str) -> Response:
        """The best members of the sources that are most like this fold."""
        view = live.view
        with connect(folder) as connection:
            found = find(connection, view, identity)
            comparables = read_looks(connection, view.grouping, [found.number])
        own = view.source_of(found)
        return JSONResponse(
            [
                payloads.candidate_row(folds[row], view) | {"alike": is_alike}
                for folds, rows, looks in comparables
                if found.id in rows
                for row, is_alike in likeness.most_like(looks, rows[found.id], _MOST_ALIKE)
                if not own or folds[row].id != own.best.id
            ]
        )

    @app.get("/api/audit")
    def audit(
        size: Annotated[int, Query(ge=1, le=_MOST_AUDITED_AT_ONCE)] = 100, after: str = "", night: str | None = None
    ) -> Response:
        with connect(folder) as connection:
            sample = candidates.audit_rejects(connection, size, after, find_night(connection, night) if night else None)
        return JSONResponse([payloads.candidate_row(reject, live.view) for reject in sample])

    @app.get("/api/audited")
    def audited() -> Response:
        """The rejects that anyone has labelled. As a store grows, the sample begins with others."""
        view = live.view
        with connect(folder) as connection:
            ids = {label.id for label in labels.standing_labels(connection, folder, view.grouping)}
            rejects = (it for it in candidates.with_ids(connection, ids) if it.verdict == REJECT)
        return JSONResponse([payloads.candidate_row(reject, view) for reject in rejects])

    @app.get("/api/space")
    def space(around: str | None = None) -> Response:
        view = live.view
        with connect(folder) as connection:
            if around:
                unit = candidates.unit_of(connection, find(connection, view, around).number)
                placed = candidates.place(connection, unit)
            else:
                placed = sample_night(connection, view.grouping)
        return JSONResponse(payloads.space(placed, view))


def _add_search(app: FastAPI, folder: Path, live: LiveSources) -> None:
    paths, renewing = PathIndex(), threading.Lock()

    def make_index(index: PathIndex) -> None:
        nonlocal paths
        with suppress(SifterError), connect(folder) as connection:  # A search meets the same fault, and reports it.
            index.update(connection)
            paths = index
        renewing.release()

    def start_index(index: PathIndex) -> None:
        if renewing.acquire(blocking=False):
            threading.Thread(target=make_index, args=(index,), daemon=True).start()

    start_index(paths)

    @app.get("/api/search")
    def search_store(text: Annotated[str, Query(max_length=_LONGEST_SEARCH)]) -> Response:
        view = live.view
        with connect(folder) as connection:
            results = search(connection, view, paths, text)
        if paths.is_old:
            start_index(PathIndex())
        return JSONResponse(payloads.found(results, view))
