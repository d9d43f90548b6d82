"""Thirty simulated nights through one watch and one store, and then each command and page view on that store.

    python benchmarks/season.py [--nights 30] [--count 4000] [--folder DIR] [--only-commands]

The watch has its archive, metrics and shadows on. Each night has its own date and candidates, in small folds (8 parts,
8 sub-bands, 32 bins), so that the cost of each file and row shows. The site's birdies are the same every night, and
every fifth night goes back to an earlier night's pulsars. The files are simulated while the watch is idle.

DIR must be new, and keeps the files, the archive and the result folder. --only-commands uses such a DIR again.
"""

import csv
import json
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness import SEED, SIFTER, arguments, family, measure, tree_cpu_s, wait_for, workspace

from sifter.producers.simulator.files import write_night
from sifter.producers.simulator.night import Night, plan_night
from sifter.producers.simulator.setups import Shape
from sifter.store.books import read_books
from sifter.store.database import connect
from sifter.store.tables import stale_tables

SHAPE, PULSARS, RETURN_EVERY = Shape(8, 8, 32), 5, 5
WARM_UP = 500  # So many candidates come before the first night, so that it does not pay for the watch's start.


class NightCost(NamedTuple):
    verdicts_s: float  # From the arrival of the night's folder to its last verdict.
    cpu_s: float  # Of the watch and its workers, until the tables are current too.
    memory_mb: float  # Of them all at that moment, with shared pages counted once and without the pages of files.


def plan(number: int, count: int) -> Night:
    """Consecutive seeds have consecutive dates."""
    own, first = (plan_night(count, seed, PULSARS, SHAPE) for seed in (SEED + number, SEED))
    if number and number % RETURN_EVERY == 0:
        earlier = plan_night(count, SEED + number - 2, PULSARS, SHAPE)
        own = replace(earlier, seed=own.seed, sky=earlier.sky._replace(mjd=own.sky.mjd))
    return replace(own, birdies_s=first.birdies_s)


