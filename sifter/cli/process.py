"""What a long-running command needs of its process: a log, and an orderly stop."""

import logging
import os
import signal
import threading
import time


def start_log() -> None:
    """Ours alone: kafka-python's log can hold a password."""
    handler = logging.StreamHandler()
    handler.formatter = logging.Formatter(
        f"%(asctime)s [{os.getpid()}] %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"
    )
    handler.formatter.converter = time.gmtime
    logging.getLogger("sifter").addHandler(handler)
    logging.getLogger("sifter").setLevel(logging.INFO)


def stop_on_signal() -> threading.Event:
    """An event that SIGINT and SIGTERM set."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # From another thread: this one may be interrupted while it holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
