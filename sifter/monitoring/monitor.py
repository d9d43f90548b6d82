"""Put a service's log, health and metrics together."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from secrets import token_hex

from sifter.base.errors import SifterError
from sifter.base.log import event
from sifter.monitoring.health import Health
from sifter.monitoring.heartbeat import beating
from sifter.monitoring.rounds import Observe, Round
from sifter.monitoring.summary import SummaryLog
from sifter.monitoring.targets import announcing
from sifter.spec.run import Metrics

log = logging.getLogger(__name__)


@contextmanager
def monitor(settings: Metrics, service: str, model: str = "") -> Iterator[Observe]:
    """Gives the function that takes the service's rounds."""
    summary = SummaryLog()
    with ExitStack() as stack:
        stack.callback(summary.sum_up)
        measure = None if settings.enabled is False else stack.enter_context(_measuring(settings, service, model))

        def observe(stage: str, done: Round) -> None:
            if measure:
                measure(stage, done)
            summary.observe(done)

        try:
            yield observe
        except SifterError as error:
            log.error("the %s service has failed", service, extra=event("failed", error=str(error)))
            raise


@contextmanager
def _measuring(settings: Metrics, service: str, model: str) -> Iterator[Observe]:
    from sifter.monitoring.endpoint import serving
    from sifter.monitoring.metrics import ServiceMetrics

    health = Health(service, model, settings.stuck_after_s)
    metrics, token = ServiceMetrics(health), token_hex(8)
    with (
        serving(settings, health, metrics.registry, token) as address,
        announcing(settings.file, address, token) as confirm,
        beating(settings.file, token, health.report),
    ):
        log.info("metrics are at http://%s/metrics", address, extra=event("serving", address=address))

        def measure(stage: str, done: Round) -> None:
            health.observe(stage, done)
            metrics.observe(stage, done)
            confirm()

        yield measure
