"""The watcher alone, over a million empty files that count as known: in folders of 1,000, and then all in one."""

import os
import threading
import time
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from harness import wait_for

from sifter.base.idle import IDLE
from sifter.producers.watch import WatchProducer

CROWD = 1_000_000


def main() -> None:
    for folders in (CROWD // 1000, 1):
        with TemporaryDirectory() as top:
            for number in range(CROWD):
                if number < folders:
                    os.mkdir(f"{top}/{number}")
                os.mknod(f"{top}/{number % folders}/old{number}.pfd")
            history = SimpleNamespace(has_file=lambda file: "/new" not in file.path)
            looks = WatchProducer([top], 60).batches(history, threading.Event())
            first_s = wait_for(lambda looks=looks: next(looks) is IDLE)
            shares = []
            for seconds in (15, 10):  # The first lets the fresh folders settle.
                cpu_s, started = time.process_time(), time.monotonic()
                while time.monotonic() - started < seconds:
                    next(looks)
                shares.append((time.process_time() - cpu_s) / (time.monotonic() - started))
            os.mknod(f"{top}/0/new.pfd")
            found_s = wait_for(lambda looks=looks: next(looks) is not IDLE, 0)
            print(
                f"{CROWD:,} files in {folders:,} folders: first look {first_s:.1f} s, idle {shares[-1]:.1%} of a core, "
                f"a new file found in {found_s:.1f} s"
            )


if __name__ == "__main__":
    main()
