"""The options that every long-running command has: its settings file, its metrics and its log."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from sifter.cli.options import MetricsPort, StuckAfter
from sifter.cli.settings import Config
from sifter.monitoring.settings import LogFormat, LogLevel, Monitoring


def _options(
    config: Config = None,
    metrics: Annotated[
        bool | None,
        typer.Option("--metrics/--no-metrics", help="Serve /metrics and /health.  [default: with --watch or --kafka]"),
    ] = None,
    metrics_host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. There is no password.")
    ] = Monitoring.host,
    metrics_port: MetricsPort = None,
    metrics_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write that address here, for Prometheus.  [default: in --out's targets]"),
    ] = None,
    stuck_after: StuckAfter = Monitoring.stuck_s,
    log_format: Annotated[LogFormat, typer.Option(help="One line an event, either way.")] = Monitoring.log_format,
    log_level: Annotated[LogLevel, typer.Option(help="The least that is logged.")] = Monitoring.log_level,
) -> Monitoring:
    if metrics is None and (metrics_port is not None or metrics_file):
        metrics = True
    return Monitoring(metrics, metrics_host, metrics_port, metrics_file, stuck_after, log_format, log_level)


def monitored(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options in place of its `monitoring` parameter, which receives them."""
    added, signature = inspect.signature(_options).parameters, inspect.signature(command)

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        monitoring = _options(**{name: given.pop(name) for name in added})
        command(**given, monitoring=monitoring)

    parameters = [*(p for p in signature.parameters.values() if p.name != "monitoring"), *added.values()]
    with_options.__dict__["__signature__"] = signature.replace(parameters=parameters)
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options
