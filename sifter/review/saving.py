"""The requests by which the page saves what a reviewer says. Each may be sent again, and then changes nothing."""

from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, Field

from sifter.review.live import LiveSources
from sifter.review.reading import find, folder_id
from sifter.store import labels, notes, reviews, splits
from sifter.store.candidates import Stored
from sifter.store.database import connect
from sifter.store.labels import Seen

_REGROUP_WAIT_S = 1.0
_Action = Annotated[str, Field(pattern=r"^[0-9a-f]{8,64}$")]


class _Said(BaseModel):
    reviewer: str
    folder_id: str | None = None  # The folder that the page was showing.


class _OfCandidate(_Said):
    candidate: str
    action: _Action | None = None


class _Label(_OfCandidate):
    label: str
    best: str | None = None  # The best member of the candidate's source, as the reviewer saw it.
    also: list[str] = []  # The best members of other sources, from a contact sheet.


class _Split(_OfCandidate):
    apart: bool


class _Note(_OfCandidate):
    text: str


class _Undo(_Said):
    undoes: _Action


def add_saving(app: FastAPI, folder: Path, live: LiveSources) -> None:
    def check_folder(said: _Said) -> None:
        if said.folder_id not in (None, folder_id(folder)):
            raise HTTPException(503, "The server now shows another result folder. Start it again on this one.")

    def folds_of(said: _OfCandidate, *also: str) -> list[Stored]:
        check_folder(said)
        with connect(folder) as connection:
            return [find(connection, live.view, identity) for identity in (said.candidate, *also)]

    @app.post("/api/labels")
    def add_labels(said: _Label) -> None:
        view = live.view
        folds = [
            Seen.of(fold, view.source_of(fold))._replace(best=best)
            for fold, best in zip(folds_of(said, *said.also), (said.best or None, *said.also), strict=True)
        ]
        labels.add_labels(folder, said.reviewer, folds, said.label, said.action)

    @app.post("/api/splits")
    def split(said: _Split) -> None:
        (fold,) = folds_of(said)
        splits.set_apart(folder, said.reviewer, fold.id, said.apart, said.action)
        live.refresh(_REGROUP_WAIT_S, urgent=True)

    @app.post("/api/notes")
    def add_note(said: _Note) -> None:
        (fold,) = folds_of(said)
        notes.add_note(folder, said.reviewer, fold.id, said.text, said.action)

    @app.post("/api/undo")
    def undo(said: _Undo) -> None:
        check_folder(said)
        reviews.undo(folder, said.reviewer, said.undoes)
        live.refresh(urgent=True)
