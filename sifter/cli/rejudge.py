"""`sifter rejudge`."""

from pathlib import Path
from typing import Annotated

import typer

from sifter.cli.options import Folder, Model, WorkerCount
from sifter.cli.process import keep_freed_memory


def rejudge(
    folder: Folder,
    model: Model = None,
    workers: WorkerCount = None,
    archive: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="An archive that holds candidates, if the folder does not know of it."),
    ] = None,
) -> None:
    """Judge every candidate in DIR again, with the shipped model or --model, which then owns DIR. Labels stay.

    A candidate is read from its file, or else from an archive or the store. If it is cut short, run it again.
    """
    keep_freed_memory()
    from sifter.cli.display import print_summary
    from sifter.cli.progress import progress_bar
    from sifter.pipeline import rejudging
    from sifter.scoring.bundle import load_bundle

    bundle = load_bundle(model)
    with progress_bar("Judging again") as show:
        done = rejudging.rejudge(folder, bundle, workers, archive or (), show)
    print(
        f"Judged {done.judged:,} again with model {bundle.identity}: {done.from_files:,} from files, "
        f"{done.from_archives:,} from archives, {done.from_store:,} from the store. Verdicts changed: {done.changed:,}."
    )
    if done.unavailable:
        print(
            f"Left as they were: {done.unavailable:,}, whose files have moved or changed and whose planes were not "
            "kept. Put the files back, or give --archive, and run this again."
        )
    print_summary(folder)
