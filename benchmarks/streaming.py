"""Throughput, latency and idle cost of the services with a real broker, on simulated 1.17 MB files. Linux only.

    python benchmarks/streaming.py [--files 15000] [--folder DIR] [--ranks 3] [PART ...]

The parts are `whole`, `throughput`, `stages`, `lone` and `latency`. `whole` times `sifter run --kafka` from its
start to its exit, with one rank and with --ranks. `stages` runs each service alone on a backlog, and projects from that
what SKA's rate would take. The files must fit in memory. A folder under /dev/shm makes sure of that.
"""

import math
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import (
    BROKER,
    FILES,
    REPEATS,
    SIFTER,
    arguments,
    broker,
    check_verdicts,
    family,
    measure,
    night_of_files,
    read_plainly,
    tree_cpu_s,
    wait_for,
    workspace,
)
from kafka import KafkaConsumer, TopicPartition

from sifter.consumers.launch import find_mpiexec
from sifter.scoring.bundle import load_bundle

SILENCE_S = 15  # Longer than the scorers' session time-out.
PACES = {35: 120, 350: 20}  # Files a second, and for how many seconds.
SKA_RATE = 8300


class Rig(NamedTuple):
    files: list[Path]
    ranks: int
    broker_pid: int
    fresh: Callable[[], Path]


class Services:
    def __init__(self, rig: Rig, stack: ExitStack) -> None:
        self.folder, self._stack, self._ranks = rig.fresh(), stack, rig.ranks
        self.options = ["--kafka", BROKER, "--name", self.folder.name]
        self.pids = {"broker": rig.broker_pid}
        (self.folder / "incoming").mkdir(parents=True)

    def start(self, command: str, *arguments: object) -> None:
        """Returns when it has begun its work."""
        launcher = (find_mpiexec(), "-n", str(self._ranks)) if command == "cluster" else ()
        if command == "merge":
            arguments += ("--out", self.folder / "out")
        if command == "produce":
            arguments += ("--journal", self.folder / "journal.sqlite")
        log = self.folder / f"{command}.log"
        with log.open("w") as file:
            process = subprocess.Popen([*launcher, *SIFTER, command, *self.options, *map(str, arguments)], stderr=file)
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        self.pids[command] = process.pid
        wait_for(lambda: " started" in log.read_text() or process.poll() is not None, 0.01)
        if process.returncode is not None:
            sys.exit(log.read_text())

    def query(self, sql: str, *values: object) -> list[tuple]:
        with closing(sqlite3.connect(self.folder / "out/store.sqlite")) as connection:
            return connection.execute(sql, values).fetchall()

    def stored(self) -> int:
        return self.query("SELECT coalesce(max(number), 0) FROM candidates")[0][0]

    def cpu_s(self) -> dict[str, float]:
        return {name: tree_cpu_s(pid) for name, pid in self.pids.items()}


@contextmanager
def deployed(rig: Rig, consumers: tuple[str, ...] = ("score", "cluster", "merge")) -> Iterator[Services]:
    with ExitStack() as stack:
        services = Services(rig, stack)
        for command in consumers:
            services.start(command)
        yield services


def show_cpu(before: dict[str, float], after: dict[str, float], scale: float, unit: str) -> None:
    used = {name: scale * (after[name] - before[name]) for name in after}
    ours = sum(used.values()) - used["broker"]
    print(f"  {unit}:", ", ".join(f"{name} {value:.2f}" for name, value in used.items()), f"(ours together {ours:.2f})")


def drop(file: Path, folder: Path) -> None:
    """As if just written."""
    os.utime(file)
    (folder / file.name).symlink_to(file.absolute())


def whole(rig: Rig) -> None:
    """The first run is on a broker that has just started, and Java has yet to compile it."""
    night, count = rig.files[0].parent, len(rig.files)
    embedded_s = measure("run", night, "--out", expected := rig.fresh()).wall_s
    print(f"Embedded: {count / embedded_s:,.0f} a second; {check_verdicts(night, expected)}")
    for ranks in sorted({1, rig.ranks}):
        rates, cpu_ms = [], []
        for _ in range(REPEATS):
            read_plainly(rig.files)
            broker_s = tree_cpu_s(rig.broker_pid)
            cost = measure("run", night, "--out", out := rig.fresh(), "--kafka", BROKER, "--ranks", ranks)
            rates.append(f"{count / cost.wall_s:,.0f}")
            cpu_ms.append(f"{1e3 * (cost.cpu_s + tree_cpu_s(rig.broker_pid) - broker_s) / count:.2f}")
            measure("diff", "--check", "--tolerance", 0, out, expected)
        print(f"--ranks {ranks}, from start to exit: {'; '.join(rates)} a second")
        print(f"  CPU ms a candidate, with the broker's: {'; '.join(cpu_ms)}")


def throughput(rig: Rig) -> None:
    night, count = rig.files[0].parent, len(rig.files)
    for _ in range(REPEATS):
        read_plainly(rig.files)
        with deployed(rig) as services:
            services.start("produce", night)
            before = services.cpu_s()
            wait_for(lambda services=services: services.stored() == count, 0.1)
            took_s = time.time() - services.query("SELECT min(seen_ns) FROM files")[0][0] / 1e9
            print(f"{count / took_s:,.0f} candidates a second, from the first file read to the last verdict stored")
            show_cpu(before, services.cpu_s(), 1e3 / count, "CPU ms a candidate")
        print(f"  {check_verdicts(night, services.folder / 'out')}")


