"""Throughput, latency and idle cost of the services with a real broker, on simulated 1.17 MB files. Linux only.

    python benchmarks/streaming.py [--night DIR] [--ranks N] [throughput] [lone] [latency] [crowd]

The night takes 10 GB, and is read from the page cache if it stays there. `--night` keeps it for the next time; a folder
under /dev/shm takes the disk out of the figures.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sifter.consumers.launch import find_mpiexec

KAFKA_SH = Path(__file__).parent.parent / "deploy/kafka/kafka.sh"
SIFTER = [sys.executable, "-m", "sifter"]
PORT = 19392
FILES = 8192
SILENCE_S = 15  # Longer than the scorers' session time-out.
PACES = {35: 120, 350: 20}  # Files a second, and for how many seconds.
CROWD = 1_000_000


class Services:
    def __init__(self, work: Path, name: str, stack: ExitStack) -> None:
        self.folder, self._stack = work / name, stack
        self.options = ["--kafka", f"127.0.0.1:{PORT}", "--name", name]
        self.pids = {"broker": int((work / "kafka/pid").read_text())}
        (self.folder / "incoming").mkdir(parents=True)

    def start(self, command: str, *arguments: object, launcher: tuple[str, ...] = ()) -> None:
        """Returns when it has begun its work."""
        log = self.folder / f"{command}.log"
        with log.open("w") as file:
            process = subprocess.Popen([*launcher, *SIFTER, command, *self.options, *map(str, arguments)], stderr=file)
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        self.pids[command] = process.pid
        wait_for(lambda: " started" in log.read_text() or process.poll() is not None, 0.01)
        if process.returncode is not None:
            sys.exit(log.read_text())

    def produce(self, *arguments: object) -> None:
        self.start("produce", *arguments, "--journal", self.folder / "journal.sqlite")

    def query(self, sql: str, *values: object) -> list[tuple]:
        with closing(sqlite3.connect(self.folder / "out/store.sqlite")) as connection:
            return connection.execute(sql, values).fetchall()

    def stored(self) -> int:
        return self.query("SELECT coalesce(max(number), 0) FROM candidates")[0][0]

    def cpu_s(self) -> dict[str, float]:
        return {name: tree_cpu_s(pid) for name, pid in self.pids.items()}


@contextmanager
def consumers(work: Path, name: str, ranks: int) -> Iterator[Services]:
    with ExitStack() as stack:
        services = Services(work, name, stack)
        services.start("score")
        services.start("cluster", launcher=(find_mpiexec(), "-n", str(ranks)))
        services.start("merge", "--out", services.folder / "out")
        yield services


def tree_cpu_s(pid: int) -> float:
    """Of a process and its descendants. One that has ended keeps its figures until it is waited for."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(tree_cpu_s(int(child)) for child in children)


def disk_read_gb() -> float:
    return int(dict(map(str.split, Path("/proc/vmstat").read_text().splitlines()))["pgpgin"]) * 1024 / 1e9


def wait_for(condition: Callable[[], object], every_s: float = 0.05) -> float:
    """Returns how long it took."""
    started = time.monotonic()
    while not condition():
        if time.monotonic() - started > 300:
            raise TimeoutError
        time.sleep(every_s)
    return time.monotonic() - started


def show_cpu(before: dict[str, float], after: dict[str, float], scale: float, unit: str) -> None:
    used = {name: scale * (after[name] - before[name]) for name in after}
    ours = sum(used.values()) - used["broker"]
    print(f"  {unit}:", ", ".join(f"{name} {value:.2f}" for name, value in used.items()), f"(ours together {ours:.2f})")


def drop(file: Path, folder: Path) -> None:
    """As if just written."""
    os.utime(file)
    (folder / file.name).symlink_to(file.absolute())


def throughput(work: Path, files: list[Path], ranks: int) -> None:
    for readers in (1, 2):
        print(f"--workers {readers}: ", end="")
        carry(work, files, ranks, readers)


