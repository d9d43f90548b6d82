"""The two jobs of a rank group, which the dispatcher does itself when it is the only rank."""

from typing import NamedTuple, Protocol

import numpy as np

from sifter import stages
from sifter.arrays import Floats, Records
from sifter.bundle import Bundle
from sifter.clustering.hybrid import ShareRows, all_rows
from sifter.reduction.record import RECORD


class Fuse(NamedTuple):
    records: Records


class Vote(NamedTuple):
    earlier: Floats
    later: Floats


Job = Fuse | Vote
Answer = tuple[Floats] | tuple[Records, Records]


def do(bundle: Bundle, job: Job, share: ShareRows = all_rows) -> Answer:
    if isinstance(job, Fuse):
        return (stages.fuse(bundle, job.records),)
    return stages.vote(bundle, job.earlier, job.later, share)


def warm_up(bundle: Bundle) -> None:
    """So that the first window does not wait for the encoder and the compiled code to load."""
    points = stages.fuse(bundle, np.zeros(1, RECORD))
    stages.vote(bundle, points[:0], bundle.references.points[:1].astype(points.dtype))


class Groups(Protocol):
    """Each group does one job at a time."""

    count: int

    def start(self, group: int, job: Job) -> None: ...

    def answer(self, group: int) -> Answer | None:
        """None while it is at work."""


class Alone:
    count = 1

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    def start(self, group: int, job: Job) -> None:
        self._answer = do(self._bundle, job)

    def answer(self, group: int) -> Answer | None:
        return self._answer
