"""Sift files and folders from Python."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from sifter.pipeline import embedded
from sifter.scoring.bundle import load_bundle
from sifter.scoring.verdicts import VERDICTS
from sifter.spec.run import Input, Results, RunSpec
from sifter.store import results
from sifter.store.database import connect
from sifter.store.results import Quarantined, Result

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Sifted:
    results: list[Result]  # Best first.
    quarantined: list[Quarantined]
    duplicates: int
    model: str
    passed_over: dict[str, int] = field(default_factory=dict)  # The folders' other files, by suffix.

    def __repr__(self) -> str:
        counts = Counter(result.verdict for result in self.results)
        verdicts = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS)
        return f"<Sifted: {verdicts}, {self.duplicates:,} duplicate, {len(self.quarantined):,} quarantined>"


def sift(
    paths: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    model: PathLike | None = None,
    workers: int | None = None,
    catalogs: Iterable[PathLike] = (),
    birdies: Iterable[PathLike] = (),
    pointings: PathLike | None = None,
    beam_width: str | None = None,
) -> Sifted:
    """Sift files and folders, as `sifter run` does.

    With `out` the results are kept there, and all that it holds is returned. Bad files are returned as quarantined;
    a missing path or a bad model raises `SifterError`.
    """
    named = tuple(os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths))
    bundle = load_bundle(None if model is None else Path(model))
    with TemporaryDirectory() if out is None else nullcontext(os.fspath(out)) as folder:
        destination = Results(
            Path(folder),
            catalogs=tuple(map(Path, catalogs)),
            birdies=tuple(map(Path, birdies)),
            pointings=Path(pointings) if pointings else None,
            beam_width=beam_width,
        )
        counts = embedded.sift(RunSpec(Input(named, workers=workers), results=destination), bundle)
        with connect(Path(folder)) as connection:
            return Sifted(
                list(results.ranked(connection)),
                list(results.quarantined(connection)),
                results.file_counts(connection).duplicates,
                bundle.identity,
                dict(counts.passed_over),
            )