def memory_mb(pid: int) -> float:
    lines = (line for member in family(pid) for line in Path(f"/proc/{member}/smaps_rollup").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss_Anon:")) / 1024


def is_running(watch: subprocess.Popen) -> bool:
    if watch.poll() is not None:
        sys.exit(f"the watch has ended with status {watch.returncode}: give --folder to keep its watch.log")
    return True


def sift_night(watch: subprocess.Popen, folder: Path, number: int, count: int, total: int) -> NightCost:
    out = folder / "results"
    write_night(plan(number, count), folder / "coming")
    with connect(out) as connection:

        def has_verdicts() -> bool:
            books = read_books(connection)
            return is_running(watch) and books.accept + books.review + books.reject == total

        cpu_s = tree_cpu_s(watch.pid)
        (folder / "coming").rename(folder / f"incoming/night{number:02d}")
        verdicts_s = wait_for(has_verdicts)
        wait_for(lambda: not stale_tables(connection, out), 0.2)
    return NightCost(verdicts_s, tree_cpu_s(watch.pid) - cpu_s, memory_mb(watch.pid))


def run_season(folder: Path, nights: int, count: int) -> None:
    (folder / "incoming").mkdir(parents=True)
    out, costs = folder / "results", []
    command = ["run", folder / "incoming", "--out", out, "--archive", folder / "archive", "--archive-days", "90"]
    command += ["--watch", "--idle", "0.5", "--metrics-port", "0"]
    with (
        (folder / "watch.log").open("w") as log,
        subprocess.Popen([*SIFTER, *command], stdout=log, stderr=log) as watch,
    ):
        try:
            wait_for(lambda: is_running(watch) and (out / "journal.sqlite").exists())
            sift_night(watch, folder, 0, WARM_UP, WARM_UP)
            print("night  to verdicts       CPU    memory")
            for number in range(1, nights + 1):
                costs.append(sift_night(watch, folder, number, count, WARM_UP + number * count))
                print("{:5}{:11.1f} s{:8.1f} s{:7.0f} MB".format(number, *costs[-1]), flush=True)
        finally:
            watch.terminate()
    sources, verdicts = (sum(1 for _ in read_table(out / name)) for name in ("sources.csv", "verdicts.csv"))
    if watch.returncode or verdicts != WARM_UP + nights * count:
        sys.exit(f"the watch ended with status {watch.returncode}, and verdicts.csv has {verdicts:,} rows")
    changes = (last / first - 1 for first, last in zip(costs[0], costs[-1], strict=True))
    print("The last night against the first: {:+.0%} to verdicts, {:+.0%} in CPU, {:+.0%} in memory.".format(*changes))
    print(
        f"{verdicts:,} verdicts, {sources:,} sources, {(out / 'store.sqlite').stat().st_size / 1e6:,.0f} MB of store."
    )


def read_table(path: Path) -> Iterator[dict[str, str]]:
    with path.open(newline="") as file:
        yield from csv.DictReader(file)


def time_commands(folder: Path, fresh) -> None:
    """What changes a folder is done to a backup of it."""
    out, copy = folder / "results", fresh()
    best = next(read_table(out / "sources.csv"))
    commands = {
        "status": ("status", "--check", out),
        "status --night": ("status", out, "--night", "last"),
        "provisional": ("provisional", out),
        "show": ("show", out, best["source_id"], "--out", fresh().with_suffix(".png")),
        "report": ("report", out, "--out", fresh().with_suffix(".html")),
        "export --night": ("export", out, "--night", "last", "--out", fresh()),
        "export": ("export", out, "--out", fresh()),
        "backup": ("backup", out, copy),
        "diff": ("diff", "--check", out, copy),
        "regroup": ("regroup", copy),
        "label": ("label", copy, best["source_id"], "--as", "T1_CAND"),
        "run again, nothing new": ("run", folder / "incoming", "--out", copy),
    }
    for label, words in commands.items():
        cost = measure(*words)
        print(f"{label:<28}{cost.wall_s:6.1f} s{cost.cpu_s:7.1f} s of CPU{cost.peak_mb:6.0f} MB", flush=True)
    time_page(copy, best)


def time_page(out: Path, best: dict[str, str]) -> None:
    """The server's part of each view. benchmarks/review_page.py times the browser's too."""
    label = {"reviewer": "benchmark", "candidate": best["id"], "best": best["id"], "label": "T2_CAND"}
    requests = {
        "the state": ("state", None),
        "queue again": ("queue", None),
        "a source": (f"candidates/{best['id']}", None),
        "its discovery": (f"candidates/{best['id']}/discovery", None),
        "those like it": (f"candidates/{best['id']}/alike", None),
        "a search": ("search?text=drift", None),
        "its neighbours": (f"space?around={best['id']}", None),
        "the map": ("space", None),
        "the audit": ("audit", None),
        "a label": ("labels", json.dumps(label).encode()),
    }
    started = time.perf_counter()
    with subprocess.Popen([*SIFTER, "review", out, "--no-browser", "--port", "0"], stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().split()[-1].decode().rstrip("/")
            for name, (path, content) in ({"from the start to the queue": ("queue", None)} | requests).items():
                request = urllib.request.Request(f"{url}/api/{path}", content, {"Content-Type": "application/json"})
                with urllib.request.urlopen(request) as answer:
                    size = len(answer.read())
                print(f"review, {name:<28}{1e3 * (time.perf_counter() - started):6.0f} ms{size / 1e3:7.0f} kB")
                started = time.perf_counter()
        finally:
            server.terminate()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--nights", type=int, default=30)
    parser.add_argument("--count", type=int, default=4000, help="Candidates a night.")
    parser.add_argument("--only-commands", action="store_true")
    options = parser.parse_args()
    with workspace(options.folder) as (folder, fresh):
        if not options.only_commands:
            run_season(folder, options.nights, options.count)
        time_commands(folder, fresh)


if __name__ == "__main__":
    main()
