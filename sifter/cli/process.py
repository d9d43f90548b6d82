"""What a long-running command needs of its process: speed and an orderly stop."""

import ctypes
import os
import signal
import threading

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # These are from glibc's malloc.h.


def keep_freed_memory() -> None:
    """glibc would give each large buffer back to the kernel. Faulting it in again is a fifth of a service's work."""
    if "CS_GNU_LIBC_VERSION" in os.confstr_names:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def stop_on_signal() -> threading.Event:
    """An event that SIGINT and SIGTERM set."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Another thread sets the event, since the signal may interrupt this one while it holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
