"""The CPU that real survey files take from file to stored verdict, as a ratio to plainly reading them.

    python benchmarks/real_speed.py DATA [--files 3000] [--folder DIR]

DATA is the folder of real candidates. Its survey files are copied, each copy with another time so that none is a
duplicate. They hold far more pulsars than a night does, so the non-pulsars are also timed alone.
"""

import csv
import statistics
import struct
import time
from itertools import cycle, islice
from pathlib import Path

import hard_cases
import numpy as np
from harness import arguments, read_plainly, workspace

import sifter
from sifter.formats import pfd
from sifter.formats.files import Reader
from sifter.reduction.record import reduce

SURVEYS = ("pfd/lofar", "pfd/effelsberg", "pfd/gmrt")
REPEATS = 5


def copy(originals, count, folder):
    folder.mkdir()
    for number, original in enumerate(islice(cycle(originals), count)):
        data = original.read_bytes()
        mjd = pfd.parse(memoryview(bytearray(data))).mjd_topo
        changed = data.replace(struct.pack("<d", mjd), struct.pack("<d", mjd + number * 1e-3), 1)
        (folder / f"{number:06d}.pfd").write_bytes(changed)
    return sorted(folder.iterdir())


def time_sifting(label, paths, fresh):
    reads, runs = [], []
    for _ in range(REPEATS):
        reads.append(read_plainly(paths))
        started = time.process_time()
        results = sifter.sift(paths[0].parent, fresh(), workers=1).results
        runs.append(time.process_time() - started)
        assert len(results) == len(paths)
    read_ms, run_ms = (1e3 * statistics.median(times) / len(paths) for times in (reads, runs))
    size_mb = statistics.mean(path.stat().st_size for path in paths) / 1e6
    ratio = f"{run_ms / read_ms:.1f} times reading ({read_ms:.3f} ms)"
    print(f"{label}, {size_mb:.2f} MB each: {run_ms:.2f} ms of CPU, {ratio}")


def time_full_searches(data):
    """Real pulsars on an orbit's track go through every family of curves."""
    real, rng, times_ms = hard_cases.load_real(data), np.random.default_rng(0), []
    for _ in range(100):
        fold, best = hard_cases.KINDS["On an orbit's sinusoid"](rng, real), np.inf
        for _ in range(3):
            started = time.perf_counter()
            reduce(fold)
            best = min(best, time.perf_counter() - started)
        times_ms.append(1e3 * best)
    median, high = np.quantile(times_ms, [0.5, 0.95])
    print(f"cleaning, a full search and reducing: {median:.2f} ms at the median, {high:.2f} at the 95th percentile")


def main():
    parser = arguments(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--files", type=int, default=3000)
    options = parser.parse_args()
    with open(options.data / "labels.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["path"].startswith(SURVEYS)]
    for row in rows:  # This compiles and loads all that these files need.
        reduce(Reader().read(str(options.data / row["path"]))[1])
    with workspace(options.folder) as (_, fresh):
        for label, some in (("non-pulsars", [row for row in rows if row["label"] == "nonpulsar"]), ("all", rows)):
            paths = copy([options.data / row["path"] for row in some], options.files, fresh())
            time_sifting(f"{len(some)} survey files, {label}", paths, fresh)
    time_full_searches(options.data)


if __name__ == "__main__":
    main()
