"""Labelled records to learn from."""

from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Ints, Records
from sifter.base.progress import OnProgress, ignore
from sifter.base.workers import Workers
from sifter.producers.simulator.population import draw_example
from sifter.reduction.record import RECORD, reduce

_BLOCK = 500
_VISIBLE_SNR = 6.0  # A pulsar that measures less even after refining would only teach the networks to like noise.


class Examples(NamedTuple):
    records: Records
    is_pulsar: Bools

    def take(self, rows: Ints | Bools | slice) -> "Examples":
        return Examples(self.records[rows], self.is_pulsar[rows])

    def join(self, other: "Examples") -> "Examples":
        if not len(other.records):
            return self
        return Examples(np.concatenate([self.records, other.records]), np.append(self.is_pulsar, other.is_pulsar))


def simulate_examples(count: int, seed: int, workers: int | None = None, on_progress: OnProgress = ignore) -> Examples:
    """The same for one seed at any number of workers."""
    examples = Examples(np.zeros(count, RECORD), np.zeros(count, bool))
    blocks = [range(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK)]
    with Workers(workers, seed) as pool:
        for rows, block in zip(blocks, pool.map(_simulate_block, blocks), strict=True):
            examples.records[rows.start : rows.stop], examples.is_pulsar[rows.start : rows.stop] = block
            on_progress("Simulating", rows.stop, count)
    return examples


def _simulate_block(seed: int, rows: range) -> Examples:
    rng = np.random.default_rng([seed, rows.start])
    block = Examples(np.zeros(len(rows), RECORD), np.zeros(len(rows), bool))
    row = 0
    while row < len(rows):
        example = draw_example(rng)
        block.records[row : row + 1], block.is_pulsar[row] = reduce(example.fold), example.kind == "pulsar"
        if not block.is_pulsar[row] or block.records["snr"][row] >= _VISIBLE_SNR:
            row += 1
    return block
