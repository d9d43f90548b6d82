"""When an archive's sub-integrations were taken. A cube's rows are evenly spaced, but an archive's need not be."""

from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats, Ints
from sifter.base.compiling import compiled

_SPARSEST = 4  # A cube may have so many rows for each of the file's. Longer gaps are closed up.


class Timeline(NamedTuple):
    start_s: float  # This counts from the file's start time. It is 0 unless the first sub-integrations were deleted.
    duration_s: float  # It includes the gaps, and is NaN if the file gives no lengths.
    rows: Ints  # (sub-integrations,) each one's row in the cube.
    shares: Floats  # (sub-integrations,) each one's length over the usual, if it is much shorter; otherwise 1.


def lay_out(lengths_s: Floats, epochs_s: Floats, period_s: float, most_rows: int) -> Timeline:
    """Deleted sub-integrations leave empty rows, and dspsr's short last one joins the one before it."""
    return Timeline(*_lay_out(lengths_s, epochs_s, period_s, min(most_rows, _SPARSEST * len(lengths_s))))


@compiled
def _lay_out(lengths_s: Floats, epochs_s: Floats, period_s: float, most_rows: int) -> tuple[float, float, Ints, Floats]:
    count = len(lengths_s)
    rows, shares = np.arange(count), np.ones(count)
    total_s, squares = 0.0, 0.0
    for length_s in lengths_s:
        if not 1e-9 < length_s < 1e9:
            return 0.0, np.nan, rows, shares
        total_s += length_s
        squares += length_s * length_s
    usual_s = squares / total_s  # This is the length of the sub-integration that a moment of data is usually in.

    # An epoch is moved by up to a period to fall on a whole turn, so only a longer delay shows a gap.
    middles_s, start_s, end_s = np.empty(count), 0.0, 0.0
    for i in range(count):
        delay_s = epochs_s[i] - (end_s + lengths_s[i] / 2)
        if delay_s > period_s + usual_s / 2:
            end_s += delay_s
        if i == 0:
            start_s = end_s
        middles_s[i] = end_s + lengths_s[i] / 2
        end_s += lengths_s[i]

    needed = np.floor((end_s - start_s) / usual_s + 0.5)
    if needed > most_rows:
        return start_s, total_s, rows, shares
    if needed != count and needed >= 2:
        for i in range(count):
            rows[i] = min(int((middles_s[i] - start_s) / (end_s - start_s) * needed), int(needed) - 1)
            if lengths_s[i] < usual_s / 2:
                shares[i] = lengths_s[i] / usual_s
    return start_s, end_s - start_s, rows, shares
