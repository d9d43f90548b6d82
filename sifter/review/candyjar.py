"""Write a folder that CandyJar opens: `candidates.csv`, a plot of each candidate and a metafile for each pointing.

CandyJar splits lines at commas with no quoting, and one cell that it cannot parse stops the whole load. So every cell
is filled, an unknown number is `NaN`, and the users' text is cut down to harmless characters.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

import xxhash

from sifter.base.atomic import write_lines
from sifter.base.errors import SifterError
from sifter.base.progress import OnProgress
from sifter.base.workers import Workers
from sifter.formats import pulsarx
from sifter.formats.candyjar import CANDIDATES_CSV, NOT_JUDGED
from sifter.review.dossier import Dossier, compile_dossier, true_position
from sifter.review.leftovers import PLOTS, remove_leftovers
from sifter.review.selection import Selection
from sifter.review.spin import middle_spin, or_nan
from sifter.review.surroundings import load_surroundings
from sifter.scoring.verdicts import REJECT
from sifter.sources.pointings import PointingIndex
from sifter.sources.sky import format_position, to_galactic
from sifter.store import candidates
from sifter.store.candidates import Stored
from sifter.store.database import Connection
from sifter.store.searches import search_of

_LIGHT_M_S = 299_792_458.0
_MJD_ZERO, _LATEST_MJD = datetime(1858, 11, 17), 1e6
_BEAM_RADIUS_DEG = 0.01  # No header gives the beam's shape, and CandyJar needs one for its map.
_HEADER_WORDS = re.compile("(utc|pointing)_(?=start|id)")  # CandyJar takes a line that holds either for the header.
_LONGEST_TEXT = 200
_OUR_FILES = {PLOTS: r"[0-9a-f]{32}\.png", "metafiles": r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.meta"}


class _Place(NamedTuple):
    """A candidate's pointing and beam. CandyJar takes the candidates that start in one second for one pointing."""

    pointing: int
    start: datetime
    beam: str
    position: tuple[float, float] | None

    @property
    def metafile(self) -> str:
        return f"metafiles/{self.start:%Y-%m-%dT%H-%M-%S}.meta"

    @property
    def coordinates(self) -> list[str]:
        return format_position(*(self.position or (0.0, 0.0)), decimals=1).replace("+", "").split()


def write_candyjar(
    connection: Connection, selection: Selection, top: int | None, out: Path, on_progress: OnProgress
) -> Iterator[Path]:
    """The `top` candidates by score, or else all that were not rejected. Yields the table and any labels' file."""
    pointings, members = load_surroundings(selection.folder).pointings, selection.grouping.by_member()
    chosen = _choose(connection, selection, top)
    places = _place(chosen, pointings)
    sources = [members[candidate.number][0] if candidate.number in members else None for candidate in chosen]
    dossiers = (compile_dossier(connection, *pair, pointings) for pair in zip(chosen, sources, strict=True))
    with Workers(None, out) as pool:
        for done, _ in enumerate(pool.map(_draw, dossiers), 1):
            on_progress("Drawing", done, len(chosen))
    _write_metafiles(out, chosen, places)
    rows = [
        _row(candidate, place, search_of(connection, candidate), listed.id if listed else "none")
        for candidate, place, listed in zip(chosen, places, sources, strict=True)
    ]
    yield write_lines(out / CANDIDATES_CSV, _lines([_Row._fields, *rows]))
    remove_leftovers(out, _OUR_FILES, {path for row in rows for path in (row.png_path, row.metafile_path)})

    given = defaultdict(set)
    for label in selection.labels:
        given[label.id].add(label.label)
    agreed = {identity: labels.pop() for identity, labels in given.items() if len(labels) == 1}
    if any(row.sifter_id in agreed for row in rows):
        yield _write_labels(out, rows, agreed)


def _choose(connection: Connection, selection: Selection, top: int | None) -> list[Stored]:
    ranked = selection.verdict_rows(connection, -1 if top is None else min(top, 1 << 62))
    found = [candidates.find(connection, row.id) for row in ranked if top is not None or row.verdict != REJECT]
    chosen = [candidate for candidate in found if candidate]
    if any(candidate.period_s is None for candidate in chosen):
        raise SifterError("the rows of a feature table have no period and no plot, so CandyJar cannot show them")
    return chosen


