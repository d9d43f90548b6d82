"""Any input as batches of records."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile

import numpy as np

from sifter.formats.fold import Fold, Header
from sifter.formats.names import beam_pattern
from sifter.producers.folder import check_paths, count_files, describe, find_files, in_batches
from sifter.producers.inputs import Files, Input, Tally
from sifter.producers.watch import Watcher
from sifter.reduction.record import reduce
from sifter.stream import Batch, Entry

# Gives each batch its records, as `reading.load` does, and passes lulls on: `Workers.follow` with its function.
Load = Callable[[Iterable[Batch | None]], Iterable[Batch | None]]


def check_input(source: Input) -> Tally:
    """Raises if the input cannot be used."""
    if not isinstance(source, Files):
        from sifter.producers.replay import count_rows

        return Tally(count_rows(source))
    beams_of(source)
    check_paths(source.paths)
    return Tally(0 if source.watch else count_files(source.paths))


def beams_of(source: Input) -> re.Pattern[str]:
    return beam_pattern(source.beam_pattern if isinstance(source, Files) else None)


def take_in(
    source: Input,
    load: Load,
    is_known: Callable[[Entry], bool],
    cursor: Callable[[str], str],
    tally: Tally,
    stop: threading.Event,
) -> Iterator[Batch | None]:
    """What is new in the input, until it ends or `stop` is set. None is a lull: nothing more is ready."""

    def new_files(paths: Iterable[str]) -> Iterator[Entry]:
        for file in map(describe, find_files(paths)):
            if is_known(file):
                tally.known += 1
            else:
                yield file

    def until_stopped(batches: Iterable[Batch | None]) -> Iterable[Batch | None]:
        return load(takewhile(lambda _: not stop.is_set(), batches))

    if not isinstance(source, Files):
        from sifter.producers.replay import replay_batches

        batches = until_stopped(replay_batches(source, cursor, stop))
    elif source.watch:
        _warm_up()
        watcher = Watcher(source.paths, source.watch.patience_s, is_known)
        batches = (batch and watcher.hold_back(batch) for batch in until_stopped(watcher.batches(stop)))
    else:
        batches = until_stopped(in_batches(new_files(source.paths)))
    return counted(batches, tally)


def counted(batches: Iterable[Batch | None], tally: Tally) -> Iterator[Batch | None]:
    for batch in batches:
        if batch:
            tally.read += len(batch.entries) + len(batch.duplicates)
            tally.quarantined += len(batch.entries) - len(batch.columns[0])
        yield batch


def _warm_up() -> None:
    """Reduce some noise, so that the first real fold does not wait for the compiled code to load."""
    plane = np.random.default_rng(0).normal(size=(8, 8))
    reduce(Fold(Header._make([1.0] * len(Header._fields)), plane, plane, np.arange(1.0, 9.0), 1.0))
