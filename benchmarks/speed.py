"""The embedded run on 1.17 MB files, as a ratio to plainly reading the same files in the same run.

    python benchmarks/speed.py [--files 15000] [--folder DIR]

The files must fit in memory. A folder under /dev/shm makes sure of that.
"""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from harness import FILES, arguments, check_verdicts, measure, median, night_of_files, read_plainly, workspace

REPEATS = 7  # A shared machine has slow spells, which a median of three does not outlast.


def side_by_side(paths, copies: int, fresh) -> float:
    """Seconds for separate runs of one worker to sift a share each: what this machine's cores give with no sharing."""
    shares = [fresh() for _ in range(copies)]
    for number, share in enumerate(shares):
        share.mkdir()
        for path in paths[number::copies]:
            (share / path.name).symlink_to(path.absolute())
    started = time.perf_counter()
    with ThreadPoolExecutor(copies) as threads:
        list(threads.map(lambda share: measure("run", share, "--out", share / "out", "--workers", 1), shares))
    took_s = time.perf_counter() - started
    assert sum(len((share / "out/verdicts.csv").read_text().splitlines()) - 1 for share in shares) == len(paths)
    return took_s


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--files", type=int, default=FILES)
    options = parser.parse_args()
    with workspace(options.folder) as (folder, fresh):
        night = night_of_files(folder, options.files)
        paths, count = sorted(night.glob("*.pfd")), options.files
        measure("run", *paths[:100], "--out", fresh())  # Compiles, if need be.
        read_plainly(paths)  # Warms the cache.

        print(f"{count:,} files of {paths[0].stat().st_size / 1e6:.2f} MB; medians of {REPEATS}, with start-up")
        reads, costs, outs = [], {workers: [] for workers in sorted({1, len(os.sched_getaffinity(0))})}, {}
        apart = []
        for _ in range(REPEATS):  # In turn, so that a slow spell of the machine falls on all alike.
            reads.append(read_plainly(paths))
            for workers, found in costs.items():
                outs[workers] = fresh()
                found.append(measure("run", night, "--out", outs[workers], "--workers", workers))
            apart.append(side_by_side(paths, max(costs), fresh))
        read_s = statistics.median(reads)
        one = median(measure("run", paths[0], "--out", fresh()) for _ in range(REPEATS))
        print(f"plain reading: {1e3 * read_s / count:.3f} ms of CPU each")
        for workers, found in costs.items():
            cost, alone = median(found), median(costs[1])
            print(
                f"{workers} worker(s): {count / cost.wall_s:,.0f} a second, {alone.wall_s / cost.wall_s:.2f} times one "
                f"({count / (cost.wall_s - one.wall_s):,.0f} and "
                f"{(alone.wall_s - one.wall_s) / (cost.wall_s - one.wall_s):.2f} less the time for one file); "
                f"{1e3 * cost.cpu_s / count:.3f} ms of CPU each, {cost.cpu_s / read_s:.1f} times reading; "
                f"{cost.peak_mb:.0f} MB; {check_verdicts(night, outs[workers])}"
            )
        print(f"{max(costs)} separate runs: {alone.wall_s / statistics.median(apart):.2f} times one")
        measure("diff", "--check", "--tolerance", 0, outs[1], outs[max(outs)])
        print(f"one file: {one.wall_s:.2f} s")
        print(f"--help: {median(measure('--help') for _ in range(REPEATS)).wall_s:.2f} s")
        os.environ |= {"NUMBA_CACHE_DIR": str(fresh())}
        print(f"one file, compiling: {measure('run', paths[0], '--out', fresh()).wall_s:.1f} s")


if __name__ == "__main__":
    main()
