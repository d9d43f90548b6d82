"""What the speed benchmarks share: simulated nights, timed commands, checks of the verdicts, and a broker."""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
SIFTER = [sys.executable, "-m", "sifter"]
BROKER = "127.0.0.1:19392"
FILES = 15_000  # Of 1.17 MB, which 24 GB of memory can hold.
REPEATS = 3
SEED, ARCHIVE_SEED = 2027, 20270102


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float  # User and system, of the command and all that it started.
    peak_mb: float  # Of its largest process.


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, help="Keep the simulated input here, and use it again.")
    return parser


@contextmanager
def workspace(folder: Path | None) -> Iterator[tuple[Path, Callable[[], Path]]]:
    """The folder for inputs, and a function that names a new scratch path."""
    with TemporaryDirectory() as scratch:
        paths = (Path(scratch, str(number)) for number in range(10**6))
        yield folder or next(paths), lambda: next(paths)


def measure(*words: object, program: list[str] = SIFTER) -> Cost:
    Path("/proc/self/clear_refs").write_text("5")  # Forget our own peak of memory, which a child would inherit.
    started = time.perf_counter()
    process = subprocess.Popen([*program, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    log = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{words[0]} failed:\n{log.decode()}")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def wait_for(condition: Callable[[], object], every_s: float = 0.05) -> float:
    """Returns how long it took."""
    started = time.monotonic()
    while not condition():
        if time.monotonic() - started > 300:
            raise TimeoutError
        time.sleep(every_s)
    return time.monotonic() - started


def night_of_files(folder: Path, count: int, parts: int = 64, bands: int = 32, bins: int = 64) -> Path:
    """The default shape is prepfold's, of 1.17 MB."""
    night = folder / f"{count}-{parts}x{bands}x{bins}"
    if not (night / "truth.csv").exists():
        shape = "--parts", parts, "--bands", bands, "--bins", bins
        measure("simulate", "--out", night, "-n", count, "--seed", SEED, "--pulsars", min(count // 25, 12), *shape)
    return night


def night_as_archive(folder: Path, count: int) -> Path:
    night = folder / f"{count}-archive"
    if not (night / "_truth.csv").exists():
        measure("simulate", "--archive", night, "-n", count, "--seed", ARCHIVE_SEED)
    return night


def read_plainly(paths: list[Path], clock: Callable[[], float] = time.process_time, offsets=(0, 2048)) -> float:
    """Seconds to read every file into one reused buffer, at the faster of two offsets (see formats/files.py)."""
    space, times = memoryview(bytearray(32 << 20)), []
    for offset in offsets:
        started = clock()
        for path in paths:
            with open(path, "rb", buffering=0) as file:
                file.readinto(space[offset:])
        times.append(clock() - started)
    return min(times)


def check_verdicts(night: Path, out: Path, least_recall=0.9, most_false=0.005, passing="accept") -> str:
    """Ends the benchmark unless each candidate has one verdict, and the verdicts are good."""

    def rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
        with path.open(newline="") as file:
            yield from ((os.path.basename(row["path"]).split(".pfd")[0], row) for row in csv.DictReader(file))

    truth = {name: (row["label"], float(row["snr"] or 0)) for name, row in rows(next(night.glob("*truth.csv")))}
    verdicts = [(name, row["verdict"]) for name, row in rows(out / "verdicts.csv")]
    if sorted(truth) != sorted(name for name, _ in verdicts):
        sys.exit(f"{len(truth):,} candidates have {len(verdicts):,} verdicts")
    accepted = [truth[name] for name, verdict in verdicts if verdict == passing]
    bright, found = (sum(label == "pulsar" and snr >= 12 for label, snr in some) for some in (truth.values(), accepted))
    false = sum(label != "pulsar" for label, _ in accepted)
    summary = f"{found:,} of {bright:,} pulsar folds from S/N 12 got `{passing}`, and {false:,} others"
    if found < least_recall * bright or false > most_false * len(truth) + 2:
        sys.exit(f"poor verdicts: {summary}")
    return summary


@contextmanager
def broker(data: Path) -> Iterator[int]:
    """Apache Kafka at BROKER. Gives its process id."""
    environment = os.environ | {"KAFKA_PORT": BROKER.partition(":")[2], "KAFKA_DATA": str(data)}

    def tell(order: str) -> None:
        subprocess.run([ROOT / "deploy/kafka/kafka.sh", order], env=environment, check=True, stdout=subprocess.DEVNULL)

    tell("start")
    try:
        yield int((data / "pid").read_text())
    finally:
        tell("stop")


def family(pid: int) -> Iterator[int]:
    """A process and its descendants."""
    yield pid
    with suppress(FileNotFoundError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from family(int(child))


def tree_cpu_s(pid: int) -> float:
    """Of that family. One that has ended keeps its figures until it is waited for, and then its parent has them."""
    ticks = 0
    for member in family(pid):
        with suppress(FileNotFoundError):
            ticks += sum(map(int, Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")
