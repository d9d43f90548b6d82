"""Look into a result folder from Python."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sifter.api.table import Table
from sifter.base.text import printable
from sifter.review.dossier import compile_dossier
from sifter.review.selection import select
from sifter.review.surroundings import load_surroundings
from sifter.sources.history import Seen
from sifter.store import results
from sifter.store.candidates import Stored, numbered
from sifter.store.database import Connection, connect
from sifter.store.labels import Label
from sifter.store.lookup import look_up
from sifter.store.nights import find_night, list_nights
from sifter.store.reports import SourceRow
from sifter.store.sources import Listed, current_grouping, snapshot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PathLike = str | os.PathLike[str]


class Detection(NamedTuple):
    """An independent detection of a source, as the fold that stands for it. Unknown values are None."""

    source_id: str
    id: str
    path: str
    night: str | None
    mjd: float | None
    beam: int | None
    period_s: float | None
    dm: float | None
    snr: float | None

    def __repr__(self) -> str:
        return f"<Detection of {self.source_id}: night {self.night}, beam {self.beam}, S/N {self.snr or 0:.1f}>"


def _to_detection(source_id: str, seen: Seen, fold: Stored) -> Detection:
    path = printable(fold.path)
    return Detection(source_id, fold.id, path, seen.night, seen.mjd, seen.beam, fold.period_s, fold.dm, fold.snr)


def open(folder: PathLike, *, night: str | None = None) -> "Folder":
    """Open a result folder, or one night of it. Raises `SifterError` if it is not one."""
    path = Path(folder).expanduser().absolute()
    with connect(path) as connection:
        return Folder(path, None if night is None else find_night(connection, str(night)).date)


class Folder:
    """A result folder. It holds no file open, and each table is read when it is asked for, even during a run."""

    def __init__(self, path: Path, night: str | None) -> None:
        self.path = path
        self.night = night

    def __repr__(self) -> str:
        night = f", night={self.night!r}" if self.night else ""
        return f"sifter.open({printable(self.path)!r}{night})"

    @property
    def sources(self) -> Table[SourceRow]:
        """The rows of `sources.csv`: the review queue."""
        with self._reading() as connection:
            return Table("sources", SourceRow, select(connection, self.path, self.night).source_rows(connection))

    @property
    def detections(self) -> Table[Detection]:
        """Each source's independent detections, in order of time. Folds of the same data count once."""
        with self._reading() as connection:
            sources = current_grouping(connection, self.path).sources
            seen = [(listed.id, one) for listed in sources for one in listed.source.history.detections]
            seen = [(name, one) for name, one in seen if self.night in (None, one.night)]
            folds = numbered(connection, (one.number for _, one in seen))
        return Table("detections", Detection, (_to_detection(name, one, folds[one.number]) for name, one in seen))

    @property
    def candidates(self) -> Table[results.Result]:
        """The rows of `verdicts.csv`, best first."""
        with self._reading() as connection:
            rows = select(connection, self.path, self.night).verdict_rows(connection)
            return Table("candidates", results.Result, rows)

    @property
    def labels(self) -> Table[Label]:
        """The labels that stand, oldest first."""
        with self._reading() as connection:
            return Table("labels", Label, select(connection, self.path, self.night).label_rows())

    @property
    def nights(self) -> list[str]:
        """The dates of all the folder's nights, earliest first."""
        with self._reading() as connection:
            return list_nights(connection)

    def plot(self, candidate: PathLike, *, as_filed: bool = False) -> "Figure":
        """The plot of `sifter show`, by a candidate's id or file, or a source's id."""
        from sifter.review.figure import draw_candidate

        with self._reading() as connection:
            pointings = load_surroundings(self.path).pointings
            return draw_candidate(compile_dossier(connection, *self._find(connection, candidate), pointings, as_filed))

    def _find(self, connection: Connection, name: PathLike) -> tuple[Stored, Listed | None]:
        grouping = current_grouping(connection, self.path)
        candidate = look_up(connection, self.path, grouping, os.fspath(name))
        listed, _ = grouping.by_member().get(candidate.number, (None, None))
        return candidate, listed

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        with connect(self.path) as connection, snapshot(connection):
            yield connection
