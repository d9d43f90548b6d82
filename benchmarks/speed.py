"""The embedded run's speed, as a ratio to plainly reading the same files in the same run.

    python benchmarks/speed.py [--files 6000] [--folder DIR]

The files are a simulated night of 1.17 MB folds. With --folder they are kept there and used again.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SIFTER = [sys.executable, "-m", "sifter"]
REPEATS = 3


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float  # User and system, of the command and all its workers.
    peak_mb: float  # Of its largest process.


def measure(*arguments) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen([*SIFTER, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"sifter {arguments[0]} failed")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def read_plainly(paths) -> float:
    """CPU seconds to read every file into one reused buffer, at the faster of two offsets (see formats/files.py)."""
    space, times = memoryview(bytearray(4 << 20)), []
    for offset in (0, 2048):
        started = time.process_time()
        for path in paths:
            with open(path, "rb", buffering=0) as file:
                file.readinto(space[offset:])
        times.append(time.process_time() - started)
    return min(times)


def read_table(path):
    with open(path, newline="") as file:
        return {Path(row["path"]).name: row for row in csv.DictReader(file)}


def check(night: Path, out: Path) -> str:
    truth, verdicts = read_table(night / "truth.csv"), read_table(out / "verdicts.csv")
    if truth.keys() != verdicts.keys():
        sys.exit("not every file has a verdict")
    bright = [name for name, row in truth.items() if row["snr"] and float(row["snr"]) >= 12]
    found = sum(verdicts[name]["verdict"] == "accept" for name in bright)
    false = sum(row["verdict"] == "accept" and truth[name]["label"] != "pulsar" for name, row in verdicts.items())
    if found < 0.9 * len(bright) or false > 0.005 * len(truth):
        sys.exit(f"poor verdicts: {found} of {len(bright)} pulsars, {false} false accepts")
    return f"{found} of {len(bright)} pulsar folds from S/N 12 accepted, {false} false accepts"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=6000)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        night = options.folder or Path(scratch, "night")
        if not (night / "truth.csv").exists():
            measure("simulate", "--out", night, "-n", options.files, "--seed", 2027, "--parts", 64, "--pulsars", 12)
        paths = sorted(map(str, night.glob("*.pfd")))
        outs = (Path(scratch, f"out{number}") for number in range(1000))
        measure("run", *paths[:100], "--out", next(outs))  # Compiles, if need be.
        read_plainly(paths)  # Warms the cache.

        print(f"{len(paths):,} files of {os.path.getsize(paths[0]) / 1e6:.2f} MB; medians of {REPEATS}, with start-up")
        for workers in sorted({1, len(os.sched_getaffinity(0))}):
            reads, costs = [], []
            for _ in range(REPEATS):
                reads.append(read_plainly(paths))
                costs.append(measure("run", night, "--out", out := next(outs), "--workers", workers))
            read_s, cost = statistics.median(reads), median(costs)
            print(
                f"{workers} worker(s): {len(paths) / cost.wall_s:,.0f} a second, {1e3 * cost.cpu_s / len(paths):.3f} "
                f"ms of CPU each against {1e3 * read_s / len(paths):.3f} ms to read: {cost.cpu_s / read_s:.1f} times; "
                f"{cost.peak_mb:.0f} MB; {check(night, out)}"
            )
        for label, command in {
            "again, nothing new": lambda: ("run", night, "--out", out),
            "100 files": lambda: ("run", *paths[:100], "--out", next(outs)),
            "one file": lambda: ("run", paths[0], "--out", next(outs)),
            "--help": lambda: ("--help",),
        }.items():
            print(f"{label}: {median([measure(*command()) for _ in range(REPEATS)]).wall_s:.2f} s")
        os.environ["NUMBA_CACHE_DIR"] = os.path.join(scratch, "cache")
        print(f"one file, compiling: {measure('run', paths[0], '--out', next(outs)).wall_s:.1f} s")


if __name__ == "__main__":
    main()
