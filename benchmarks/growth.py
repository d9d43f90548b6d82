"""Measure how the cost of sources grows. docs/sources.md gives the results.

python benchmarks/growth.py flood               one accepted signal from all over the sky
python benchmarks/growth.py add --million DIR   100,000 candidates, into an empty store and into one of ten million

DIR is the result folder that `sources.py filled -n 1000000 --seed 20270102 --keep DIR` leaves. With that seed, the
added night crosses the same sky.
"""

import csv
import shutil
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from harness import arguments, measure, night_as_archive, workspace
from stores import PERIODS, POOL, store

from sifter.producers.simulator.folds import draw_fold
from sifter.producers.simulator.night import plan_night
from sifter.reduction.record import reduce
from sifter.scoring.verdicts import ACCEPT, OUTCOME, REJECT

FLOODS, NIGHTS, STRIP_DEG = (5_000, 20_000, 50_000), 10, 0.4


def store_flood(folder, count):
    """Half the candidates are the accepted signal, a quarter its rejected folds, and a quarter other rejects."""
    night, rng = plan_night(40, 1), np.random.default_rng(1)
    signal = reduce(draw_fold(night, max(night.detections, key=lambda index: night.detections[index].snr))[0])
    records, outcomes, luck = np.repeat(signal, count), np.zeros(count, OUTCOME), rng.random(count)
    outcomes["verdict"], outcomes["score"] = np.where(luck < 0.5, ACCEPT, REJECT), np.where(luck < 0.5, 0.9, 1e-6)
    stretch = np.where(luck < 0.75, 1 + rng.normal(0, 1e-5, count), rng.uniform(0.1, 10, count))
    for name in PERIODS:
        records[name] = 0.0217 * stretch
    records["snr"], records["mjd"] = rng.uniform(10, 30, count), 60000 + np.arange(count) / count
    records["ra_deg"], records["dec_deg"] = rng.uniform(0, 360, count), rng.uniform(-30, 60, count)
    store(folder, records, outcomes)


def flood(options, fresh):
    for count in FLOODS:
        (folder := fresh()).mkdir()
        store_flood(folder, count)
        cost = measure("regroup", folder)
        with (folder / "sources.csv").open(newline="") as file:
            statuses = [row["status"] for row in csv.DictReader(file)]
        print(f"{count:,} candidates: {cost.cpu_s:.1f} s of CPU, {cost.peak_mb:.0f} MB, and the queue is {statuses}")


def multiply(folder):
    """Each copy of the night is a day later and a strip of sky farther north, with other periods."""
    with closing(sqlite3.connect(folder / "store.sqlite")) as connection, connection:
        connection.execute("PRAGMA cache_size = -2000000")
        (count,) = connection.execute("SELECT count(*) FROM candidates").fetchone()
        names = [name for _, name, *_ in connection.execute("PRAGMA table_info(candidates)")]
        for night in range(1, NIGHTS):
            changed = {name: f"{name} * {1 + 0.0137 * night}" for name in PERIODS} | {
                "number": f"number + {night * count}",
                "id": "lower(hex(randomblob(16)))",
                "unit": f"unit + {night * count}",
                "mjd": f"mjd + {night}",
                "dec_deg": f"dec_deg + {STRIP_DEG * night}",
            }
            values = ", ".join(changed.get(name, name) for name in names)
            connection.execute(
                f"INSERT INTO candidates ({', '.join(names)}) SELECT {values} FROM candidates WHERE number <= {count}"
            )
            connection.execute(
                f"""INSERT INTO details SELECT {changed["number"]}, cluster, point, arrays
                    FROM details JOIN candidates USING (number) WHERE number <= {count} AND verdict != 'reject'"""
            )


def add(options, fresh):
    night, large = night_as_archive(options.folder, POOL), options.keep or fresh()
    if not large.exists():
        large.mkdir()
        shutil.copy(options.million / "store.sqlite", large)
        with ProcessPoolExecutor(1) as apart:  # A command that we start would inherit our memory.
            apart.submit(multiply, large).result()
        cost = measure("regroup", large)
        print(f"regrouping the large store: {cost.cpu_s:.0f} s of CPU, {cost.peak_mb:.0f} MB", flush=True)
    for name, folder in (("an empty store", fresh()), ("the large store", shutil.copytree(large, fresh()))):
        cost = measure("replay", night, "--out", folder)
        print(f"into {name}: {cost.wall_s:.1f} s, {cost.cpu_s:.1f} s of CPU, {cost.peak_mb:.0f} MB", flush=True)


def main():
    jobs = {"flood": flood, "add": add}
    parser = arguments(__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--million", type=Path)
    parser.add_argument("--keep", type=Path, help="Keep the store of ten million here, and use it again.")
    options = parser.parse_args()
    if options.job == "add" and not options.million:
        parser.error("`add` needs --million")
    with workspace(options.folder) as (options.folder, fresh):
        jobs[options.job](options, fresh)


if __name__ == "__main__":
    main()
