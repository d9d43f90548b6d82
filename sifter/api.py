"""The Python interface."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sifter import embedded
from sifter.arrays import Bytes, Floats
from sifter.bundle import load_bundle
from sifter.formats.files import Reader
from sifter.formats.fold import Header
from sifter.producers.reading import reduce_file
from sifter.reduction.record import EVIDENCE, LYON_FEATURES
from sifter.store import results
from sifter.store.database import connect
from sifter.store.knowledge import remember
from sifter.store.results import Quarantined, Result

__all__ = ["Candidate", "Result", "Sifted", "read_candidate", "sift"]

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Candidate:
    """One file, aligned at its best period and DM, and reduced."""

    id: str
    path: str
    telescope: str
    header: Header  # Period, DM, position and so on; NaN where the file does not say.
    snr: float
    reduced_chi2: float
    duty_cycle: float
    profile: Floats  # (bins,) as in prepfold's .bestprof.
    time_phase: Floats  # (sub-integrations, bins)
    freq_phase: Floats  # (sub-bands, bins), lowest frequency first.
    planes: Bytes  # (2, 64, 64) those two as the networks see them.
    dm_curve: Floats | None  # (33,) S/N from DM 0 to twice the best DM; None with one sub-band.
    features: dict[str, float]  # Lyon's eight.
    evidence: dict[str, float]


@dataclass(frozen=True)
class Sifted:
    results: list[Result]  # Best first.
    quarantined: list[Quarantined]
    duplicates: int
    model: str


def read_candidate(path: PathLike) -> Candidate:
    """Read a `.pfd`, `.phcx` or `.phcx.gz` file. Raises `BadCandidate`, naming the cause, if it cannot be used."""
    path = os.path.abspath(path)
    identity, fold, (record,) = reduce_file(Reader(), path)
    return Candidate(
        id=identity,
        path=path,
        telescope=fold.telescope,
        header=Header(*(float(record[name]) for name in Header._fields)),
        snr=float(record["snr"]),
        reduced_chi2=float(record["reduced_chi2"]),
        duty_cycle=float(record["duty_cycle"]),
        profile=fold.profile,
        time_phase=fold.time_phase,
        freq_phase=fold.freq_phase,
        planes=record["planes"],
        dm_curve=record["dm_curve"] if record["dm_curve"].any() else None,
        features=dict(zip(LYON_FEATURES, record["features"].tolist(), strict=True)),
        evidence=dict(zip(EVIDENCE, record["evidence"].tolist(), strict=True)),
    )


def sift(
    paths: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    model: PathLike | None = None,
    workers: int | None = None,
    catalogs: Iterable[PathLike] = (),
    birdies: Iterable[PathLike] = (),
    pointings: PathLike | None = None,
) -> Sifted:
    """Sift files and folders, as `sifter run` does.

    With `out` the results are kept there, and all that it holds is returned. Bad files are returned as quarantined;
    a missing path or a bad model raises `SifterError`.
    """
    named = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    bundle = load_bundle(None if model is None else Path(model))
    with TemporaryDirectory() if out is None else nullcontext(os.fspath(out)) as folder:
        known = [*map(Path, catalogs)], [*map(Path, birdies)], Path(pointings) if pointings else None
        remember(Path(folder), *known, for_run=True)
        embedded.run(named, Path(folder), bundle, workers)
        with connect(Path(folder)) as connection:
            return Sifted(
                list(results.ranked(connection)),
                list(results.quarantined(connection)),
                results.books(connection).duplicates,
                bundle.identity,
            )
