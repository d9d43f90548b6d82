"""What changed between two result folders."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sifter.base.text import printable
from sifter.store.database import DATABASE, address, connect


class Change(NamedTuple):
    """None on one side means that the folder does not hold the candidate."""

    id: str
    path: str
    old_verdict: str | None
    new_verdict: str | None
    old_score: float | None
    new_score: float | None


class Comparison:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        # The branches' scores compare only if they are on the same footing, which version 1 of the store did not note.
        old, new = (
            f"{alias}.shared_footing" if connection.execute(f"PRAGMA {side}.user_version").fetchone()[0] > 1 else "0"
            for alias, side in (("a", "main"), ("b", "new"))
        )
        score, cnn, cluster = (
            f"abs(coalesce(a.{name}, -1) - coalesce(b.{name}, -1))" for name in ("score", "cnn_score", "cluster_score")
        )
        self._score_change = f"max({score}, CASE WHEN {old} = {new} THEN max({cnn}, {cluster}) ELSE 0 END)"

    def models(self) -> list[str]:
        """For each side, the models that gave its verdicts, oldest first."""
        query = "SELECT model FROM {}.candidates GROUP BY model ORDER BY min(number)"
        sides = (self._connection.execute(query.format(side)) for side in ("main", "new"))
        return [" and ".join(model for (model,) in rows) or "none" for rows in sides]

    def shared(self) -> tuple[int, float]:
        """How many candidates both hold, and the largest change in any of their three scores."""
        query = f"SELECT count(*), max({self._score_change}) FROM main.candidates a JOIN new.candidates b USING (id)"
        count, largest = self._connection.execute(query).fetchone()
        return count, largest or 0.0

    def changes(self, tolerance: float) -> Iterator[Change]:
        """Lost accepts first, as they matter most; then other changes of verdict; each by the change in score."""
        rows = self._connection.execute(
            f"""SELECT * FROM (
                    SELECT id, a.path, a.verdict AS old, b.verdict AS new, a.score AS was, b.score AS now
                    FROM main.candidates a LEFT JOIN new.candidates b USING (id)
                    WHERE a.verdict IS NOT b.verdict OR {self._score_change} > ?
                    UNION ALL
                    SELECT id, path, NULL, verdict, NULL, score FROM new.candidates
                    WHERE id NOT IN (SELECT id FROM main.candidates)
                )
                ORDER BY old IS new, old IS NOT 'accept', abs(coalesce(was, 0) - coalesce(now, 0)) DESC, id""",
            (tolerance,),
        )
        return (Change(identity, printable(path), *values) for identity, path, *values in rows)


@contextmanager
def compare(old: Path, new: Path) -> Iterator[Comparison]:
    with connect(new), connect(old) as connection:
        connection.execute("ATTACH ? AS new", (address(new / DATABASE),))
        yield Comparison(connection)
