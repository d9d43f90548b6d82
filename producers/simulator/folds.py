"""One candidate of a simulated night: as a fold, as a file's bytes, or as what reading that file gives."""

import xxhash

from sifter.base.arrays import Records
from sifter.formats import pfd, prepfold
from sifter.formats.fold import Fold
from sifter.formats.names import find_beam
from sifter.producers.simulator.night import RECEIVER, Night, Truth
from sifter.producers.simulator.render import to_fold, to_pfd
from sifter.reduction.record import reduce
from sifter.stream.batches import Entry

_MJD_OF_1970 = 40587


def draw_fold(night: Night, index: int) -> tuple[Fold, Truth]:
    """Its two planes, without the cost of making its cube."""
    _, scene, pointing, truth = night.draw(night.generator(index), index)
    return to_fold(scene, pointing), truth


def draw_file(night: Night, index: int) -> tuple[str, bytes, Truth]:
    """A candidate's file name, the file's content, and the truth about it."""
    rng = night.generator(index)
    name, scene, pointing, truth = night.draw(rng, index)
    return f"{name}.pfd", to_pfd(rng, scene, pointing, name), truth


def draw_record(night: Night, index: int) -> tuple[Entry, Records, Truth]:
    """The entry and (1,) record that a candidate's file would give, seen as its observation ends."""
    path, data, truth = draw_file(night, index)
    padding = -len(data) % 8  # Aligns the doubles, which run to the file's end.
    fold = prepfold.align(pfd.parse(memoryview(bytearray(padding) + data)[padding:]))
    records = reduce(fold)
    records["beam"] = find_beam(path)
    seen_ns = round(((truth.mjd - _MJD_OF_1970) * 86400 + RECEIVER.duration_s) * 1e9)
    identity = xxhash.xxh3_128_hexdigest(data)
    return Entry(path, len(data), seen_ns, identity, "", fold.telescope, fold.observation, seen_ns), records, truth
