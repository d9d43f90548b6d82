"""What a long-running command needs of its process: speed and an orderly stop."""

import ctypes
import os
import signal
import sys
import threading

# pyarrow loads the first and numba the second if they can. That takes most of a second, and sifting uses neither.
_UNUSED = ("pandas", "scipy.linalg")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Unused:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(name)


def tune_for_sifting() -> None:
    """Load no more than is needed, and keep freed memory for the next batch.

    glibc would give each large buffer back to the kernel. Faulting its pages in again is a fifth of a service's work.
    """
    sys.meta_path.insert(0, _Unused())
    if "CS_GNU_LIBC_VERSION" in os.confstr_names:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def stop_on_signal() -> threading.Event:
    """An event that SIGINT and SIGTERM set."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # From another thread: this one may be interrupted while it holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
