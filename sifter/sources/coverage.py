"""When each beam gave candidates in a night, and where it gave none for longer than chance allows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_SHORTEST_GAP_DAYS = 5 / 1440  # A shorter pause is taken for a slew.
_FALSE_GAPS = 0.01  # Chance gives about so many gaps in a night.
_FEWEST_PAUSES, _LEAST_PAUSING = (
    5,
    0.1,
)  # A beam pauses often if it does so many times, and after this share of its data.
_BEAMS_DIFFER = 2.0  # A working beam may give so many times fewer candidates than the usual beam.


class Span(NamedTuple):
    start_mjd: float
    end_mjd: float

    @property
    def hours(self) -> float:
        return 24 * (self.end_mjd - self.start_mjd)


def find_gaps(beams: Sequence[Sequence[Span]]) -> tuple[Span, list[list[Span]]]:
    """The whole night, and each beam's gaps, from the stretches of data that its candidates were folded from.

    A search passes on no candidate from some stretches. So a pause counts as a gap only if it is improbably long at
    the rate at which that beam gives them, or at that of the usual beam.
    """
    night = Span(min(it.start_mjd for beam in beams for it in beam), max(it.end_mjd for beam in beams for it in beam))
    pauses = [_pauses(night, beam) for beam in beams]
    lengths = [_usual_lengths(found) for found in pauses]
    improbable = math.log(sum(map(len, pauses)) / _FALSE_GAPS)
    usual_limit = _BEAMS_DIFFER * improbable * float(np.median([np.mean(others) for others in lengths]))
    gaps = []
    for found, others in zip(pauses, lengths, strict=True):
        # An exponential pause is over k times the sum of n others with the chance (1 + k)^-n.
        own_limit = sum(others) * math.expm1(improbable / len(others))
        limit = max(_SHORTEST_GAP_DAYS, min(own_limit, usual_limit))
        gaps.append([pause for pause in found if pause.end_mjd - pause.start_mjd > limit])
    return night, gaps


def _usual_lengths(pauses: Sequence[Span]) -> list[float]:
    """The longest is left out, so that a gap does not hide itself.

    If a beam pauses often, the stretches that touch say nothing of how long its pauses are. If it hardly ever does,
    they show that its pauses are not chance.
    """
    lengths = sorted(end - start for start, end in pauses)[:-1]
    real = [length for length in lengths if length > 0]
    return real if len(real) >= max(_FEWEST_PAUSES, _LEAST_PAUSING * len(lengths)) else lengths


def join_stretches(stretches: Sequence[Span], within_days: float) -> list[Span]:
    """Those that are apart by no more than that become one."""
    joined: list[Span] = []
    for stretch in sorted(stretches):
        if joined and stretch.start_mjd <= joined[-1].end_mjd + within_days:
            joined[-1] = Span(joined[-1].start_mjd, max(stretch.end_mjd, joined[-1].end_mjd))
        else:
            joined.append(stretch)
    return joined


def _pauses(night: Span, stretches: Sequence[Span]) -> list[Span]:
    """One before each stretch, and one after the last. It has no length where stretches touch or overlap."""
    pauses, reached_mjd = [], night.start_mjd
    for start_mjd, end_mjd in [*sorted(stretches), Span(night.end_mjd, night.end_mjd)]:
        pauses.append(Span(reached_mjd, max(start_mjd, reached_mjd)))
        reached_mjd = max(reached_mjd, end_mjd)
    return pauses
