"""What monitoring costs: the CPU time spent in it, as a share of a run's.

Runs with and without it differ by less than they vary, so this times the monitoring itself: every round that it is
given, and a scrape every 10 s.
"""

import argparse
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

from prometheus_client.utils import floatToGoString

from sifter.consumers import dispatcher, merger, scorer
from sifter.consumers.jobs import Alone
from sifter.monitoring.embedded import EmbeddedRounds
from sifter.monitoring.monitor import monitor
from sifter.monitoring.rounds import CLUSTER, MERGE, READ, SCORE, Observe, Round
from sifter.monitoring.targets import announced, target_file
from sifter.pipeline import embedded
from sifter.pipeline.results import ResultFolder
from sifter.producers import kafka as producer
from sifter.producers.folder import FolderProducer
from sifter.producers.simulator.files import write_night
from sifter.producers.simulator.night import plan_night
from sifter.producers.simulator.setups import Shape
from sifter.scoring.bundle import Bundle, load_bundle
from sifter.spec.run import Input, Metrics, RunSpec

SCRAPE_EVERY_S, SCRAPES = 10.0, 50


def measure(service: str, last_stage: str, count: int, work: Callable[[Observe], object]) -> None:
    spent_s = 0.0

    def timed(stage: str, done: Round) -> None:
        nonlocal spent_s
        started = time.thread_time()
        observe(stage, done)
        spent_s += time.thread_time() - started

    with tempfile.TemporaryDirectory() as folder:
        settings = Metrics(port=0, file=target_file(Path(folder), service))
        with monitor(settings, service) as observe:
            started = time.process_time()
            work(timed)
            total_s = time.process_time() - started
            url, client = f"http://{announced(Path(folder))[service]}/metrics", build_opener(ProxyHandler({}))
            started = time.process_time() - time.thread_time()  # The server's threads alone.
            for _ in range(SCRAPES):
                text = client.open(url).read().decode()
            scrape_s = (time.process_time() - time.thread_time() - started) / SCRAPES
    assert f'sifter_candidates_out_total{{stage="{last_stage}"}} {floatToGoString(count)}\n' in text, text
    print(
        f"{service:<10}{1e6 * total_s / count:>8.0f}{1e6 * spent_s / count:>12.2f}{1e3 * scrape_s:>12.2f}"
        f"{spent_s / total_s + scrape_s / SCRAPE_EVERY_S:>9.2%}"
    )


def drive(stage: str, rounds: Iterator[Round], count: int, stop: threading.Event, observe: Observe) -> None:
    for done in rounds:
        observe(stage, done)
        if (count := count - done.given) <= 0 and stage != READ:
            stop.set()


def sift_embedded(spec: RunSpec, bundle: Bundle, observe: Observe) -> None:
    """The run reports to our timed monitor, in place of its own."""
    with patch.object(embedded, "monitor_embedded_run", lambda *_: nullcontext(EmbeddedRounds(observe, 1, False))):
        embedded.sift(spec, bundle)


def measure_services(spec: RunSpec, bundle: Bundle, count: int) -> None:
    """One after another in this process, each flat out."""
    spec = spec.changed({"kafka.name": f"bench-{secrets.token_hex(4)}", "kafka.retention_hours": 1})
    stop = threading.Event()
    for service, stage, rounds in (
        ("producer", READ, producer.rounds(spec, bundle, FolderProducer(spec.input.paths), stop)),
        ("scorer", SCORE, scorer.rounds(spec, bundle, stop)),
        ("clusterer", CLUSTER, dispatcher.rounds(spec, bundle, Alone(bundle), stop)),
        ("merger", MERGE, merger.rounds(spec, bundle, ResultFolder(spec, bundle.identity), stop)),
    ):
        stop.clear()
        measure(service, stage, count, partial(drive, stage, rounds, count, stop))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=8192, help="simulated files")
    parser.add_argument("--kafka", metavar="HOST:PORT", help="measure the services too")
    arguments, bundle = parser.parse_args(), load_bundle()
    with tempfile.TemporaryDirectory() as name:
        folder, count = Path(name), arguments.n
        # Small files are the quickest to read, which makes monitoring's share the largest.
        write_night(plan_night(count, 1, None, Shape(16, 16, 64)), folder / "night")
        spec = RunSpec(Input((str(folder / "night"),), workers=1, journal=folder / "journal.sqlite"))
        embedded.sift(spec.changed({"results.folder": folder / "warm"}), bundle)
        print("CPU time: us a candidate, of them monitoring; ms a scrape; monitoring's share")
        measure(
            "embedded", MERGE, count, partial(sift_embedded, spec.changed({"results.folder": folder / "out"}), bundle)
        )
        if arguments.kafka:
            measure_services(
                spec.changed({"results.folder": folder / "merged", "kafka.servers": arguments.kafka}), bundle, count
            )


if __name__ == "__main__":
    main()
