"""Which beams the store has folds from, around a moment."""

import os
import sqlite3

from sifter.scoring.verdicts import REJECT
from sifter.sources.looks import Beam, true_position
from sifter.sources.pointings import PointingIndex

_MARGIN_DAYS = 1 / 12
# These bound the work. A drift scan of a million folds a night has 4,000 in two minutes.
_MOST_FOLDS_BESIDE, _MOST_FOLDS_DURING = 4_000, 50_000
_DM_SHARE, _DM_SLACK = 0.2, 5.0  # Another fold has about the source's DM if it is within that share and this much more.
_BEAM = "mjd, duration_s, ra_deg, dec_deg, beam, centre_mhz, observation"
_COLUMNS = f"{_BEAM}, path, verdict != '{REJECT}' AND abs(dm - ?3) <= {_DM_SHARE} * abs(?3) + {_DM_SLACK} AS is_alike"
_AROUND = f"""
    SELECT {_BEAM}, path, max(is_alike) FROM (
        SELECT * FROM (SELECT {_COLUMNS} FROM candidates WHERE mjd BETWEEN ?1 AND ?2 LIMIT {_MOST_FOLDS_DURING})
        UNION ALL SELECT * FROM (SELECT {_COLUMNS} FROM candidates WHERE mjd < ?1 AND mjd > ?1 - {_MARGIN_DAYS}
                                 ORDER BY mjd DESC LIMIT {_MOST_FOLDS_BESIDE})
        UNION ALL SELECT * FROM (SELECT {_COLUMNS} FROM candidates WHERE mjd > ?2 AND mjd < ?2 + {_MARGIN_DAYS}
                                 ORDER BY mjd LIMIT {_MOST_FOLDS_BESIDE}))
    WHERE duration_s > 0 GROUP BY {_BEAM}
"""


def beams_around(
    connection: sqlite3.Connection, pointings: PointingIndex, dm: float | None, start_mjd: float, end_mjd: float
) -> list[Beam]:
    """Those that start between the two moments, and the nearest before and after. `dm` is the source's."""
    beams, rows = [], connection.execute(_AROUND, (start_mjd, end_mjd, dm))
    for mjd, duration_s, ra_deg, dec_deg, number, centre_mhz, observation, path, is_alike in rows:
        position = true_position(pointings.find(os.fsdecode(path), observation, number), ra_deg, dec_deg)
        if position:
            beams.append(Beam(mjd, duration_s, *position, number, centre_mhz, bool(is_alike)))
    return beams
