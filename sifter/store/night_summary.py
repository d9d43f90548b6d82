"""What the store holds of one night, summed up for the morning's report."""

import sqlite3
from collections import Counter, defaultdict
from typing import NamedTuple

from sifter.base.text import printable
from sifter.sources.coverage import Span
from sifter.store.nights import Night
from sifter.store.results import Quarantined

_MARGIN_NS = 3600 * 10**9  # A bad file is a night's if it was read within so long of that night's candidates.


class BeamNight(NamedTuple):
    telescope: str
    beam: int | None
    verdicts: Counter[str]
    reasons: Counter[str]
    stretches: list[Span]  # The stretches of data that its candidates were folded from.


def beams_of(connection: sqlite3.Connection, night: Night) -> list[BeamNight]:
    """By telescope and beam. Candidates with no beam come last."""
    query = f"""SELECT telescope, beam, mjd, max(coalesce(duration_s, 0), 0), verdict, verdict_reason, count(*)
                FROM candidates WHERE {night.condition} GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2 NULLS LAST"""
    beams: dict[tuple[str, int | None], BeamNight] = {}
    stretches = defaultdict(set)
    for telescope, beam, mjd, duration_s, verdict, reason, count in connection.execute(query):
        key = telescope, beam
        if key not in beams:
            beams[key] = BeamNight(*key, Counter(), Counter(), [])
        beams[key].verdicts[verdict] += count
        beams[key].reasons[reason] += count
        stretches[key].add(Span(mjd, mjd + duration_s / 86400))
    return [beam._replace(stretches=sorted(stretches[key])) for key, beam in beams.items()]


def beam_names(connection: sqlite3.Connection, night: Night) -> set[tuple[str, int]]:
    """The telescope and number of each beam that has candidates."""
    query = f"SELECT DISTINCT telescope, beam FROM candidates WHERE {night.condition} AND beam IS NOT NULL"
    return set(connection.execute(query))


def quarantined_with(connection: sqlite3.Connection, night: Night, is_last: bool) -> list[Quarantined]:
    """A file that cannot be read has no time of its own, so it goes by when it came. The last night has all since."""
    query = f"""SELECT min(seen_ns), max(seen_ns) FROM candidates JOIN files USING (path, id) WHERE number IN (
                    SELECT value FROM json_each((SELECT json_array(min(number), max(number)) FROM candidates
                                                 WHERE {night.condition})))"""
    first_ns, last_ns = connection.execute(query).fetchone()
    if first_ns is None:
        return []
    query = "SELECT path, reason FROM files WHERE id = '' AND seen_ns >= ? AND (seen_ns <= ? OR ?) ORDER BY path"
    rows = connection.execute(query, (first_ns - _MARGIN_NS, last_ns + _MARGIN_NS, is_last))
    return [Quarantined(printable(path), reason) for path, reason in rows]
