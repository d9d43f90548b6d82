"""The options that tell a result folder of known pulsars, interference and true positions."""

from pathlib import Path
from typing import Annotated

import typer

Catalogs = Annotated[
    list[Path] | None,
    typer.Option(
        "--catalog",
        metavar="FILE",
        help="Known pulsars: psrcat.db, psr_catalog.txt or a CSV of discoveries. Repeatable.  "
        "[default: an installed psrcat's or PRESTO's]",
    ),
]
Birdies = Annotated[
    list[Path] | None,
    typer.Option("--birdies", metavar="FILE", help="Interference to rank down: .birds or .zaplist. Repeatable."),
]
Pointings = Annotated[
    Path | None,
    typer.Option("--pointings", metavar="FILE", help="A CSV of observations' true positions: observation, ra, dec."),
]


def remember(
    out: Path, catalog: list[Path] | None, birdies: list[Path] | None, pointings: Path | None, for_run: bool = False
) -> None:
    """Call before a run starts, so that a bad file stops it at once."""
    from sifter.store import knowledge

    knowledge.remember(out, catalog or (), birdies or (), pointings, for_run=for_run)
