"""Read and reduce labelled candidates, and inject pulsars into those that are none."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.random import Generator
from numpy.typing import NDArray

from sifter.base.arrays import Bools, Ints, Records, join_rows, take_rows
from sifter.base.errors import BadCandidate, SifterError
from sifter.base.progress import OnProgress, ignore
from sifter.base.text import printable
from sifter.base.workers import Workers
from sifter.formats.files import Reader
from sifter.formats.fold import Fold
from sifter.models.examples import Examples
from sifter.models.labelled import Band, Item, find_labelled
from sifter.producers.simulator.injection import can_inject, inject
from sifter.producers.simulator.population import draw_snr
from sifter.reduction.record import RECORD, is_from_table, reduce

_BLOCK = 64

ABOUT = np.dtype(
    [
        ("name", object),
        ("id", "<u8"),  # This is a hash of the content. An injection has its background's.
        ("is_pulsar", "?"),
        ("source", object),
        ("telescope", object),
        ("observation", object),
        ("injected_snr", "<f8"),  # NaN unless it is an injection.
    ]
)


class Injections(NamedTuple):
    each: int = 0  # So many pulsars are injected into each non-pulsar that can take one.
    seed: int = 0
    snr: Callable[[Generator], float] = draw_snr


@dataclass(frozen=True)
class Dataset:
    records: Records
    about: NDArray[Any]  # An ABOUT for each record.
    faults: Sequence[tuple[str, str]] = ()  # The candidates that could not be used, with the reasons.

    @property
    def examples(self) -> Examples:
        return Examples(self.records, self.about["is_pulsar"])

    @property
    def is_injected(self) -> Bools:
        injected: Bools = ~np.isnan(self.about["injected_snr"])
        return injected

    @property
    def is_table(self) -> bool:
        return bool(is_from_table(self.records).any())

    def take(self, rows: Ints | Bools) -> "Dataset":
        return Dataset(take_rows(self.records, rows), self.about[rows], self.faults)


def load_dataset(
    paths: Sequence[Path],
    band: Band | None = None,
    injections: Injections = Injections(),  # noqa: B008
    workers: int | None = None,
    on_progress: OnProgress = ignore,
    archives: Sequence[Path] = (),
) -> Dataset:
    """A candidate that is listed twice counts once."""
    items = [item for path in paths for item in find_labelled(path, band, archives)]
    records, about, faults = [np.zeros(0, RECORD)], [], []
    labels: dict[int, Item] = {}
    reads_files = any(not isinstance(item.content, np.ndarray) for item in items)
    with Workers(workers if reads_files else 1, (Reader(), injections)) as pool:
        blocks = (items[start : start + _BLOCK] for start in range(0, len(items), _BLOCK))
        loaded = (one for block in pool.map(_load_block, blocks) for one in block)
        for done, (item, one) in enumerate(zip(items, loaded, strict=True), 1):
            on_progress("Reading", done, len(items))
            if isinstance(one, str):
                faults.append((printable(item.name), one))
                continue
            first = labels.setdefault(one.id, item)
            if first is item:
                records.append(one.records)
                facts = item.source, one.telescope, one.observation
                about.append((printable(item.name), one.id, item.is_pulsar, *facts, math.nan))
                about += [(printable(item.name), one.id, True, "", *facts[1:], snr) for snr in one.injected_snrs]
            elif first.is_pulsar != item.is_pulsar:
                raise SifterError(
                    f"{printable(first.name)} and {printable(item.name)} are the same but differ in label"
                )
    dataset = Dataset(join_rows(records), np.array(about, ABOUT), faults)
    if items and not about:
        raise SifterError(f"none of the {len(items):,} labelled candidates can be used: {': '.join(faults[0])}")
    if dataset.is_table and not is_from_table(dataset.records).all():
        raise SifterError("feature tables and folds hold features of different kinds: give one or the other")
    return dataset


class _Loaded(NamedTuple):
    id: int
    records: Records  # The candidate's, then its injections'.
    telescope: str = ""
    observation: str = ""
    injected_snrs: Sequence[float] = ()


def _load_block(job: tuple[Reader, Injections], items: list[Item]) -> list[_Loaded | str]:
    loaded: list[_Loaded | str] = []
    for item in items:
        try:
            loaded.append(item.fault or _load(*job, item))
        except BadCandidate as error:
            loaded.append(str(error))
    return loaded


def _load(reader: Reader, injections: Injections, item: Item) -> _Loaded:
    if isinstance(item.content, np.ndarray):
        return _Loaded(_shorten(item.id or xxhash.xxh3_128_hexdigest(item.content["features"].tobytes())), item.content)
    if isinstance(item.content, Fold):
        fold = item.content
        identity = xxhash.xxh3_128_hexdigest(fold.time_phase.tobytes() + fold.freq_phase.tobytes())
    else:
        identity, fold = reader.read(item.name)
    records = [reduce(fold)]
    rng = np.random.default_rng([injections.seed, _shorten(identity)])
    snrs = [injections.snr(rng) for _ in range(injections.each if not item.is_pulsar and can_inject(fold) else 0)]
    records += [reduce(inject(rng, fold, snr)) for snr in snrs]
    return _Loaded(_shorten(identity), join_rows(records), fold.telescope, fold.observation, snrs)


def _shorten(identity: str) -> int:
    return int(identity[:16], 16)
