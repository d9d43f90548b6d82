"""The clusterer's MPI ranks: the first is the dispatcher, and the rest work in groups.

A blocking MPI call spins a core, so every wait here probes and sleeps.
"""

import logging
import math
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sifter.base.errors import Restart, SifterError
from sifter.base.log import event
from sifter.clustering.hybrid import RowWork
from sifter.consumers.jobs import Alone, Answer, Groups, Job, Unfused, do, warm_up
from sifter.scoring.bundle import Bundle

# UCX's keep-alive drops an idle connection when its link has been down for 30 s, and the next send then crashes.
# UCX reads this as MPI starts, which is on import.
os.environ.setdefault("UCX_TCP_KEEPIDLE", "inf")
from mpi4py import MPI

Result = TypeVar("Result")

_DISPATCHER = 0
_STOP = "stop"  # The dispatcher sends this in place of a job when there will be no more.
_EXIT_PEER_LOST = 75  # MPI itself fails when a rank dies in mid-message. Unlike 1, this asks for a restart.
_SHORTEST_SLEEP_S, _LONGEST_SLEEP_S = 2e-5, 0.05
# A job takes seconds. TCP gives up on a cut link after about 15 minutes, and MPI then waits for ever without a word.
_TIMEOUT_S, _LAST_CHANCE_S = 600.0, 1.0
_LAUNCHED_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_SRUN_SIZE = "SLURM_STEP_NUM_TASKS"  # Unlike SLURM_NTASKS, this is set only for the tasks of an `srun`.

log = logging.getLogger(__name__)


class _NoAnswer(Restart):
    def __init__(self) -> None:
        super().__init__(
            f"a rank group has not answered for {_TIMEOUT_S:g} s: check the ranks' hosts and the links between them, "
            "and start the clusterer again; a restart loses nothing"
        )


class RankGroups:
    """A window goes to every member of a group, and the first member answers.

    Records to be fused go to the first member alone, since sending them takes longer than fusing them.
    """

    def __init__(self, members: list[range]) -> None:
        self._members, self.count = members, len(members)
        self._deadlines = [math.inf] * self.count

    def start(self, group: int, job: Job) -> None:
        members = self._members[group]
        _send(MPI.COMM_WORLD, job, members[:1] if isinstance(job, Unfused) else members, _TIMEOUT_S)
        self._deadlines[group] = time.monotonic() + _TIMEOUT_S

    def answer(self, group: int) -> Answer | None:
        probe = partial(MPI.COMM_WORLD.improbe, self._members[group][0])
        # Past the deadline it gets a last chance, since this rank may have spent the time waiting for Kafka.
        message = probe() if time.monotonic() < self._deadlines[group] else _wait(probe, _LAST_CHANCE_S)
        if not message:
            return None
        request = message.irecv()
        _wait(request.Get_status, _TIMEOUT_S)
        answer: Answer = request.wait()
        return answer


def run_rank(load: Callable[[], Bundle], group_size: int, dispatch: Callable[[Bundle, Groups], None]) -> None:
    """Play this process's part. An error in one rank would hang the rest, so it ends them all."""
    world = MPI.COMM_WORLD
    try:
        _check_launch(world.size)
        bundle = load()
        if world.rank != _DISPATCHER or world.size == 1:
            warm_up(bundle)
        if world.rank != _DISPATCHER:
            _send(world, bundle.identity, [_DISPATCHER])
            members = split(world.size, _receive(world, _DISPATCHER))
            _work(bundle, next(group for group in members if world.rank in group))
            return
        workers = range(1, world.size)
        others = {_receive(world, rank) for rank in workers} - {bundle.identity}
        if others:
            raise SifterError(f"the ranks have different models: {', '.join([bundle.identity, *sorted(others)])}")
        _send(world, group_size, workers)
        dispatch(bundle, RankGroups(split(world.size, group_size)) if workers else Alone(bundle))
        _send(world, _STOP, workers)
    except Exception as error:
        if world.size == 1:
            raise
        is_no_bug = isinstance(error, SifterError | MPI.Exception)
        report = f"sifter: error: {error}\n" if is_no_bug else traceback.format_exc()
        print(report, end="", file=sys.stderr, flush=True)
        time.sleep(0.2)  # mpiexec drops the output that it has not yet passed on.
        world.Abort(_EXIT_PEER_LOST if isinstance(error, MPI.Exception | Restart) else 1)


def _check_launch(size: int) -> None:
    """Ranks that were started by another MPI's launcher, or by a plain `srun`, would each think themselves alone."""
    launched = [int(os.environ[name]) for name in _LAUNCHED_SIZES if name in os.environ]
    advice = "use the mpiexec of the MPI that mpi4py loads"
    if not launched and size == 1:
        launched, advice = [int(os.environ.get(_SRUN_SIZE, 1))], f"use `srun --mpi=pmi2`, or {advice}"
    if max(launched, default=1) > size:
        raise SifterError(f"{max(launched)} ranks were started but this one is alone: {advice}")


def split(size: int, group_size: int) -> list[range]:
    """Each group's ranks. The last group takes what is left."""
    return [range(first, min(first + group_size, size)) for first in range(1, size, group_size)]


def _work(bundle: Bundle, members: range) -> None:
    world, jobs, rows_done = MPI.COMM_WORLD, 0, 0
    others = [rank for rank in members if rank != world.rank]

    def share(work: RowWork, count: int) -> NDArray[Any]:
        """Rows are dealt like cards, since a row's cost may grow with its number."""
        nonlocal rows_done
        mine = work(np.arange(members.index(world.rank), count, len(members)))
        rows_done += len(mine)
        if not others:
            return mine
        requests = [world.isend(mine, rank) for rank in others]
        whole = np.empty((count, *mine.shape[1:]), mine.dtype)
        for first, rank in enumerate(members):
            whole[first :: len(members)] = mine if rank == world.rank else _receive(world, rank)
        _wait(lambda: MPI.Request.Testall(requests))
        return whole

    for job in iter(partial(_receive, world, _DISPATCHER), _STOP):
        answer, jobs = do(bundle, job, share), jobs + 1
        if world.rank == members[0]:
            _send(world, answer, [_DISPATCHER])
    facts = event("rank_stopped", rank=world.rank, rows=rows_done, jobs=jobs)
    log.info("rank %d stopped after %d rows of %d jobs", world.rank, rows_done, jobs, extra=facts)


def _send(world: MPI.Comm, content: object, ranks: Iterable[int], timeout_s: float = math.inf) -> None:
    requests = [world.isend(content, rank) for rank in ranks]
    _wait(lambda: MPI.Request.Testall(requests), timeout_s)


def _receive(world: MPI.Comm, rank: int) -> Any:
    """A matched probe knows the message's size, where `irecv` would cut a large one short."""
    return _wait(lambda: world.improbe(rank)).recv()


def _wait(probe: Callable[[], Result | None], timeout_s: float = math.inf) -> Result:
    """Probe until something is found. The longer the wait has been, the longer each sleep."""
    started = time.monotonic()
    while True:
        found = probe() or probe()  # The first probe may only move MPI's work on, without seeing its outcome.
        if found:
            return found
        waited_s = time.monotonic() - started
        if waited_s > timeout_s:
            raise _NoAnswer
        time.sleep(min(_SHORTEST_SLEEP_S + waited_s / 8, _LONGEST_SLEEP_S))
