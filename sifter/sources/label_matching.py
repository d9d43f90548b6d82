"""Find the fold that each of CandyJar's labels was given to.

A label names only a plot. That name may hold our id, or be the archive's own. Surveys also rename their plots, and
then the fold is known by its time, beam, frequency and DM. A label that fits two folds equally is given to neither.
"""

import math
import os
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sifter.formats import pulsarx
from sifter.formats.candyjar import CANDIDATES_CSV, Described, SavedLabel

# These allow for a spreadsheet's rounding, and little more: candidates of one beam can be very close.
_SAME_START_S = 2.0
_SAME_BINS, _SAME_FREQUENCY_SHARE = 0.05, 2e-9  # A Fourier bin is one turn of drift over the observation.
_SAME_DM = 0.006
_ALIKE = 0.01  # A fold of the right name is believed unless its frequency is off by more than this share.
_CLEARLY_NEARER, _ROUNDING = 2.0, 1e-4  # Of two folds, the nearer wins if the other is so many times as far off.
_SEARCHED_DISTANCE = 0.5  # A fold at the values of the search is never nearer than this, so the optimised one wins.
_USUAL_DURATION_S = 60.0
_ID = re.compile(r"[0-9a-f]{32}")
_BEAM_NUMBER = re.compile(r"\D*(\d{1,9})", re.ASCII)
_BY_ID, _BY_NAME, _BY_NUMBERS, _BY_NUMBERS_WITHOUT_BEAM = range(4)  # The kinds of match, the surest first.


class Folded(NamedTuple):
    """A candidate, as its file describes it. Unknown numbers are NaN."""

    id: str
    path: str
    beam: float
    mjd: float
    duration_s: float
    period_s: float  # This is topocentric, and at the start of the observation.
    period_change: float  # The period grows by this share of itself each second.
    dm: float


class Unmatched(NamedTuple):
    label: SavedLabel
    reason: str


class Matches(NamedTuple):
    matched: list[tuple[SavedLabel, Folded]]  # These are in the order of the labels.
    unmatched: list[Unmatched]


class _Fit(NamedTuple):
    """The least is the best."""

    kind: int
    distance: float  # In tolerances. It is infinite if the label has no numbers.
    folders_apart: int  # This is minus the number of folders' names that the plot's path shares with the fold's.
    fold: Folded


class LabelMatcher:
    def __init__(self, labels: Sequence[SavedLabel]) -> None:
        self._labels = labels
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._by_start: dict[int, list[tuple[float, int]]] = defaultdict(list)  # Each list is sorted by DM.
        for index, label in enumerate(labels):
            self._by_name[_plot_name(label)].append(index)
            if label.fold and math.isfinite(label.fold.mjd) and not _ID.fullmatch(_plot_name(label)):
                dms = {dm for dm in (label.fold.optimised.dm, label.fold.searched.dm) if math.isfinite(dm)}
                slot = _time_slot(label.fold.mjd)
                for near in (slot - 1, slot, slot + 1):
                    self._by_start[near] += [(dm, index) for dm in dms]
        for listed in self._by_start.values():
            listed.sort()
        self._has_ids = any(map(_ID.fullmatch, self._by_name))

    def may_match(self, path: str) -> bool:
        """False if the name alone shows that no label is for this file, which then need not be read."""
        if self._has_ids or any(name in self._by_name for name in _names(path)):
            return True
        name = pulsarx.parse_name(path)
        return _time_slot(name.mjd) in self._by_start if name else bool(self._by_start)

    def match(self, folds: Iterable[Folded]) -> Matches:
        fits: dict[int, list[_Fit]] = defaultdict(list)
        for fold in folds:
            for index, fit in self._fits(fold):
                fits[index].append(fit)
        reasons: dict[int, str] = {}
        chosen: list[tuple[_Fit, int]] = []
        for index, label in enumerate(self._labels):
            if index not in fits:
                reasons[index] = _why_none(label)
                continue
            best, *others = sorted(fits[index], key=_rank)
            rival = next((fit for fit in others if fit.fold.id != best.fold.id), None)
            if rival and not _is_clearly_better(best, rival):
                reasons[index] = f"it fits both {best.fold.path} and {rival.fold.path}"
            else:
                chosen.append((best, index))

        # Of several labels that lead to one fold, the one that fits best stands, or else the last.
        owners: dict[str, tuple[int, Folded]] = {}
        for fit, index in sorted(chosen, key=lambda pair: (_rank(pair[0]), -pair[1])):
            owner = self._labels[owners.setdefault(fit.fold.id, (index, fit.fold))[0]]
            if owner.label != self._labels[index].label:
                reasons[index] = f"line {owner.line} calls the same fold {owner.label}"
        return Matches(
            [(self._labels[index], fold) for index, fold in sorted(owners.values())],
            [Unmatched(self._labels[index], reason) for index, reason in sorted(reasons.items())],
        )

    def _fits(self, fold: Folded) -> Iterator[tuple[int, _Fit]]:
        for index in self._by_name.get(fold.id, ()):
            yield index, _Fit(_BY_ID, 0.0, 0, fold)
        for index in (index for name in _names(fold.path) for index in self._by_name.get(name, ())):
            label = self._labels[index]
            if not (label.fold and abs(label.fold.optimised.frequency_hz * fold.period_s - 1) > _ALIKE):
                distance = _distance(label.fold, fold) if label.fold else math.inf
                yield index, _Fit(_BY_NAME, distance, _folders_apart(label, fold), fold)
        listed = self._by_start.get(_time_slot(fold.mjd), []) if math.isfinite(fold.mjd + fold.dm) else []
        low, high = bisect_left(listed, (fold.dm - _SAME_DM,)), bisect_right(listed, (fold.dm + _SAME_DM,))
        for _, index in listed[low:high]:
            label = self._labels[index]
            assert label.fold
            distance, is_same_beam = _distance(label.fold, fold), _is_same_beam(label.fold.beam, fold)
            if distance <= 1 and is_same_beam is not False:
                kind = _BY_NUMBERS if is_same_beam else _BY_NUMBERS_WITHOUT_BEAM
                yield index, _Fit(kind, distance, _folders_apart(label, fold), fold)


