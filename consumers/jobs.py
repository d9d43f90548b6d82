"""The two jobs of a rank group, which the dispatcher does itself when it is the only rank."""

from typing import NamedTuple, Protocol

from sifter import stages
from sifter.arrays import Floats, Records
from sifter.bundle import Bundle
from sifter.clustering.hybrid import ShareRows, all_rows


class Fuse(NamedTuple):
    records: Records


class Vote(NamedTuple):
    earlier: Floats
    later: Floats


Job = Fuse | Vote
Answer = tuple[Floats] | tuple[Records, Records]


def do(bundle: Bundle, job: Job, share: ShareRows = all_rows) -> Answer:
    if isinstance(job, Fuse):
        return (share(lambda rows: stages.fuse(bundle, job.records[rows]), len(job.records)),)
    return stages.vote(bundle, job.earlier, job.later, share)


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
