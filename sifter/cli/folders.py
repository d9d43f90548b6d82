"""`sifter backup`, `regroup` and `change-model`, which work on a result folder without reading candidates."""

from pathlib import Path
from typing import Annotated

import typer

from sifter.cli.options import BeamWidth, Birdies, Catalogs, Folder, Model, Pointings


def backup(
    folder: Folder, copy: Annotated[Path, typer.Argument(metavar="COPY", help="A new folder, outside DIR.")]
) -> None:
    """Copy DIR whole, in a state that holds together, even while a run and reviewers write to it.

    COPY is a result folder itself. To restore it, put it in DIR's place and start the same run again.
    """
    from sifter.base.text import plain
    from sifter.store.backup import back_up

    done = back_up(folder, copy)
    print(f"Backed up {done.verdicts:,} verdicts, and the labels and catalogues with them, to {plain(copy)}.")
    for archive in done.archives_left_out:
        print(f"The archive {plain(archive)} lies outside the folder. Its parts never change, so copy it with rsync.")


def regroup(
    folder: Folder,
    catalog: Catalogs = None,
    birdies: Birdies = None,
    pointings: Pointings = None,
    beam_width: BeamWidth = None,
) -> None:
    """Give DIR other catalogues, birdies, pointings or a beam width, and rewrite its tables.

    Each option replaces the files of its kind that DIR had. Verdicts and labels do not change.
    """
    from sifter.cli.display import print_summary
    from sifter.store.database import connect, sole_writer
    from sifter.store.knowledge import read_knowledge_files, save_knowledge
    from sifter.store.tables import refuse_missing_verdicts, write_tables

    with connect(folder) as connection:  # Opening it to write would make a store where there is none.
        refuse_missing_verdicts(connection, folder)
    knowledge = read_knowledge_files(folder, catalog or (), birdies or (), pointings, beam_width)
    with sole_writer(folder), connect(folder, write=True) as connection:
        save_knowledge(folder, knowledge)
        write_tables(connection, folder, afresh=True)
    print_summary(folder)


def change_model(folder: Folder, model: Model = None) -> None:
    """Hand DIR to another model, keeping its labels.

    The old verdicts move to DIR/earlier. Then run the candidates through it again.
    """
    from sifter.base.text import printable
    from sifter.scoring.bundle import load_bundle
    from sifter.store import models

    identity = load_bundle(model).identity
    aside = models.change_model(folder, identity)
    print(f"{printable(str(folder))} now belongs to model {identity}, and keeps its labels, catalogues and birdies.")
    print(f"The old results are in {printable(str(aside))}.")
    print(f"Next: sift the candidates into it again{', with the same --model' if model else ''}.")
