"""Put a service's log, health and metrics together."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sifter.errors import SifterError
from sifter.monitoring.chronicle import Chronicle
from sifter.monitoring.events import event
from sifter.monitoring.rounds import Observe, Round
from sifter.monitoring.settings import Monitoring
from sifter.monitoring.targets import announcing
from sifter.monitoring.vitals import Vitals

log = logging.getLogger(__name__)


@contextmanager
def monitor(settings: Monitoring, service: str, model: str = "") -> Iterator[Observe]:
    """Gives the function that takes the service's rounds."""
    chronicle = Chronicle()
    with ExitStack() as stack:
        stack.callback(chronicle.sum_up)
        measure = None if settings.metrics is False else stack.enter_context(_measuring(settings, service, model))

        def observe(stage: str, done: Round) -> None:
            if measure:
                measure(stage, done)
            chronicle.observe(done)

        try:
            yield observe
        except SifterError as error:
            log.error("the %s service has failed", service, extra=event("failed", error=str(error)))
            raise


@contextmanager
def _measuring(settings: Monitoring, service: str, model: str) -> Iterator[Observe]:
    from sifter.monitoring.endpoint import serving
    from sifter.monitoring.metrics import Metrics

    metrics, unwritten = Metrics(vitals := Vitals(service, model, settings.stuck_s)), settings.target_file
    with serving(settings, vitals, metrics.registry) as address, ExitStack() as stack:
        log.info("metrics are at http://%s/metrics", address, extra=event("serving", address=address))

        def announce() -> None:
            nonlocal unwritten
            if unwritten:
                stack.enter_context(announcing(unwritten, address))
                unwritten = None

        def measure(stage: str, done: Round) -> None:
            vitals.observe(stage, done)
            metrics.observe(stage, done)
            announce()

        # A service that waits for its broker should be seen. But a copy that is about to be refused must leave the
        # first one's file alone, and a mistyped run should leave none, so these wait for their first round.
        if unwritten and service != "embedded" and not os.path.exists(unwritten):
            announce()
        yield measure
