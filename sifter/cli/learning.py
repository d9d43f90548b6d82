"""`sifter train` and `sifter evaluate`."""

import json
import logging
import os
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sifter.base.errors import SifterError
from sifter.base.folders import check_writable
from sifter.cli.options import EXIT_QUARANTINED, Model, WorkerCount

_SIMULATED_FROM_SCRATCH, _SIMULATED_IN_FINE_TUNING = 400_000, 30_000
_FAULTS_SHOWN = 5
_DATA_HELP = (
    "Class folders, `name 0|1` lists, CSV files with path and label, folders of arrays, reviewed result folders, "
    "exported labels.csv, CandyJar's saved labels, or feature tables."
)


class PresetName(StrEnum):
    default = "default"
    paper = "paper"


def _check_band(band: tuple[float, float] | None) -> tuple[float, float] | None:
    if band and not 0 < band[0] < band[1] < 1e6:
        raise typer.BadParameter("give the lowest frequency, then the highest, in MHz")
    return band


Band = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", callback=_check_band, help="The band of arrays, in MHz."),
]
Archives = Annotated[
    list[Path] | None,
    typer.Option(
        "--archives",
        metavar="FOLDER",
        help="The files that CandyJar's or exported labels are for. Repeatable.  [default: the labels' folder]",
    ),
]
Inject = Annotated[
    int, typer.Option(min=0, max=1000, metavar="N", help="Also inject N simulated pulsars into each non-pulsar.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]


def train(
    out: Annotated[Path, typer.Option(metavar="MODEL", help="A new or empty folder for the bundle.")],
    data: Annotated[list[Path] | None, typer.Argument(metavar="DATA...", help=_DATA_HELP)] = None,
    model: Model = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Do not start from --model.")] = False,
    simulated: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=5_000_000,
            metavar="N",
            help=f"Simulated folds to mix in, at 10 kB of memory each.  [default: {_SIMULATED_IN_FINE_TUNING:,}, "
            f"or {_SIMULATED_FROM_SCRATCH:,} from scratch]",
        ),
    ] = None,
    inject: Inject = 0,
    preset: Annotated[PresetName, typer.Option(help="Our settings, or the papers'.")] = PresetName.default,
    epochs: Annotated[int | None, typer.Option(min=1, help="Of the CNN.  [default: the preset's]")] = None,
    splits: Annotated[
        int, typer.Option(min=2, max=20, metavar="N", help="Parts of the cross-validation. Each costs one more fit.")
    ] = 5,
    review_budget: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=99_999,
            metavar="N",
            help="Set the thresholds so that N of 100,000 non-pulsars are accepted or sent to review.",
        ),
    ] = None,
    seed: Seed = 0,
    band: Band = None,
    archives: Archives = None,
    workers: WorkerCount = None,
) -> None:
    """Train a model bundle on all the labelled candidates, and say by cross-validation whether it beats --model.

    Folds fine-tune --model unless --from-scratch is given, and need TensorFlow. Feature tables need neither.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    logging.getLogger("tensorflow").setLevel(logging.ERROR)  # It takes the fit of each split for needless retracing.
    from sifter.cli.progress import progress_of_tasks
    from sifter.models.datasets import Injections, load_dataset
    from sifter.models.findings import describe
    from sifter.models.training import Recipe, fit
    from sifter.models.tuning import tune
    from sifter.scoring.bundle import load_bundle

    if not data and not from_scratch:
        raise typer.BadParameter("name labelled candidates, or train on the simulator alone with --from-scratch")
    if review_budget and not data:
        raise typer.BadParameter("--review-budget is measured on labelled non-pulsars: name some")
    old = load_bundle(model) if data else None
    check_writable(out, "a model", empty=True)
    with progress_of_tasks() as on_progress:
        dataset = load_dataset(data or [], band, Injections(inject, seed), workers, on_progress, archives or [])
        scratch = from_scratch or dataset.is_table or (preset != PresetName.default and not model)
        if simulated is None:
            simulated = (
                _SIMULATED_FROM_SCRATCH if scratch and preset == PresetName.default else _SIMULATED_IN_FINE_TUNING
            )
        recipe = Recipe(preset.value, seed, simulated, None if scratch else old, epochs)
        tuning = tune(dataset, recipe, old, splits, review_budget, workers, on_progress) if old else None
        bundle = tuning.bundle if tuning else fit(dataset, recipe, workers, on_progress)
    bundle.save(out)
    print(f"Model {bundle.identity} is in {out}.")
    if tuning:
        print("", "\n\n".join(describe(tuning)), sep="\n", flush=True)
    _exit_if_any(dataset.faults)


def evaluate(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help=_DATA_HELP)],
    model: Model = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of text.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with curves and the mistakes.")
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Candidates that can be reviewed.  [default: twice the pulsars]"),
    ] = None,
    inject: Inject = 0,
    seed: Seed = 0,
    band: Band = None,
    archives: Archives = None,
    workers: WorkerCount = None,
) -> None:
    """Measure a model on labelled candidates. Those that it was trained on are left out."""
    from sifter.cli.progress import progress_of_tasks
    from sifter.models import evaluation, summaries
    from sifter.models.datasets import Injections, load_dataset
    from sifter.scoring.bundle import load_bundle

    bundle = load_bundle(model)
    with progress_of_tasks() as on_progress:
        dataset = load_dataset(
            data,
            band,
            Injections(inject, seed, evaluation.draw_test_snr),
            workers,
            on_progress,
            archives or [],
        )
    result = evaluation.evaluate(bundle, dataset, budget)
    if as_json:
        print(json.dumps(result.as_json(), indent=2))
    else:
        print("\n".join(summaries.remarks(result)), *summaries.tables(result), sep="\n\n")
    if report:
        from sifter.models.report import render_report

        try:
            report.write_text(render_report(result), "utf-8")
        except OSError as error:
            raise SifterError(f"cannot write {report}: {error.strerror}") from None
    _exit_if_any(dataset.faults)


def _exit_if_any(faults: Sequence[tuple[str, str]]) -> None:
    if faults:
        from sifter.base.text import plain

        typer.echo(f"\n{len(faults):,} labelled candidates could not be used:", err=True)
        for name, reason in faults[:_FAULTS_SHOWN]:
            typer.echo(plain(f"  {name}: {reason}"), err=True)
        raise typer.Exit(EXIT_QUARANTINED)
