"""The one loop that every service runs in.

A service is a generator. Each round it consumes, computes, produces, waits for Kafka's acknowledgement and commits,
in that order, and then yields a `Round`. An idle service yields too, about twice a second.
"""

import logging
from collections.abc import Iterator

from sifter.monitoring.events import event
from sifter.monitoring.monitor import monitor
from sifter.monitoring.rounds import ARCHIVE, CLUSTER, MERGE, READ, SCORE, Round
from sifter.monitoring.settings import Monitoring

_STAGES = {"producer": READ, "scorer": SCORE, "clusterer": CLUSTER, "merger": MERGE, "archiver": ARCHIVE}

log = logging.getLogger(__name__)


def serve(service: str, rounds: Iterator[Round], monitoring: Monitoring, model: str = "") -> None:
    """Run a service until it ends, which it does after the round in which its `stop` is set."""
    name, given = "dispatcher" if service == "clusterer" else service, 0  # The other ranks speak for themselves.
    with monitor(monitoring, service, model) as observe:
        for number, done in enumerate(rounds):
            observe(_STAGES[service], done)
            if not number:
                log.info("%s started", name, extra=event("started", model=model or None))
            given += done.given
    log.info("%s stopped after %s candidates", name, f"{given:,}", extra=event("stopped", candidates=given))
