"""Watch the sensitivity: put a simulated pulsar into a copy of a real fold, and see whether it would be passed."""

import numpy as np

from sifter.base.arrays import Records
from sifter.base.errors import BadCandidate
from sifter.clustering.votes import vote_without_company
from sifter.formats.fold import Fold
from sifter.reduction.record import reduce
from sifter.scoring import verdicts
from sifter.scoring.branches import fuse, score
from sifter.scoring.bundle import Bundle

SHADOW_SNR = 12.0  # A pulsar this bright is seldom missed in clean data, so a miss says that the data have got worse.
# These rules send most such pulsars to review whatever the model says, so they would hide a model that has gone blind.
_FOR_BRIGHTNESS = (verdicts.Reason.BRIGHT_DISPERSED, verdicts.Reason.BRIGHT_UNRESOLVED)


class Shadows:
    """One fold in `every` gets a shadow, or none if that is 0. Which folds, and with what pulsar, follows from ids."""

    def __init__(self, bundle: Bundle, every: int) -> None:
        self._bundle, self._every = bundle, every if bundle.cnn else 0

    def is_recovered(self, identity: str, fold: Fold) -> bool | None:
        """Whether the model passes the fold's shadow; None if it has no shadow. The fold is unchanged."""
        if not self._every or int(identity[-12:], 16) % self._every:
            return None
        records = make_shadow(identity, fold)
        return None if records is None else passes_alone(self._bundle, records)


def make_shadow(identity: str, fold: Fold) -> Records | None:
    """The (1,) record of a copy of the fold with a pulsar in it, or None if none can be simulated in this fold."""
    from sifter.producers.simulator.injection import can_inject, inject

    if not can_inject(fold) or not fold.header.bandwidth_mhz < 2 * fold.header.centre_mhz:
        return None
    try:
        with np.errstate(all="raise", under="ignore"):
            shadow = inject(np.random.default_rng(int(identity, 16)), fold, SHADOW_SNR)
        return reduce(shadow)
    except (BadCandidate, ArithmeticError, ValueError, RecursionError, MemoryError):
        return None  # An odd header or odd data must not keep the real fold from being judged.


def passes_alone(bundle: Bundle, records: Records) -> bool:
    """A shadow is in no window, where it would move the votes of real candidates. The references alone vote on it."""
    votes = vote_without_company(fuse(bundle, records), bundle.references, bundle.voting)
    outcomes = verdicts.merge(bundle.merging, score(bundle, records), votes, votes, records)
    return bool(outcomes["verdict"][0] != verdicts.REJECT and outcomes["verdict_reason"][0] not in _FOR_BRIGHTNESS)
