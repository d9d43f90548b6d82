"""`sifter simulate`."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from sifter.cli.options import WorkerCount


class Format(StrEnum):
    PFD = auto()
    PSRFITS = auto()


def simulate(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder for the files and truth.csv.")
    ] = None,
    archive: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="In place of --out, a folder for an archive to replay: 9 kB a candidate."),
    ] = None,
    file_format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="The files of --out: PRESTO's, or PulsarX's.")
    ] = Format.PFD,
    count: Annotated[int, typer.Option("-n", "--count", min=1, max=10_000_000, help="Candidates.")] = 1000,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same night.")] = 0,
    pulsars: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="Pulsars, each folded 1 to 12 times.  [default: 1 in 10,000, and a few in a short night]",
        ),
    ] = None,
    parts: Annotated[int, typer.Option(min=4, max=256, help="Sub-integrations in a fold.")] = 16,
    bands: Annotated[int, typer.Option(min=4, max=256, help="Sub-bands in a fold.")] = 32,
    bins: Annotated[int, typer.Option(min=8, max=512, help="Phase bins in a fold.")] = 64,
    workers: WorkerCount = None,
) -> None:
    """Simulate a 19-beam drift-scan night as PRESTO or PSRFITS files, with the truth about each."""
    folder = out or archive
    if folder is None or (out and archive):
        raise typer.BadParameter("give either --out or --archive")
    if archive and file_format != Format.PFD:
        raise typer.BadParameter("--format is for the files of --out: --archive records a stream to replay")
    from sifter.cli.progress import progress_bar
    from sifter.producers.simulator.files import TRUTH_CSV, write_night
    from sifter.producers.simulator.night import plan_night
    from sifter.producers.simulator.setups import Shape

    night = plan_night(count, seed, pulsars, Shape(parts, bands, bins))
    with progress_bar("Simulating") as show:
        if archive:
            from sifter.producers.simulator.archives import archive_night

            truth = archive_night(night, folder, workers, lambda done: show(done, count))
        else:
            write_night(night, folder, workers, lambda done: show(done, count), file_format == Format.PSRFITS)
            truth = folder / TRUTH_CSV
    sources = {detection.source for detection in night.detections.values()}
    print(f"Simulated {count:,} candidates, {len(night.detections):,} of them from {len(sources):,} pulsars.")
    print(f"Truth: {truth}")
