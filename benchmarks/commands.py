"""Each command and the Python API, from start to exit, on a hundred candidates and on 100,000.

    python benchmarks/commands.py [--count 100000] [--folder DIR]

The files are small folds (8 parts, 8 sub-bands, 32 bins), so that the cost of each file and row shows.
"""

import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from harness import SEED, SIFTER, arguments, check_verdicts, measure, night_of_files, workspace

SHAPE = (8, 8, 32)
SIFT = "import sifter, sys; assert len(sifter.sift(sys.argv[1]).results) == int(sys.argv[2])"


def open_review(out: Path) -> float:
    """Seconds until the page's server gives the queue."""
    started = time.perf_counter()
    with subprocess.Popen([*SIFTER, "review", out, "--no-browser", "--port", "0"], stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().split()[-1].decode()
            with urllib.request.urlopen(f"{url.rstrip('/')}/api/queue") as answer:
                assert b"sources" in answer.read()
            return time.perf_counter() - started
        finally:
            server.terminate()


def time_all(night: Path, count: int, fresh) -> dict[str, float]:
    out, recorded, archive, replayed, birdies, model = (fresh() for _ in range(6))
    birdies.write_text("50.0 0.01\n")
    times = {"run": measure("run", night, "--out", out).wall_s}
    print(f"{count:,}: {check_verdicts(night, out, least_recall=0.8)}")  # Such coarse folds lose some S/N.
    source = (out / "sources.csv").read_text().splitlines()[1].partition(",")[0]
    commands = {
        "run again, nothing new": ("run", night, "--out", out),
        "run --archive": ("run", night, "--out", recorded, "--archive", archive),
        "replay": ("replay", archive, "--out", replayed),
        "diff": ("diff", "--check", out, replayed),
        "status": ("status", "--check", out),
        "provisional": ("provisional", out),
        "regroup": ("regroup", out, "--birdies", birdies),
        "export": ("export", out),
        "show": ("show", out, source, "--out", fresh().with_suffix(".png")),
        "evaluate": ("evaluate", night),
        "train": ("train", night, "--out", model),
        "rejudge": ("rejudge", replayed, "--model", model),
        "change-model": ("change-model", recorded, "--model", model),
        "simulate, a tenth as many": ("simulate", "--archive", fresh(), "-n", count // 10, "--seed", SEED),
    }
    times |= {label: measure(*words).wall_s for label, words in commands.items()}
    times["review, to the first queue"] = open_review(out)
    times["sifter.sift"] = measure("-c", SIFT, night, count, program=[sys.executable]).wall_s
    return times


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    options = parser.parse_args()
    with workspace(options.folder) as (folder, fresh):
        small, large = (time_all(night_of_files(folder, n, *SHAPE), n, fresh) for n in (100, options.count))
    for label in small:
        print(f"{label:<28}{small[label]:6.1f} s{large[label]:8.1f} s")


if __name__ == "__main__":
    main()
