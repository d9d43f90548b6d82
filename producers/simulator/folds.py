"""Simulated files, read without touching the disk."""

import xxhash

from sifter.arrays import Records
from sifter.formats import pfd, prepfold
from sifter.formats.names import find_beam
from sifter.producers.simulator.night import RECEIVER, Night, Truth
from sifter.producers.simulator.render import to_pfd
from sifter.reduction.record import reduce
from sifter.stream import Entry

_MJD_OF_1970 = 40587


def draw_record(night: Night, index: int) -> tuple[Entry, Records, Truth]:
    """The entry and (1,) record that a candidate's file would give, seen as its observation ends."""
    rng = night.generator(index)
    name, scene, pointing, truth = night.draw(rng, index)
    data, path = to_pfd(rng, scene, pointing, name), f"{name}.pfd"
    padding = -len(data) % 8  # Aligns the doubles, which run to the file's end.
    fold = prepfold.align(pfd.parse(memoryview(bytearray(padding) + data)[padding:]))
    records = reduce(fold)
    records["beam"] = find_beam(path)
    seen_ns = round(((pointing.mjd - _MJD_OF_1970) * 86400 + RECEIVER.duration_s) * 1e9)
    identity = xxhash.xxh3_128_hexdigest(data)
    return Entry(path, len(data), seen_ns, identity, "", fold.telescope, fold.observation, seen_ns), records, truth
