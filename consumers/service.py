"""The one loop that every service runs in.

A service is a generator. Each round it consumes, computes, produces, waits for Kafka's acknowledgement and commits,
in that order, and then yields a `Round`. An idle service yields too, about twice a second.
"""

import gc
import logging
import time
from collections.abc import Iterator

from sifter.base.log import event
from sifter.monitoring.monitor import monitor
from sifter.monitoring.rounds import ARCHIVE, CLUSTER, MERGE, READ, SCORE, Round
from sifter.scoring.bundle import Bundle, load_bundle
from sifter.spec.run import Metrics, RunSpec

_STAGES = {"producer": READ, "scorer": SCORE, "clusterer": CLUSTER, "merger": MERGE, "archiver": ARCHIVE}
# Each of kafka-python's time-outs leaves a cycle that holds its callers' frames, and so their messages. Python looks
# for cycles by the count of objects and not by their size, so they would pile up all night.
_COLLECT_S = 2.0

log = logging.getLogger(__name__)


def load_model(spec: RunSpec) -> Bundle:
    bundle = load_bundle(spec.model.bundle)
    if not bundle.cnn:
        from sifter.producers.choice import refuse_streaming_of_tables  # This loads every file format's reader.

        refuse_streaming_of_tables(spec)
    return bundle


def serve(service: str, rounds: Iterator[Round], settings: Metrics, model: str = "") -> None:
    """Run a service until it ends, which it does after the round in which its `stop` is set."""
    name, given = "dispatcher" if service == "clusterer" else service, 0  # Each other rank logs for itself.
    collected_at = time.monotonic()
    with monitor(settings, service, model) as observe:
        for number, done in enumerate(rounds):
            observe(_STAGES[service], done)
            if not number:
                log.info("%s started", name, extra=event("started", model=model or None))
                gc.freeze()  # What is loaded by now stays, and need not be searched again.
            if time.monotonic() - collected_at >= _COLLECT_S:
                gc.collect()
                collected_at = time.monotonic()
            given += done.given
    log.info("%s stopped after %s candidates", name, f"{given:,}", extra=event("stopped", candidates=given))
