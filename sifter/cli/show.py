"""`sifter show`."""

import os
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.cli.options import BeamWidth, Catalogs, Model

if TYPE_CHECKING:
    from sifter.review.discovery import Discovery
    from sifter.review.dossier import Dossier
    from sifter.store.sources import Listed


def show(
    what: Annotated[
        list[str],
        typer.Argument(
            metavar="[DIR] FILE|ID", help="A file, or a candidate's or source's id in the result folder DIR."
        ),
    ],
    out: Annotated[Path | None, typer.Option(metavar="PNG", help="[default: NAME.sifter.png, in this folder]")] = None,
    par: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the starting .par file too.")] = None,
    model: Model = None,
    catalog: Catalogs = None,
    beam_width: BeamWidth = None,
    as_filed: Annotated[
        bool, typer.Option("--as-filed", help="Show the file's own fold, neither cleaned nor refined.")
    ] = False,
) -> None:
    """Draw one candidate to a PNG file, say why it got its verdict, and give what following it up needs.

    With DIR it has the verdict and the source that it has there. A file alone is judged now, by itself.
    """
    from sifter.base.atomic import write_lines
    from sifter.review.discovery_facts import why_no_par
    from sifter.review.figure import draw_candidate, draw_periods, save_png

    *folders, target = sorted(what, key=lambda word: not os.path.isdir(word))
    if len(folders) > 1 or os.path.isdir(target):
        raise typer.BadParameter("give one file or id, and at most one result folder")
    if out and out.suffix.lower() != ".png":
        raise typer.BadParameter("--out names a .png file")
    if folders and (model or catalog or beam_width):
        raise typer.BadParameter("--model, --catalog and --beam-width are for a file alone: DIR has its own")
    dossier, found = (
        _look_up(Path(*folders), target, as_filed)
        if folders or not os.path.lexists(target)
        else _sift_alone(target, model, catalog, beam_width, as_filed)
    )
    name = "".join(c if c.isalnum() or c in "._+-" else "_" for c in dossier.name)[:60]
    out = out or Path(f"{name}{'.as-filed' * as_filed}.sifter.png")
    if par and not found.par:
        raise SifterError(f"cannot write {plain(par)}. {why_no_par(found)}")
    written = {"Plot": out}
    save_png(draw_candidate(dossier), out)
    if found.has_period_plot:
        written["Period against time"] = out.with_suffix(".periods.png")
        save_png(draw_periods(found.name, found.spins), written["Period against time"])
    if par and found.par:
        written["Timing model"] = write_lines(par, [found.par])
    _print(dossier)
    if not as_filed:  # What follows is all of the refined fold.
        _print_discovery(found)
    print("\n" + "\n".join(f"{what}: {plain(path)}" for what, path in written.items()))


def _sift_alone(
    path: str, model: Path | None, catalog: list[Path] | None, beam_width: str | None, as_filed: bool
) -> "tuple[Dossier, Discovery]":
    from tempfile import TemporaryDirectory

    from sifter import read_candidate, sift

    try:
        identity = read_candidate(path).id
    except SifterError as error:
        raise SifterError(f"{plain(path)}: {error}") from None
    with TemporaryDirectory() as folder:
        sift(path, folder, model=model, workers=1, catalogs=catalog or (), beam_width=beam_width)
        return _look_up(Path(folder), identity, as_filed)


def _look_up(folder: Path, target: str, as_filed: bool) -> "tuple[Dossier, Discovery]":
    from sifter.review.discovery import describe_discovery
    from sifter.review.dossier import compile_dossier
    from sifter.review.surroundings import load_surroundings
    from sifter.store.database import DATABASE, connect
    from sifter.store.lookup import look_up
    from sifter.store.sources import current_grouping

    if folder == Path() and not (folder / DATABASE).exists():
        raise SifterError(f"{plain(target)} is not a file. If it is an id, give its result folder: sifter show DIR ID")
    with connect(folder) as connection:
        grouping, surroundings = current_grouping(connection, folder), load_surroundings(folder)
        candidate = look_up(connection, folder, grouping, target)
        listed, _ = grouping.by_member().get(candidate.number, (None, None))
        dossier = compile_dossier(connection, candidate, listed, surroundings.pointings, as_filed)
        return dossier, describe_discovery(connection, surroundings, candidate, listed)


def _print(dossier: "Dossier") -> None:
    candidate = dossier.candidate
    print(
        f"{dossier.name}\n{candidate.verdict}, score {candidate.score:.3f} (id {candidate.id}, model {candidate.model})"
    )
    print(f"\n{dossier.why}")
    for name, text, in_favour in dossier.findings:
        print(f"  {' ' if in_favour is None else '+' if in_favour else '-'} {name}: {text}")
    print("\n" + "\n".join(f"{name:<14}{text}" for name, text in dossier.facts + dossier.refinement))
    if dossier.listed:
        _print_source(dossier.listed)
    if dossier.missing:
        print(f"\n{dossier.missing}")


def _print_source(listed: "Listed") -> None:
    from sifter.review.discovery_facts import history_facts
    from sifter.review.explanation import describe_match

    source = listed.source
    folds = f"{len(source.members):,} fold{'s' * (len(source.members) != 1)}"
    fundamental = f", likely period {source.fundamental_s * 1e3:.9g} ms" if source.fundamental_s else ""
    print(f"\nSource {listed.id}: {source.status}, {folds}{fundamental}")
    for match in source.matches:
        print(f"  {'' if match.firm else 'Possibly '}{plain(match.name)}: {describe_match(match)}")
    print("\n".join(f"  {name:<14}{text}" for name, text in history_facts(listed)))


def _print_discovery(found: "Discovery") -> None:
    from sifter.review.discovery_facts import describe_spin, discovery_facts, why_no_par

    print("\nTo follow it up")
    print("\n".join(f"  {name:<14}{text}" for name, text in discovery_facts(found)))
    if found.has_period_plot:
        print("\nPeriod against time")
        print("\n".join(f"  {describe_spin(spin)}" for spin in found.spins))
    command, note, _ = found.refold
    print(f"\nTo fold it again\n  {command}" if command else "\nNo prepfold command can be made.")
    if note:
        print(f"  {note}")
    print(f"\nStarting .par file\n{indent(found.par.rstrip(), '  ')}" if found.par else f"\n{why_no_par(found)}")
