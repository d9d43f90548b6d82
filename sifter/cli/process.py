"""What a long-running command needs of its process: speed and an orderly stop."""

import ctypes
import os
import signal
import threading
from queue import SimpleQueue

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # These are from glibc's malloc.h.
_STDERR, _SHOW_CURSOR = 2, b"\x1b[?25h"


def keep_freed_memory() -> None:
    """glibc would give each large buffer back to the kernel. Faulting it in again is a fifth of a service's work."""
    if "CS_GNU_LIBC_VERSION" in os.confstr_names:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def stop_on_signal() -> threading.Event:
    """An event that SIGINT and SIGTERM set."""
    stop, signals = threading.Event(), SimpleQueue[int]()

    def relay() -> None:
        signals.get()
        stop.set()

    # A signal may interrupt this thread while it holds any lock. A SimpleQueue alone is safe to use then.
    threading.Thread(target=relay, daemon=True).start()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.put(number))
    return stop


def exit_on_ctrl_c() -> None:
    """For a job that loses nothing by being killed. A KeyboardInterrupt can be swallowed, as it is in numba's hooks."""

    def leave(number: int, _: object) -> None:
        if os.isatty(_STDERR):
            os.write(_STDERR, _SHOW_CURSOR + b"\n")  # The progress bar has hidden it.
        os._exit(128 + number)

    signal.signal(signal.SIGINT, leave)
