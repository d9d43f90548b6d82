"""Options and exit statuses that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

EXIT_QUARANTINED = 3

Out = Annotated[Path, typer.Option(metavar="DIR", help="The result folder. Made if need be; added to if it exists.")]
Model = Annotated[Path | None, typer.Option(metavar="DIR", help="A model bundle.  [default: the shipped one]")]
WorkerCount = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes.  [default: one for each core]")]