def _place(chosen: list[Stored], pointings: PointingIndex) -> list[_Place]:
    """A beam keeps its name, unless it has none or another position of its pointing has taken that name."""
    starts = [_MJD_ZERO + timedelta(seconds=round(86400 * _known_mjd(candidate))) for candidate in chosen]
    numbers = {start: number for number, start in enumerate(sorted(set(starts)), 1)}
    wanted = [(_beam_name(candidate), true_position(candidate, pointings)) for candidate in chosen]
    taken: dict[datetime, set[str]] = defaultdict(set)
    names = {}
    for start, (name, position) in sorted(zip(starts, wanted, strict=True), key=lambda pair: not pair[1][0]):
        if (start, name, position) not in names:
            spare = (f"cfbf{number:05d}" for number in count(90_000))
            free = name if name and name not in taken[start] else next(n for n in spare if n not in taken[start])
            taken[start].add(free)
            names[start, name, position] = free
    return [
        _Place(numbers[start], start, names[start, name, position], position)
        for start, (name, position) in zip(starts, wanted, strict=True)
    ]


def _known_mjd(candidate: Stored) -> float:
    return candidate.mjd if candidate.mjd and 0 < candidate.mjd < _LATEST_MJD else 0.0


def _beam_name(candidate: Stored) -> str:
    name = pulsarx.parse_name(candidate.path)
    if name:
        return name.beam
    return f"cfbf{int(candidate.beam):05d}" if candidate.beam is not None and 0 <= candidate.beam < 1e5 else ""


def _draw(out: Path, dossier: Dossier) -> None:
    from sifter.review.figure import draw_candidate, save_png

    save_png(draw_candidate(dossier), out / _plot_path(dossier.candidate))


def _plot_path(candidate: Stored) -> str:
    """CandyJar matches labels to plots by substring, and no id is part of another."""
    return f"{PLOTS}/{candidate.id}.png"


class _Row(NamedTuple):
    """A line of `candidates.csv`. The first 33 columns are TRAPUM's, and CandyJar passes over those named `sifter`."""

    pointing_id: int
    beam_id: int
    beam_name: str
    source_name: str
    ra: str
    dec: str
    gl: float
    gb: float
    mjd_start: float
    utc_start: str
    f0_user: float
    f0_opt: float
    f0_opt_err: float
    f1_user: float
    f1_opt: float
    f1_opt_err: float
    acc_user: float
    acc_opt: float
    acc_opt_err: float
    dm_user: float
    dm_opt: float
    dm_opt_err: float
    sn_fft: float
    sn_fold: float
    pepoch: float
    maxdm_ymw16: float
    dist_ymw16: float
    pics_trapum_ter5: float  # CandyJar shows a score only under one of PICS's names, so both hold ours.
    pics_palfa: float
    png_path: str
    metafile_path: str
    filterbank_path: str
    candidate_tarball_path: str
    tobs: float
    sifter_verdict: str
    sifter_source_id: str
    sifter_id: str


