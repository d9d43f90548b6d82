"""`sifter regroup` and `sifter change-model`, which change a result folder without reading candidates."""

from sifter.cli.options import Birdies, Catalogs, Folder, Model, Pointings


def regroup(folder: Folder, catalog: Catalogs = None, birdies: Birdies = None, pointings: Pointings = None) -> None:
    """Give DIR other catalogues, birdies or pointings, and rewrite its tables.

    Each option replaces the files of its kind that DIR had. Verdicts and labels do not change.
    """
    from sifter.cli.display import print_summary
    from sifter.store.database import connect, sole_writer
    from sifter.store.knowledge import read_knowledge_files, save_knowledge
    from sifter.store.reports import write_reports

    with connect(folder) as connection, sole_writer(folder):
        save_knowledge(folder, read_knowledge_files(folder, catalog or (), birdies or (), pointings))
        write_reports(connection, folder)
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
