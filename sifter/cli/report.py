"""`sifter report`."""

from pathlib import Path
from typing import Annotated

import typer

from sifter.cli.options import Folder


def report(
    folder: Folder,
    night: Annotated[str, typer.Option(metavar="DATE", help="Its evening's date as YYYY-MM-DD, or last.")] = "last",
    out: Annotated[Path | None, typer.Option(metavar="HTML", help="[default: DIR/reports/DATE.html]")] = None,
    top: Annotated[
        int, typer.Option(min=0, metavar="N", help="Plot so many new sources, and so many confirmations.")
    ] = 10,
) -> None:
    """Write one self-contained page on a night, for the morning."""
    from sifter.base.text import plain
    from sifter.cli.progress import progress_of_tasks
    from sifter.review.report import write_report

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter("--out names an .html file")
    with progress_of_tasks() as on_progress:
        path, morning = write_report(folder, night, out, top, on_progress)
    print(
        f"The night of {morning.date}: {morning.verdicts.total():,} candidates. Sources: {len(morning.new):,} new, "
        f"{len(morning.confirmed):,} seen again, {len(morning.known):,} known."
    )
    print(f"Report: {plain(path)}")
