"""`sifter run` and `sifter replay`."""

import threading
import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sifter.base.imports import do_without_pandas
from sifter.base.log import start_log
from sifter.cli.options import EXIT_QUARANTINED, takes_spec
from sifter.cli.process import exit_on_ctrl_c, keep_freed_memory, stop_on_signal
from sifter.spec.run import RunSpec

if TYPE_CHECKING:
    from sifter.producers.protocol import InputCounts


@takes_spec
def run(spec: RunSpec) -> None:
    """Sift candidates into a ranked list, DIR/verdicts.csv.

    Running again on the same DIR adds only what is new, and finishes a run that was stopped.
    """
    _sift(spec)


@takes_spec
def replay(
    spec: RunSpec, recorded: Annotated[Path, typer.Argument(metavar="ARCHIVE", help="A folder of Parquet parts.")]
) -> None:
    """Sift an archived stream again, with no need of its files.

    The same model gives the same verdicts as at the time, whatever the speed.
    """
    _sift(spec.changed({"replay.enabled": True, "input.paths": (str(recorded),)}))


def _sift(spec: RunSpec) -> None:
    started, uses_kafka = time.monotonic(), bool(spec.kafka.servers)
    if spec.is_plain:  # It has nothing to finish: wherever it is cut short, it resumes to the same verdicts.
        exit_on_ctrl_c()
    stop = threading.Event() if spec.is_plain else stop_on_signal()
    start_log("supervisor" if uses_kafka else "embedded", spec.log.format, spec.log.level)
    keep_freed_memory()
    do_without_pandas()

    from sifter.cli.display import print_summary
    from sifter.cli.progress import progress_bar
    from sifter.formats.names import describe_passed_over
    from sifter.scoring.bundle import load_bundle
    from sifter.store.books import count_lost
    from sifter.store.database import connect
    from sifter.store.problems import describe_losses

    if uses_kafka:
        from sifter.consumers.supervisor import sift
    else:
        from sifter.pipeline.embedded import sift  # type: ignore[assignment]

    bundle = load_bundle(spec.model.bundle)
    # A watch has no total to draw a bar against.
    with nullcontext(lambda *_: None) if spec.watch.enabled else progress_bar("Sifting") as show:

        def on_progress(counts: "InputCounts") -> None:
            show(counts.known + counts.read, counts.found)

        counts = sift(spec, bundle, stop=stop, on_progress=on_progress)
    known = f" ({counts.known:,} more were already there)" if counts.known else ""
    done = f"Stored {counts.read:,} verdicts" if uses_kafka else f"Read {counts.read:,} files"
    print(f"{done} in {time.monotonic() - started:.1f} s with model {bundle.identity}{known}.")
    if counts.passed_over:
        print(f"Passed over: {describe_passed_over(counts.passed_over)}")
    print_summary(spec.out)
    with connect(spec.out) as connection:
        lost = count_lost(connection)
    if lost:
        print(f"PROBLEM: {describe_losses(spec.out, lost)}")
    if counts.quarantined or lost:
        raise typer.Exit(EXIT_QUARANTINED)