def _rank(fit: _Fit) -> tuple[int, float, int]:
    return fit.kind, fit.distance, fit.folders_apart


def _is_clearly_better(best: _Fit, rival: _Fit) -> bool:
    is_nearer = rival.distance > _CLEARLY_NEARER * best.distance + _ROUNDING
    return best.kind < rival.kind or is_nearer or best.folders_apart < rival.folders_apart


def _why_none(label: SavedLabel) -> str:
    if _ID.fullmatch(_plot_name(label)):
        return "no candidate has this id"
    if label.fold:
        return "no candidate has its name, nor its time, beam, frequency and DM"
    return f"no candidate has its name, and neither a _full file nor {CANDIDATES_CSV} beside the labels describes it"


def _distance(described: Described, fold: Folded) -> float:
    """How far a label's numbers are from a fold's, in tolerances. Old archives hold the values of the search."""
    if not abs(described.mjd - fold.mjd) * 86400 <= _SAME_START_S:
        return math.inf
    duration_s = fold.duration_s if fold.duration_s > 0 else _USUAL_DURATION_S
    epoch_s = (described.epoch_mjd - described.mjd) * 86400 if math.isfinite(described.epoch_mjd) else duration_s / 2
    distances = [math.inf]
    for place, (frequency_hz, derivative, dm) in enumerate((described.optimised, described.searched)):
        if math.isfinite(derivative) and math.isfinite(fold.period_change):
            off_hz = frequency_hz - derivative * epoch_s - 1 / fold.period_s
            tolerance_hz = abs(derivative) * _SAME_START_S
        else:  # One side has no derivative, so they are compared at the label's epoch.
            change = fold.period_change * epoch_s if abs(fold.period_change * epoch_s) < _ALIKE else 0.0
            off_hz, tolerance_hz = frequency_hz - 1 / (fold.period_s * (1 + change)), 0.0
        tolerance_hz += _SAME_BINS / duration_s + _SAME_FREQUENCY_SHARE / fold.period_s
        distance = math.hypot(off_hz / tolerance_hz, (dm - fold.dm) / _SAME_DM)
        if math.isfinite(distance):
            distances.append(max(distance, place * _SEARCHED_DISTANCE))
    return min(distances)


def _is_same_beam(beam: str, fold: Folded) -> bool | None:
    """None if either does not say."""
    name, number = pulsarx.parse_name(fold.path), _BEAM_NUMBER.fullmatch(beam)
    if name and beam[1:4] == "fbf":
        return beam == name.beam
    return int(number[1]) == fold.beam if number and math.isfinite(fold.beam) else None


def _folders_apart(label: SavedLabel, fold: Folded) -> int:
    return -len(set(_parts(label.plot)[:-1]) & set(_parts(fold.path)[:-1]))


def _time_slot(mjd: float) -> int:
    return math.floor(mjd * 86400 / _SAME_START_S)


def _parts(path: str) -> list[str]:
    return re.split(r"[/\\]", path)


def _plot_name(label: SavedLabel) -> str:
    return re.sub(r"(?i)\.png$", "", _parts(label.plot)[-1])


def _names(path: str) -> list[str]:
    """A file's name with and without its suffix: prepfold adds `.png` to it, and PulsarX puts `.png` in its place."""
    name = os.path.basename(path)
    return list(dict.fromkeys([name, os.path.splitext(name)[0]]))
