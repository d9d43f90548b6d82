"""What a long-running command needs of its process: a log, a quick start and an orderly stop."""

import logging
import os
import signal
import sys
import threading
import time


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def start_log() -> None:
    """Ours alone: kafka-python's log can hold a password."""
    handler = logging.StreamHandler()
    handler.formatter = logging.Formatter(
        f"%(asctime)s [{os.getpid()}] %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"
    )
    handler.formatter.converter = time.gmtime
    logging.getLogger("sifter").addHandler(handler)
    logging.getLogger("sifter").setLevel(logging.INFO)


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
