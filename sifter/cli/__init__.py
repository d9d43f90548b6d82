"""The `sifter` command. Each command imports its work when it runs, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from sifter import __version__
from sifter.base.errors import Restart, SifterError, UsageError
from sifter.cli import (
    export,
    folders,
    label,
    learning,
    queries,
    rejudge,
    report,
    review,
    run,
    services,
    show,
    simulate,
    status,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS: list[Callable[..., None]] = [
    *(run.run, review.review, show.show, export.export, report.report, label.label, status.status),
    *(folders.backup, folders.regroup, rejudge.rejudge, folders.change_model),
    *(simulate.simulate, learning.train, learning.evaluate),
    *(run.replay, queries.diff, queries.provisional),
    *(services.produce, services.score, services.cluster, services.merge, services.archive),
]
for command in _COMMANDS:
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pulsar-sifter {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Find the pulsars among a radio survey's folded candidates.

    Exit status: 0 all done, 1 failed, 2 wrong usage, 3 finished with some files quarantined or lost.
    """


def main() -> None:
    # Each process uses one thread. This must be set before the libraries load, or their idle threads spin.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    # Loading numba makes many objects and little garbage: looking for it, then and at exit, is a fifth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="sifter")
    except SifterError as error:
        print(f"sifter: error: {error}", file=sys.stderr)
        sys.exit(os.EX_TEMPFAIL if isinstance(error, Restart) else 2 if isinstance(error, UsageError) else 1)
