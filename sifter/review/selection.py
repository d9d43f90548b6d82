"""What an export or a report covers: a whole result folder, or one night of it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sifter.base.text import printable
from sifter.store import candidates, results
from sifter.store.database import Connection
from sifter.store.labels import Label, standing_labels
from sifter.store.nights import Night, find_night, numbers_in
from sifter.store.reports import SourceRow, source_rows
from sifter.store.sources import Grouping, Listed, current_grouping


class Selection(NamedTuple):
    folder: Path
    grouping: Grouping  # This is of the whole folder, since a source is judged on all its nights.
    night: Night | None
    labels: list[Label]  # Those on the night's candidates, and on any fold of a source that was seen that night.

    def holds(self, listed: Listed) -> bool:
        """Whether the source was detected in the selection. A refold that shows nothing is no detection."""
        return not self.night or self.night.date in listed.source.history.nights

    @property
    def source_ids(self) -> set[str]:
        return {listed.id for listed in self.grouping.sources if self.holds(listed)}

    def verdict_rows(self, connection: Connection, limit: int = -1) -> Iterator[results.Result]:
        return results.ranked(connection, limit, self.night.condition if self.night else "1")

    def label_rows(self) -> Iterator[Label]:
        return (label._replace(path=printable(label.path)) for label in self.labels)

    def source_rows(self, connection: Connection) -> Iterator[SourceRow]:
        held = self.source_ids
        return (row for row in source_rows(connection, self.folder, self.grouping) if row.source_id in held)


def select(connection: Connection, folder: Path, night: str | None) -> Selection:
    """`night` is as the user gave it."""
    chosen = None if night is None else find_night(connection, night)
    grouping = current_grouping(connection, folder)
    labels = standing_labels(connection, folder, grouping)
    if not chosen:
        return Selection(folder, grouping, None, labels)
    selection = Selection(folder, grouping, chosen, [])
    located = candidates.locate(connection, {label.id for label in labels})
    labelled = numbers_in(connection, chosen, (number for number, _ in located.values()))
    kept = {identity for identity, (number, _) in located.items() if number in labelled}
    kept |= selection.source_ids
    return selection._replace(labels=[label for label in labels if label.source_id in kept])
