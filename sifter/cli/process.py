"""What a long-running command needs of its process: a quick start and an orderly stop."""

import signal
import sys
import threading


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def shun_pandas() -> None:
    """pyarrow loads it at the first message if it can, which takes half a second and is of no use here."""
    sys.meta_path.insert(0, _NoPandas())


def stop_on_signal() -> threading.Event:
    """An event that SIGINT and SIGTERM set."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # From another thread: this one may be interrupted while it holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
