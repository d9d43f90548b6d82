"""What the morning's report says of one night."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sifter.monitoring.categories import cause_of
from sifter.review.selection import Selection
from sifter.scoring.verdicts import REJECT, Reason
from sifter.sources.coverage import Span, find_gaps
from sifter.sources.history import History
from sifter.sources.queue import INTERFERENCE, KNOWN
from sifter.store import candidates, night_summary
from sifter.store.candidates import Stored
from sifter.store.database import Connection
from sifter.store.labels import by_source
from sifter.store.night_summary import BeamNight
from sifter.store.nights import Night, list_nights, numbers_in, select_night
from sifter.store.overview import overview
from sifter.store.results import Quarantined
from sifter.store.review_order import in_review_order
from sifter.store.shadows import Sensitivity, sensitivity
from sifter.store.sources import Listed
from sifter.stream.batches import LOST

_MOST_FOLDS = 200  # A source's best fold of the night is sought among so many of its brightest.
_BRIGHT_REJECTS = {
    Reason.UNDISPERSED: "not dispersed",
    Reason.NARROW_BAND: "in too little of the band",
    Reason.BRIEF: "in too little of the observation",
    Reason.NO_PULSE: "with no pulse",
    Reason.WANDERING: "with a wandering period",
}


class Seen(NamedTuple):
    """A source as it was seen that night."""

    listed: Listed
    best: Stored  # Its best fold of the night.
    folds: int
    history: History  # It ends with that night.
    labels: list[str]

    @property
    def earlier_nights(self) -> list[str]:
        return self.history.nights[:-1]


class Morning(NamedTuple):
    date: str
    span: Span
    beams: list[tuple[BeamNight, list[Span]]]  # Each has its gaps.
    silent_beams: list[tuple[str, int]]  # The telescope and number of each beam that gave candidates the night before.
    confirmed: list[Seen]  # These and the next three are in the order of review.
    new: list[Seen]
    known: list[Seen]
    interference: list[Seen]
    bright_rejects: dict[str, int]  # How many were rejected for each mark of interference.
    quarantined: list[Quarantined]
    causes: dict[str, int]  # How many of those there are for each cause.
    problems: list[str]  # What is wrong with the whole folder now.
    sensitivity: list[Sensitivity]

    @property
    def verdicts(self) -> Counter[str]:
        return sum((beam.verdicts for beam, _ in self.beams), Counter())


def sum_up(connection: Connection, selection: Selection, night: Night) -> Morning:
    beams = night_summary.beams_of(connection, night)
    span, gaps = find_gaps([beam.stretches for beam in beams])
    reasons = sum((beam.reasons for beam in beams), Counter[str]())
    nights = list_nights(connection)
    quarantined = night_summary.quarantined_with(connection, night, is_last=night.date >= nights[-1])
    seen = _sources_seen(connection, selection, night)
    candidate_sources = [it for it in seen if it.listed.source.status not in (KNOWN, INTERFERENCE)]
    return Morning(
        date=night.date,
        span=span,
        beams=list(zip(beams, gaps, strict=True)),
        silent_beams=_silent_beams(connection, beams, [date for date in nights if date < night.date]),
        confirmed=[it for it in candidate_sources if it.history.confirmed],
        new=[it for it in candidate_sources if not it.history.confirmed],
        known=[it for it in seen if it.listed.source.status == KNOWN],
        interference=sorted((it for it in seen if it.listed.source.status == INTERFERENCE), key=lambda it: -it.folds),
        bright_rejects={words: reasons[reason] for reason, words in _BRIGHT_REJECTS.items() if reasons[reason]},
        quarantined=quarantined,
        causes=dict(Counter(_cause(reason) for _, reason in quarantined).most_common()),
        problems=overview(selection.folder).problems,
        sensitivity=sensitivity(connection, night.condition),
    )


def _cause(reason: str) -> str:
    return "lost" if reason.startswith(LOST) else cause_of(reason).replace("_", " ")


def _silent_beams(connection: Connection, beams: Sequence[BeamNight], earlier: Sequence[str]) -> list[tuple[str, int]]:
    before = night_summary.beam_names(connection, select_night(connection, earlier[-1])) if earlier else set()
    telescopes = {beam.telescope for beam in beams}
    silent = before - {(beam.telescope, beam.beam) for beam in beams}
    return sorted((telescope, number) for telescope, number in silent if telescope in telescopes)


def _best_fold(connection: Connection, numbers: Sequence[int]) -> Stored:
    """The first of these that passed, and one of raw data if there is any, since a time series shows no DM."""
    folds = candidates.numbered(connection, numbers[:_MOST_FOLDS])
    ranked = (folds[number] for number in numbers[:_MOST_FOLDS])
    return min(ranked, key=lambda fold: (fold.verdict == REJECT, bool(fold.time_series)))


def _sources_seen(connection: Connection, selection: Selection, night: Night) -> list[Seen]:
    labels, seen = by_source(selection.labels), []
    for listed in filter(selection.holds, in_review_order(connection, selection.folder, selection.grouping).sources):
        numbers = [member.number for member in listed.source.members]
        of_night = numbers_in(connection, night, numbers)
        best = _best_fold(connection, [number for number in numbers if number in of_night])
        history = History([it for it in listed.source.history.detections if it.night and it.night <= night.date])
        seen.append(Seen(listed, best, len(of_night), history, sorted(set(labels.get(listed.id, {}).values()))))
    return seen