def stages(rig: Rig) -> None:
    """The consumers are started and then held, so that each meets its whole backlog alone and without its start."""
    count, rates, cpu_ms = len(rig.files), {}, {"broker": 0.0}
    units = math.ceil(count / load_bundle().unit_size)
    os.environ["SIFTER_KAFKA_SESSION_TIMEOUT_MS"] = "25000"
    with deployed(rig) as services, closing(KafkaConsumer(bootstrap_servers=BROKER)) as consumer, ExitStack() as held:

        def messages(topic: str) -> int:
            name = f"{services.folder.name}.{topic}"
            partitions = [TopicPartition(name, number) for number in consumer.partitions_for_topic(name)]
            return sum(consumer.end_offsets(partitions).values())

        def tell(command: str, order: signal.Signals) -> None:
            for pid in family(services.pids[command]):
                os.kill(pid, order)

        def time_alone(command: str, is_done: Callable[[], bool]) -> None:
            before = services.cpu_s()
            tell(command, signal.SIGCONT)
            rates[command] = count / wait_for(is_done)
            used = {name: 1e3 * (now - before[name]) / count for name, now in services.cpu_s().items()}
            cpu_ms[command], cpu_ms["broker"] = used[command], cpu_ms["broker"] + used["broker"]

        for command in ("score", "cluster", "merge"):
            tell(command, signal.SIGSTOP)
            held.callback(tell, command, signal.SIGCONT)
        services.start("produce", rig.files[0].parent, "--workers", 1)
        time_alone("produce", lambda: " stopped" in (services.folder / "produce.log").read_text())
        chunks = messages("candidates")
        time_alone("score", lambda: messages("scores") >= chunks)
        time_alone("cluster", lambda: messages("votes") > units)
        time_alone("merge", lambda: services.stored() == count)
    del os.environ["SIFTER_KAFKA_SESSION_TIMEOUT_MS"]
    print(check_verdicts(rig.files[0].parent, services.folder / "out"))
    for name, ms in cpu_ms.items():
        alone = (
            f"{rates[name]:,.0f} a second alone, so {math.ceil(SKA_RATE / rates[name])} of them; "
            if name in rates
            else ""
        )
        print(f"{name}: {alone}{ms:.3f} ms of CPU a candidate, so {SKA_RATE * ms / 1e3:.1f} cores at {SKA_RATE:,}")


def lone(rig: Rig) -> None:
    with deployed(rig) as services:
        incoming = services.folder / "incoming"
        services.start("produce", incoming, "--watch")
        for number, file in enumerate(rig.files[:2]):
            time.sleep(2)
            before = services.cpu_s()
            time.sleep(SILENCE_S)
            show_cpu(before, services.cpu_s(), 100 / SILENCE_S, "idle, % of a core")
            drop(file, incoming)
            score_s = wait_for(lambda: services.query("SELECT 1 FROM provisional"), 0.02)
            verdict_s = score_s + wait_for(lambda number=number: services.stored() > number)
            print(f"lone file {number + 1}: provisional score in {score_s:.1f} s, verdict in {verdict_s:.1f} s")


def latency(rig: Rig) -> None:
    for rate, seconds in PACES.items():
        with deployed(rig) as services:
            services.start("produce", services.folder / "incoming", "--watch")
            print(f"{rate} files a second for {seconds} s; seconds at the 50th, 90th and 99th percentile and at most")
            for name, waits_s in follow(services, rig.files[: rate * seconds], rate).items():
                print(f"  {name}:", *(f"{value:.1f}" for value in np.percentile(waits_s, [50, 90, 99, 100])))


def follow(services: Services, files: list[Path], rate: int) -> dict[str, list[float]]:
    dropped: dict[bytes, float] = {}
    scored: dict[bytes, float] = {}
    judged: dict[bytes, float] = {}

    def drop_all() -> None:
        started, incoming = time.monotonic(), services.folder / "incoming"
        for number, file in enumerate(files):
            time.sleep(max(started + number / rate - time.monotonic(), 0))
            dropped[bytes(incoming / file.name)] = time.monotonic()
            drop(file, incoming)

    def look() -> bool:
        waiting = services.query("SELECT path FROM provisional")
        new = services.query("SELECT path FROM candidates WHERE number > ?", len(judged))
        for times, rows in ((scored, waiting + new), (judged, new)):
            times |= {path: time.monotonic() - dropped[path] for (path,) in rows if path not in times}
        return len(judged) == len(files)

    threading.Thread(target=drop_all, daemon=True).start()
    wait_for(look, 0.1)
    return {"provisional score": list(scored.values()), "verdict": list(judged.values())}


def main() -> None:
    parts = {part.__name__: part for part in (whole, throughput, stages, lone, latency)}
    parser = arguments(__doc__)
    parser.add_argument("parts", nargs="*", choices=[[], *parts])
    parser.add_argument("--files", type=int, default=FILES)
    parser.add_argument("--ranks", type=int, default=3)
    options = parser.parse_args()
    with workspace(options.folder) as (folder, fresh):
        files = sorted(night_of_files(folder, options.files).glob("*.pfd"))
        with broker(fresh()) as pid:
            print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}, {options.ranks} ranks")
            for name in options.parts or parts:
                parts[name](Rig(files, options.ranks, pid, fresh))


if __name__ == "__main__":
    main()
