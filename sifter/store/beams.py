"""Which beams the store has folds from, around a moment."""

import os
import sqlite3

from sifter.sources.looks import Beam, true_position
from sifter.sources.pointings import PointingIndex

_MARGIN_DAYS = 1 / 12
# These bound the work. A drift scan of a million folds a night has 4,000 in two minutes.
_MOST_FOLDS_BESIDE, _MOST_FOLDS_DURING = 4_000, 50_000
_COLUMNS = "mjd, duration_s, ra_deg, dec_deg, beam, centre_mhz, observation, path"
_AROUND = f"""
    SELECT * FROM (
        SELECT * FROM (SELECT {_COLUMNS} FROM candidates WHERE mjd BETWEEN ?1 AND ?2 LIMIT {_MOST_FOLDS_DURING})
        UNION ALL SELECT * FROM (SELECT {_COLUMNS} FROM candidates WHERE mjd < ?1 AND mjd > ?1 - {_MARGIN_DAYS}
                                 ORDER BY mjd DESC LIMIT {_MOST_FOLDS_BESIDE})
        UNION ALL SELECT * FROM (SELECT {_COLUMNS} FROM candidates WHERE mjd > ?2 AND mjd < ?2 + {_MARGIN_DAYS}
                                 ORDER BY mjd LIMIT {_MOST_FOLDS_BESIDE}))
    WHERE duration_s > 0 GROUP BY mjd, ra_deg, dec_deg, beam, centre_mhz, observation
"""


def beams_around(
    connection: sqlite3.Connection, pointings: PointingIndex, start_mjd: float, end_mjd: float
) -> list[Beam]:
    """Those that start between the two moments, and the nearest before and after. Each has a true position."""
    beams = []
    for mjd, duration_s, ra_deg, dec_deg, number, centre_mhz, observation, path in connection.execute(
        _AROUND, (start_mjd, end_mjd)
    ):
        position = true_position(pointings.find(os.fsdecode(path), observation, number), ra_deg, dec_deg)
        if position:
            beams.append(Beam(mjd, duration_s, *position, number, centre_mhz))
    return beams
