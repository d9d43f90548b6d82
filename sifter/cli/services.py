"""The services one by one, for a cluster. Each runs until SIGINT or SIGTERM, or until a finite input ends."""

import logging
import threading
from typing import TYPE_CHECKING, Annotated

import typer

from sifter.base.errors import SifterError
from sifter.base.imports import do_without_pandas
from sifter.base.log import event, start_log
from sifter.cli.options import EXIT_QUARANTINED, takes_spec
from sifter.cli.process import keep_freed_memory, stop_on_signal
from sifter.spec.run import RunSpec

if TYPE_CHECKING:
    from sifter.consumers.jobs import Groups
    from sifter.scoring.bundle import Bundle


@takes_spec
def produce(spec: RunSpec) -> None:
    """Read candidates and send them to Kafka. Started again, it sends only what is new."""
    stop = _begin("producer", spec)
    from sifter.consumers.service import load_model, serve
    from sifter.formats.names import describe_passed_over
    from sifter.producers import kafka
    from sifter.producers.choice import open_producer

    bundle = load_model(spec)
    producer = open_producer(spec, bundle)
    serve("producer", kafka.rounds(spec, bundle, producer, stop), spec.metrics, bundle.identity)
    if producer.counts.passed_over:
        others = describe_passed_over(producer.counts.passed_over)
        logging.getLogger(__name__).info("passed over: %s", others, extra=event("passed_over", files=others))
    if producer.counts.shortfall:
        raise SifterError(producer.counts.shortfall)
    if producer.counts.quarantined:
        raise typer.Exit(EXIT_QUARANTINED)


@takes_spec
def score(spec: RunSpec) -> None:
    """Score candidates with the CNN. Start more to go faster."""
    stop = _begin("scorer", spec)
    from sifter.consumers import scorer
    from sifter.consumers.service import load_model, serve

    bundle = load_model(spec)
    serve("scorer", scorer.rounds(spec, bundle, stop), spec.metrics, bundle.identity)


@takes_spec
def cluster(spec: RunSpec) -> None:
    """Fuse and cluster windows of candidates. Start it as `mpiexec -n N sifter cluster ...`."""
    stop = _begin("clusterer", spec)
    from sifter.consumers.launch import MPI_HINT
    from sifter.consumers.service import load_model, serve

    try:
        from sifter.consumers.ranks import run_rank
    except (ImportError, RuntimeError):  # mpi4py raises the second if it finds no MPI library.
        raise SifterError(MPI_HINT) from None

    def dispatch(bundle: "Bundle", groups: "Groups") -> None:
        from sifter.consumers import dispatcher

        serve("clusterer", dispatcher.rounds(spec, bundle, groups, stop), spec.metrics, bundle.identity)

    run_rank(lambda: load_model(spec), spec.team.group_size, dispatch)


@takes_spec
def merge(spec: RunSpec) -> None:
    """Join scores and votes into verdicts, store them in DIR and publish them, and keep DIR's tables current."""
    stop = _begin("merger", spec)
    from sifter.consumers import merger
    from sifter.consumers.service import load_model, serve
    from sifter.monitoring.targets import target_file
    from sifter.pipeline.results import ResultFolder

    bundle = load_model(spec)
    folder = ResultFolder(spec, bundle.identity)
    spec = spec.changed({"metrics.file": spec.metrics.file or target_file(spec.out, "merger")})
    serve("merger", merger.rounds(spec, bundle, folder, stop), spec.metrics, bundle.identity)


@takes_spec
def archive(
    spec: RunSpec,
    follow: Annotated[bool, typer.Option("--follow/--drain", help="Run on, or end with what Kafka holds now.")] = True,
) -> None:
    """Copy the stream of candidates from Kafka into an archive, for `sifter replay`."""
    stop = _begin("archiver", spec)
    from sifter.consumers import archiver
    from sifter.consumers.service import serve

    assert spec.results.archive
    serve("archiver", archiver.rounds(spec.kafka, spec.results.archive, follow, stop), spec.metrics)


def _begin(service: str, spec: RunSpec) -> threading.Event:
    """Set up the process before the libraries load, so that a signal that comes meanwhile is not missed."""
    start_log(service, spec.log.format, spec.log.level)
    keep_freed_memory()
    do_without_pandas()
    return stop_on_signal()
