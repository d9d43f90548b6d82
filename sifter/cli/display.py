"""What the terminal shows of a run."""

import os
import shlex
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sifter.base.errors import SifterError
from sifter.base.text import plain
from sifter.sources.queue import INTERFERENCE, KNOWN, NEW, POSSIBLE
from sifter.store import results
from sifter.store.database import connect
from sifter.store.handover import count_earlier_verdicts
from sifter.store.properties import MODEL, get_property
from sifter.store.ranked_table import VERDICTS_CSV, VERDICTS_NOTE
from sifter.store.reports import QUARANTINE_CSV, SOURCES_CSV
from sifter.store.review_order import in_review_order
from sifter.store.sources import Grouping, current_grouping
from sifter.wire.succession import shipped_model

_TOP = 10
_QUARANTINED_SHOWN = 5


def print_summary(folder: Path) -> None:
    """The counts of files, the best sources and where the tables are."""
    with connect(folder) as connection:
        counts = results.file_counts(connection)
        grouping = current_grouping(connection, folder)
        with suppress(SifterError):  # Damaged labels were reported when the tables were written.
            grouping = in_review_order(connection, folder, grouping)
        earlier, model = count_earlier_verdicts(connection), get_property(connection, MODEL)
        bad = list(islice(results.quarantined(connection), _QUARANTINED_SHOWN))
    print(
        f"{counts.files:,} files: {counts.accept:,} accept, {counts.review:,} review, {counts.reject:,} reject, "
        f"{counts.duplicates:,} duplicate, {counts.quarantined:,} quarantined"
        + (f", {counts.lost:,} lost" if counts.lost else "")
    )
    if earlier:
        print(describe_earlier_verdicts(folder, earlier, model))
    _print_sources(grouping)
    print(f"\nRanked list: {plain(str(folder / VERDICTS_CSV))}")
    if (folder / VERDICTS_NOTE).exists():
        print(f"             Its newest rows are at its end: see {VERDICTS_NOTE}.")
    print(f"Sources:     {plain(str(folder / SOURCES_CSV))}")
    print(f"To review:   sifter review {shlex.quote(plain(str(folder)))}")
    if bad:
        print(f"Quarantined: {plain(str(folder / QUARANTINE_CSV))}")
    for path, reason in bad:
        print(f"  {_name(path)}: {plain(reason)}")


def describe_earlier_verdicts(folder: Path, count: int, model: str | None) -> str:
    """`model` is the one that now owns the folder."""
    command = f"sifter rejudge {shlex.quote(plain(str(folder)))}"
    if model != shipped_model():
        command += f" --model BUNDLE, with the bundle of model {model}"
    return f"{count:,} verdict{'s are' if count != 1 else ' is'} of an earlier model. To judge again: {command}"


def _print_sources(grouping: Grouping) -> None:
    counts = Counter(listed.source.status for listed in grouping.sources)
    kinds = {NEW: "new", POSSIBLE: "possibly known", INTERFERENCE: "ranked down as interference", KNOWN: "known"}
    tally = ", ".join(f"{counts[status]:,} {words}" for status, words in kinds.items())
    print(f"{counts.total():,} source{'s' * (counts.total() != 1)}: {tally}")
    confirmed = sum(it.source.history.confirmed and it.source.status in (NEW, POSSIBLE) for it in grouping.sources)
    if confirmed:
        print(f"Confirmed on another night: {confirmed:,} of the new and possibly known. They are marked * below.")
    if grouping.catalogues:
        print(f"Known pulsars are from {', '.join(map(_name, grouping.catalogues))}.")
    else:
        print("No pulsar catalogue was found, so known pulsars are listed as new: give --catalog.")
    if grouping.pointed is not None:
        print(f"The pointing table gives the position of {grouping.pointed:,} of {grouping.candidates:,} candidates.")
    if grouping.learnt:
        print(f"Birdies learnt from these candidates: {len(grouping.learnt):,}.")
    if grouping.sources:
        print(f"\n{'verdict':<8}{'score':>6}{'period (ms)':>13}{'DM':>8}{'S/N':>8}{'seen':>6}  {'source':<14}best file")
    for _, best, source, _ in grouping.sources[:_TOP]:
        numbers = ((best.period_s and best.period_s * 1e3, 13, 4), (best.dm, 8, 1), (best.snr, 8, 1))
        cells = "".join(
            " " * width if value is None else f"{value:>{width}.{places}f}" for value, width, places in numbers
        )
        what = source.status
        if source.status in (KNOWN, POSSIBLE):
            what = plain(source.matches[0].name) + "?" * (source.status == POSSIBLE)
        what += "*" * (source.history.confirmed and source.status in (NEW, POSSIBLE))
        print(f"{best.verdict:<8}{source.score:>6.3f}{cells}{len(source.members):>6,}  {what:<13} {_name(best.path)}")


def _name(path: str) -> str:
    return plain(os.path.basename(path))