def carry(work: Path, files: list[Path], ranks: int, readers: int) -> None:
    with consumers(work, f"throughput-{readers}", ranks) as services:
        for file in files:
            file.read_bytes()
        services.produce(files[0].parent, "--workers", readers)
        before, disk_gb = services.cpu_s(), disk_read_gb()
        wait_for(lambda: services.stored() == len(files))
        took_s = time.time() - services.query("SELECT min(seen_ns) FROM files")[0][0] / 1e9
        print(f"{len(files) / took_s:,.0f} candidates a second, from the first file read to the last verdict stored")
        show_cpu(before, services.cpu_s(), 1e3 / len(files), "CPU ms a candidate")
        print(f"  {disk_read_gb() - disk_gb:.1f} GB came from the disk and not from memory")


def lone(work: Path, files: list[Path], ranks: int) -> None:
    with consumers(work, "lone", ranks) as services:
        incoming = services.folder / "incoming"
        services.produce(incoming, "--watch")
        for number, file in enumerate(files[:2]):
            time.sleep(2)
            before = services.cpu_s()
            time.sleep(SILENCE_S)
            show_cpu(before, services.cpu_s(), 100 / SILENCE_S, "idle, % of a core")
            drop(file, incoming)
            score_s = wait_for(lambda: services.query("SELECT 1 FROM provisional"), 0.02)
            verdict_s = score_s + wait_for(lambda number=number: services.stored() > number)
            print(f"lone file {number + 1}: provisional score in {score_s:.1f} s, verdict in {verdict_s:.1f} s")


def latency(work: Path, files: list[Path], ranks: int) -> None:
    for rate, seconds in PACES.items():
        with consumers(work, f"latency-{rate}", ranks) as services:
            services.produce(services.folder / "incoming", "--watch")
            print(f"{rate} files a second for {seconds} s; seconds at the 50th, 90th and 99th percentile and at most")
            for name, waits_s in follow(services, files[: rate * seconds], rate).items():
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


def crowd(work: Path, *_: object) -> None:
    """The watcher alone, on empty files that count as known, in folders of 1,000 and then all in one."""
    from sifter.producers.watch import Watcher

    for folders in (CROWD // 1000, 1):
        with TemporaryDirectory(dir=work) as top:
            for number in range(CROWD):
                if number < folders:
                    os.mkdir(f"{top}/{number}")
                os.mknod(f"{top}/{number % folders}/old{number}.pfd")
            looks = Watcher([top], 60, lambda file: "/new" not in file.path).batches(threading.Event())
            first_s = wait_for(lambda looks=looks: next(looks) is None)
            shares = []
            for seconds in (15, 10):  # The first lets the fresh folders settle.
                cpu_s, started = time.process_time(), time.monotonic()
                while time.monotonic() - started < seconds:
                    next(looks)
                shares.append((time.process_time() - cpu_s) / (time.monotonic() - started))
            os.mknod(f"{top}/0/new.pfd")
            found_s = wait_for(lambda looks=looks: next(looks), 0)
            print(
                f"{CROWD:,} files in {folders:,} folders: first look {first_s:.1f} s, idle {shares[-1]:.1%} of a core, "
                f"a new file found in {found_s:.1f} s"
            )


def main() -> None:
    parts = {part.__name__: part for part in (throughput, lone, latency, crowd)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[[], *parts])
    parser.add_argument("--night", type=Path)
    parser.add_argument("--ranks", type=int, default=3)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        work, chosen = Path(folder), arguments.parts or list(parts)
        night = arguments.night or work / "night"
        if not night.exists() and chosen != ["crowd"]:
            subprocess.run([*SIFTER, "simulate", "--out", night, "-n", str(FILES), "--parts", "64"], check=True)
        environment = os.environ | {"KAFKA_PORT": str(PORT), "KAFKA_DATA": str(work / "kafka")}
        subprocess.run([KAFKA_SH, "start"], env=environment, check=True)
        try:
            print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}, {arguments.ranks} ranks")
            for name in chosen:
                parts[name](work, sorted(night.glob("*.pfd")), arguments.ranks)
        finally:
            subprocess.run([KAFKA_SH, "stop"], env=environment, check=True)


if __name__ == "__main__":
    main()