def _row(candidate: Stored, place: _Place, search: pulsarx.Search | None, source_id: str) -> _Row:
    """The `_user` columns are the file's own values, and the `_opt` columns are the refined ones."""
    epoch_mjd, frequency_hz, derivative = middle_spin(candidate)
    period_s, acceleration_error = or_nan(candidate.period_s), or_nan(candidate.acceleration_error_m_s2)
    is_as_filed = candidate.file_period_s in (None, period_s)
    acceleration = 0.0 - _LIGHT_M_S * derivative / frequency_hz
    ra, dec = place.coordinates
    longitude_deg, latitude_deg = to_galactic(*place.position) if place.position else (math.nan, math.nan)
    return _Row(
        pointing_id=place.pointing,
        beam_id=int(place.beam[4:]),
        beam_name=place.beam,
        source_name=_harmless(candidate.observation),
        ra=ra,
        dec=dec,
        gl=longitude_deg,
        gb=latitude_deg,
        mjd_start=or_nan(candidate.mjd),
        utc_start=place.start.isoformat(),
        f0_user=frequency_hz * period_s / (candidate.file_period_s or period_s),
        f0_opt=frequency_hz,
        f0_opt_err=frequency_hz * or_nan(candidate.period_error_s) / period_s,
        f1_user=derivative if is_as_filed else math.nan,
        f1_opt=derivative,
        f1_opt_err=acceleration_error * frequency_hz / _LIGHT_M_S,
        acc_user=acceleration if is_as_filed else math.nan,
        acc_opt=acceleration,
        acc_opt_err=acceleration_error,
        dm_user=or_nan(candidate.file_dm),
        dm_opt=or_nan(candidate.dm),
        dm_opt_err=or_nan(candidate.dm_error),
        sn_fft=or_nan(search.search_snr if search else None),
        sn_fold=or_nan(candidate.snr),
        pepoch=epoch_mjd,
        maxdm_ymw16=or_nan(search.galaxy_dm if search else None),
        dist_ymw16=or_nan(search.distance_pc if search else None),
        pics_trapum_ter5=candidate.score,
        pics_palfa=candidate.score,
        png_path=_plot_path(candidate),
        metafile_path=place.metafile,
        filterbank_path=_harmless(search.raw_data if search else ""),
        candidate_tarball_path=_harmless(candidate.path),
        tobs=or_nan(candidate.duration_s),
        sifter_verdict=candidate.verdict,
        sifter_source_id=source_id,
        sifter_id=candidate.id,
    )


def _harmless(text: str) -> str:
    """Text that CandyJar reads as one cell, and that no spreadsheet takes for a formula."""
    text = _HEADER_WORDS.sub(r"\1-", re.sub(r"[^\w./+:-]|^[+-]", "_", text[-_LONGEST_TEXT:], flags=re.ASCII))
    return text if text.lower() not in ("", "unset") else "unknown"


def _lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    for row in rows:
        cells = ("NaN" if isinstance(cell, float) and not math.isfinite(cell) else str(cell) for cell in row)
        yield ",".join(cells) + "\n"


def _write_metafiles(out: Path, chosen: list[Stored], places: list[_Place]) -> None:
    """What is not known of a pointing is 0 or empty here, since JSON has no NaN."""
    pointings: dict[str, dict[str, tuple[Stored, _Place]]] = defaultdict(dict)
    for candidate, place in zip(chosen, places, strict=True):
        pointings[place.metafile].setdefault(place.beam, (candidate, place))
    for metafile, beams in pointings.items():
        targets = {
            name: ", ".join([_harmless(candidate.observation), "radec", *place.coordinates])
            for name, (candidate, place) in sorted(beams.items())
        }
        candidate, place = beams[min(beams)]
        content = {
            "bandwidth": 1e6 * (candidate.bandwidth_mhz or 0.0),
            "centre_frequency": 1e6 * (candidate.centre_mhz or 0.0),
            "coherent_tsamp": 0.0,
            "incoherent_tsamp": 0.0,
            "project_name": "pulsar-sifter",
            "sb_id": str(place.pointing),
            "output_dir": "",
            "utc_start": f"{place.start:%Y/%m/%d %H:%M:%S}",
            "boresight": targets[min(beams)],
            "beams": targets,
            "beamshape": json.dumps({"x": _BEAM_RADIUS_DEG, "y": _BEAM_RADIUS_DEG, "angle": 0.0}),  # It is a string.
        }
        write_lines(out / metafile, [json.dumps(content, indent=1), "\n"])


def _write_labels(out: Path, rows: list[_Row], labels: dict[str, str]) -> Path:
    """CandyJar can load this file, and save over it. So it is named by its content, and never written twice."""
    cells = ((row.beam_id, row.utc_start, row.png_path, labels.get(row.sifter_id, NOT_JUDGED)) for row in rows)
    lines = list(_lines([("beamid", "utc", "png", "classification"), *cells]))
    path = out / f"sifter_labels_{xxhash.xxh32_hexdigest(''.join(lines).encode())}.csv"
    return path if path.exists() else write_lines(path, lines)
