"""Find and read a catalogue of known pulsars, in whichever form it is."""

import os
import shutil
import sys
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.formats.delimited import parse_table, read_text
from sifter.sources import atnf
from sifter.sources.pulsar import Catalogue, Pulsar
from sifter.sources.pulsar_tables import read_pulsar_table

__all__ = ["Catalogue", "Pulsar", "find_installed", "read_catalogue"]

MAX_PULSARS = 50_000


def read_catalogue(path: Path) -> Catalogue:
    """The format is told from the content. Pulsars of the ATNF catalogue that have no period are left out."""
    text = read_text(path)
    if atnf.is_database(text):
        _check_size(path, text.count("\nPSRJ"))
        return atnf.read_database(path, text)
    _check_size(path, text.count("\n"))
    return atnf.read_listing(path, text) if atnf.is_listing(text) else read_pulsar_table(parse_table(path, text))


def _check_size(path: Path, entries: int) -> None:
    if entries > MAX_PULSARS:
        raise SifterError(f"{path}: {entries:,} entries is over the limit of {MAX_PULSARS:,} pulsars")


def find_installed() -> Path | None:
    """The catalogue of an installed psrcat or PRESTO."""
    named, psrcat, prepfold = os.environ.get("PSRCAT_FILE"), shutil.which("psrcat"), shutil.which("prepfold")
    places = [Path(named)] if named else []
    if psrcat:
        places.append(Path(psrcat).resolve().with_name("psrcat.db"))
    prefixes = [Path(prefix) for prefix in (os.environ.get("PRESTO"), os.environ.get("CONDA_PREFIX")) if prefix]
    if prepfold:
        prefixes.append(Path(prepfold).resolve().parent.parent)
    for prefix in (*prefixes, Path(sys.prefix)):
        places += [prefix / "share/presto/psr_catalog.txt", prefix / "lib/psr_catalog.txt"]
    return next(filter(os.path.isfile, places), None)
