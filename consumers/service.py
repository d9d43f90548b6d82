"""The one loop that every service runs in.

A service is a generator. Each round it consumes, computes, produces, waits for Kafka's acknowledgement and commits,
in that order, and then yields a `Round`. An idle service yields too, about twice a second.
"""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

log = logging.getLogger(__name__)


class Round(NamedTuple):
    taken: int = 0  # Candidates in.
    given: int = 0  # Candidates out, and acknowledged.
    held: int = 0  # Candidates that wait in this service.
    lag: int = 0  # Messages that wait for it in Kafka.


def serve(name: str, rounds: Iterator[Round], observe: Callable[[Round], None] = lambda _: None) -> None:
    """Run a service until it ends, which it does after the round in which its `stop` is set."""
    given = 0
    for number, done in enumerate(rounds):
        if not number:
            log.info("%s started", name)
        given += done.given
        observe(done)
    log.info("%s stopped after %s candidates", name, f"{given:,}")
