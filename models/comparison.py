"""Compare two models' verdicts on the same candidates, and decide whether to switch."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from sifter.base.arrays import Bools, Ints, Records
from sifter.models.evaluation import steps_from_label
from sifter.scoring.verdicts import REJECT

_CHANCE = 0.05  # A lead counts if tossing a coin for each group would give it less often than this.
_TOLERATED_LOSS = 0.02  # Any refit moves some faint candidates across the threshold, so this net share may be lost.
_PLENTY_OF_GROUPS = 300  # A gain that does not show in so many groups is too small to switch for.


class Changes(NamedTuple):
    """How many candidates the new model does better and worse on, and how many groups on balance."""

    better: int
    worse: int
    better_groups: int
    worse_groups: int

    @property
    def is_gain(self) -> bool:
        return self.better > self.worse and _beats_chance(self.better_groups, self.worse_groups)

    @property
    def is_loss(self) -> bool:
        return self.worse > self.better and _beats_chance(self.worse_groups, self.better_groups)


class Comparison(NamedTuple):
    candidates: int
    groups: int
    verdicts: Changes  # A verdict is mended if it moves towards the label, and broken if it moves away.
    pulsars: Changes  # A pulsar is gained or lost if only one of the models rejects it.
    old_pulsars: int  # The old model accepts or reviews so many.

    @property
    def may_lose_pulsars(self) -> bool:
        return self.pulsars.worse - self.pulsars.better > _TOLERATED_LOSS * self.old_pulsars

    @property
    def loses_pulsars(self) -> bool:
        return self.may_lose_pulsars and self.pulsars.is_loss

    @property
    def breaks_many(self) -> bool:
        return self.verdicts.is_loss and self.verdicts.worse - self.verdicts.better > _TOLERATED_LOSS * self.candidates


class Advice(Enum):
    SWITCH = auto()
    LOSES_SIMULATED_PULSARS = auto()
    WORSE_ON_SIMULATED = auto()
    LOSES_PULSARS = auto()
    WORSE = auto()
    NO_BETTER = auto()
    MAY_LOSE_PULSARS = auto()
    TOO_FEW = auto()


def compare(old: Records, new: Records, is_pulsar: Bools, groups: Ints) -> Comparison:
    """`old` and `new` are the outcomes of the same candidates."""
    old_finds, new_finds = (is_pulsar & (outcomes["verdict"] != REJECT) for outcomes in (old, new))
    return Comparison(
        candidates=len(groups),
        groups=len(np.unique(groups)),
        verdicts=_count(np.sign(steps_from_label(old, is_pulsar) - steps_from_label(new, is_pulsar)), groups),
        pulsars=_count(new_finds.astype(np.int64) - old_finds, groups),
        old_pulsars=int(old_finds.sum()),
    )


def advise(labelled: Comparison | None, simulated: Comparison | None) -> Advice:
    """Lost pulsars come first, since no number of mended false alarms makes up for them."""
    if simulated and simulated.loses_pulsars:
        return Advice.LOSES_SIMULATED_PULSARS
    if simulated and simulated.breaks_many:
        return Advice.WORSE_ON_SIMULATED
    if not labelled:
        return Advice.TOO_FEW
    if labelled.loses_pulsars:
        return Advice.LOSES_PULSARS
    if labelled.verdicts.is_loss:
        return Advice.WORSE
    if labelled.verdicts.is_gain:
        return Advice.MAY_LOSE_PULSARS if labelled.may_lose_pulsars else Advice.SWITCH
    return Advice.NO_BETTER if labelled.groups >= _PLENTY_OF_GROUPS else Advice.TOO_FEW


def _count(gains: Ints, groups: Ints) -> Changes:
    balance = np.bincount(groups, gains)
    return Changes(*(int(rows.sum()) for rows in (gains > 0, gains < 0, balance > 0, balance < 0)))


def _beats_chance(wins: int, losses: int) -> bool:
    """The one-sided sign test."""
    return bool(binom.sf(wins - 1, wins + losses, 0.5) < _CHANCE)
