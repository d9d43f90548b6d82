"""`sifter run`."""

import time
from typing import Annotated

import typer

from sifter.cli.options import EXIT_QUARANTINED, Model, Out, WorkerCount


def run(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help=".pfd, .phcx or .phcx.gz files, or folders to search."),
    ],
    out: Out,
    model: Model = None,
    workers: WorkerCount = None,
) -> None:
    """Sift candidates into a ranked list, DIR/verdicts.csv.

    Running again on the same DIR adds only what is new, and finishes a run that was stopped.
    """
    from sifter import embedded
    from sifter.bundle import load_bundle
    from sifter.cli.display import print_summary, progress_bar

    started = time.monotonic()
    bundle = load_bundle(model)
    with progress_bar("Sifting") as show:
        tally = embedded.run(paths, out, bundle, workers, lambda tally: show(tally.known + tally.read, tally.found))
    known = f" ({tally.known:,} more were already there)" if tally.known else ""
    print(f"Read {tally.read:,} files in {time.monotonic() - started:.1f} s with model {bundle.identity}{known}.")
    print_summary(out)
    if tally.quarantined:
        raise typer.Exit(EXIT_QUARANTINED)
