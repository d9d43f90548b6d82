"""The clustering paper's speed-up and efficiency (Eq. 16, 17) over MPI rank counts and group sizes, without Kafka.

    python benchmarks/ranks.py

The points are the shipped model's references, drawn again with a little noise. Each layout's votes are checked
against the serial ones, bit for bit.
"""

import json
import os
import subprocess
import sys
import time
from itertools import pairwise

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import xxhash
from harness import REPEATS, SEED

from sifter.consumers.jobs import Alone, Groups, warm_up
from sifter.consumers.launch import find_mpiexec
from sifter.pipeline import stages
from sifter.pipeline.windows import Window
from sifter.scoring.bundle import Bundle, load_bundle

UNITS = 48


def units_of(bundle: Bundle) -> list[np.ndarray]:
    rng, known = np.random.default_rng(SEED), bundle.references.points
    points = rng.choice(known, (UNITS, bundle.unit_size))
    return list((points + 0.1 * known.std(axis=0) * rng.normal(size=points.shape)).astype(np.float32))


def judge_all(bundle: Bundle, groups: Groups) -> tuple[float, str]:
    """The least seconds in which the groups judge every window, and the hash of their votes."""
    units, times = units_of(bundle), []
    windows = [Window(0, *pair) for pair in pairwise([units[0][:0], *units, units[0][:0]])]
    for _ in range(REPEATS):
        started, waiting, busy, votes = time.perf_counter(), list(enumerate(windows))[::-1], {}, {}
        while waiting or busy:
            for group in range(groups.count):
                if group not in busy and waiting:
                    busy[group], job = waiting.pop()
                    groups.start(group, job)
                if group in busy and (answer := groups.answer(group)):
                    votes[busy.pop(group)] = answer
            if len(busy) == groups.count or not waiting:
                time.sleep(0.001)
        times.append(time.perf_counter() - started)
    return min(times), xxhash.xxh3_64_hexdigest(
        b"".join(v.tobytes() for _, both in sorted(votes.items()) for v in (both.earlier, both.later))
    )


def main() -> None:
    bundle, cores = load_bundle(), len(os.sched_getaffinity(0))
    warm_up(bundle)
    points, started = np.concatenate(units_of(bundle)), time.perf_counter()
    stages.vote(bundle, Window(0, points[:0], points))
    whole_s = time.perf_counter() - started
    serial_s, expected = judge_all(bundle, Alone(bundle))
    print(f"{len(points):,} points on {cores} cores: {whole_s:.2f} s as one set, {serial_s:.2f} s window by window")
    counts = [1 << power for power in range(cores.bit_length() + 1)]
    for ranks, group_size in ((ranks, size) for ranks in counts for size in counts if size <= ranks):
        command = [find_mpiexec(), "-n", str(ranks + 1), sys.executable, __file__, str(group_size)]
        took_s, found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        if found != expected:
            sys.exit(f"{ranks} ranks in groups of {group_size} voted otherwise")
        print(
            f"{ranks} working ranks in groups of {group_size}: {took_s:.2f} s, speed-up {serial_s / took_s:.2f}, "
            f"efficiency {serial_s / took_s / ranks:.2f}; {whole_s / took_s:.1f} times as fast as one set"
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        from sifter.consumers.ranks import run_rank

        run_rank(load_bundle, int(sys.argv[1]), lambda *given: print(json.dumps(judge_all(*given))))
    else:
        main()
