"""The two jobs of a rank group: to fuse some records, and to vote on a window."""

from typing import NamedTuple, Protocol

import numpy as np

from sifter.base.arrays import Floats, Records
from sifter.clustering.hybrid import ShareRows, all_rows
from sifter.pipeline import stages
from sifter.pipeline.windows import NO_POINTS, Window, WindowVotes
from sifter.reduction.record import RECORD
from sifter.scoring.bundle import Bundle


class Unfused(NamedTuple):
    records: Records


class Fused(NamedTuple):
    points: Floats


Job = Unfused | Window
Answer = Fused | WindowVotes


def do(bundle: Bundle, job: Job, share: ShareRows = all_rows) -> Answer:
    return Fused(stages.fuse(bundle, job.records)) if isinstance(job, Unfused) else stages.vote(bundle, job, share)


def warm_up(bundle: Bundle) -> None:
    """Load the encoder and the compiled code, so that the first window need not wait for them."""
    points = stages.fuse(bundle, np.zeros(1, RECORD))
    stages.vote(bundle, Window(0, NO_POINTS, bundle.references.points[:1].astype(points.dtype)))


class Groups(Protocol):
    """The dispatcher's view of the rank groups, each of which does one job at a time."""

    count: int

    def start(self, group: int, job: Job) -> None: ...

    def answer(self, group: int) -> Answer | None:
        """The answer to the group's job, or None if it has not come yet."""


class Alone:
    """A dispatcher that is the only rank does its jobs itself, as its one group."""

    count = 1

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    def start(self, group: int, job: Job) -> None:
        self._answer = do(self._bundle, job)

    def answer(self, group: int) -> Answer | None:
        return self._answer
