"""Replay a simulated night of a million candidates and one of a tenth of that, embedded and through Kafka and MPI.

    python benchmarks/scale.py [--count 1000000] [--ranks 3] [--folder DIR]

A million takes 25 minutes of CPU to simulate, and 20 GB of disk for the archive and the broker.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from harness import BROKER, Cost, arguments, broker, check_verdicts, measure, night_as_archive, tree_cpu_s, workspace


def report(label: str, count: int, cost: Cost, night: Path, out: Path) -> None:
    with closing(sqlite3.connect(out / "store.sqlite")) as connection:
        assert connection.execute("SELECT count(*) FROM candidates").fetchone() == (count,)
    sources = len((out / "sources.csv").read_text().splitlines()) - 1
    store_gb = (out / "store.sqlite").stat().st_size / 1e9
    print(
        f"{label}, {count:,}: {cost.wall_s:.0f} s, {1e3 * cost.wall_s / count:.3f} ms each and "
        f"{1e3 * cost.cpu_s / count:.3f} of CPU; largest process {cost.peak_mb:.0f} MB; "
        f"store {store_gb:.2f} GB; {sources:,} sources; {check_verdicts(night, out)}",
        flush=True,
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--ranks", type=int, default=3)
    options = parser.parse_args()
    with workspace(options.folder) as (folder, fresh):
        for count in (options.count // 10, options.count):
            night, embedded, streamed, data = night_as_archive(folder, count), fresh(), fresh(), fresh()
            report("embedded", count, measure("replay", night, "--out", embedded), night, embedded)
            with broker(data) as pid:
                before_s = tree_cpu_s(pid)
                cost = measure("replay", night, "--out", streamed, "--kafka", BROKER, "--ranks", options.ranks)
                cost = cost._replace(cpu_s=cost.cpu_s + tree_cpu_s(pid) - before_s)
            report("Kafka and MPI", count, cost, night, streamed)
            measure("diff", "--check", "--tolerance", 0, embedded, streamed)
            for path in (embedded, streamed, data):
                shutil.rmtree(path)


if __name__ == "__main__":
    main()
