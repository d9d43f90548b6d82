"""What the benchmarks of sources share: result folders that are filled without reading a file."""

import csv
import sys
import time
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import xxhash
from harness import ARCHIVE_SEED, night_as_archive

from sifter.base.arrays import join_rows
from sifter.pipeline import stages
from sifter.producers.simulator import night as nights
from sifter.producers.simulator.folds import draw_fold
from sifter.producers.simulator.pulsars import draw_pulsar
from sifter.reduction.record import reduce
from sifter.scoring.bundle import load_bundle
from sifter.store.database import connect
from sifter.store.ledger import forget_ledger
from sifter.store.sources import update_sources
from sifter.store.writer import open_writer
from sifter.stream.batches import Entry
from sifter.wire import archive

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from driving import give_knowledge, judged, sift_batches, store_unit

__all__ = ["give_knowledge", "sift_batches"]

POOL = 100_000  # A filled store's non-pulsars are those of a simulated night of this size, used again and again.
POOL_BIRDIES_S = nights.plan_night(POOL, ARCHIVE_SEED).birdies_s
FAINT = "FAINT"  # This begins the name of each pulsar that has only three faint folds.
PERIODS = ("period_s", "period_topo_s", "period_bary_s")


def entry(index):
    return Entry(f"/night/{index:08d}.pfd", 0, 0, xxhash.xxh3_128_hexdigest(str(index).encode()), "", "Simulated")


def store(folder, records, outcomes, first=0):
    """Candidate n of these has the path of `entry(first + n)`."""
    with open_writer(folder, load_bundle().identity) as writer:
        for start in range(0, len(records), 1024):
            some = slice(start, start + 1024)
            entries = [entry(first + index) for index in range(len(records))[some]]
            zeros = np.zeros((len(entries), 8))
            unit = judged(entries, records[some], zeros, zeros[:, 0], outcomes[some])
            store_unit(writer, "filled", writer.last_unit("filled") + 1, unit)


def regroup(folder):
    """The sources from scratch, the processor time that they took, and each candidate's path by its number."""
    with connect(folder, write=True) as connection:
        forget_ledger(connection)
        started = time.process_time()
        grouping = update_sources(connection, folder)
        seconds = time.process_time() - started
        passed = {number for (number,) in connection.execute("SELECT number FROM candidates WHERE verdict != 'reject'")}
        members = [member.number for listed in grouping.sources for member in listed.source.members]
        assert len(members) == len(set(members)), "a candidate is in two sources"
        assert passed <= set(members), "a passed candidate is in no source"
        return grouping, seconds, dict(connection.execute("SELECT number, path FROM candidates"))


def with_faint_pulsars(night, count):
    """Each is folded at S/N 6 to 8 in three segments that share no data, as it drifts through the beams."""
    rng, detections = np.random.default_rng([night.seed, 2]), dict(night.detections)
    for number in range(count):
        pulsar = draw_pulsar(rng, nights.RECEIVER, millisecond=rng.random() < 0.25)
        while pulsar.period_s > nights.RECEIVER.duration_s / 8:
            pulsar = draw_pulsar(rng, nights.RECEIVER, millisecond=False)
        segment = int(rng.integers(12, nights.SEGMENTS - 12))
        slots = np.arange((segment - 6) * nights.BEAMS, (segment + 7) * nights.BEAMS)
        indices = np.searchsorted(night.slots, slots).tolist()
        places = np.array([night.draw(night.generator(index), index).pointing[3:5] for index in indices])
        position = places[len(places) // 2] + rng.uniform(-0.1, 0.1, 2)
        beams = set()
        for row in np.argsort(np.hypot(*(places - position).T)).tolist():
            index, slot = indices[row], int(night.slots[indices[row]])
            if len(beams) < 3 and slot % nights.BEAMS not in beams and index not in detections:
                beams.add(slot % nights.BEAMS)
                shown = pulsar, Fraction(1), rng.uniform(6, 8), np.ones(night.shape.subints), slot, tuple(position)
                detections[index] = nights.Detection(f"{FAINT}{number:04d}", *shown)
    return replace(night, detections=detections)


def load_pool(inputs):
    """The non-pulsars' records, and which of them are at a birdie."""
    folder = night_as_archive(inputs, POOL)
    (parts,) = archive.list_parts(folder).values()
    by_id = (archive.read_records(part, archive.candidate_ids(part)) for part in parts)
    records = join_rows([record for some in by_id for record in some.values()])
    with (folder / "_truth.csv").open(newline="") as file:
        kinds, periods_s = np.array([(row["kind"], row["period_s"]) for row in csv.DictReader(file)]).T
    bins_off = abs(1 / periods_s.astype(float)[:, None] - 1 / POOL_BIRDIES_S).min(axis=1) * nights.RECEIVER.duration_s
    at_birdie = (bins_off < 0.5) & np.isin(kinds, ["periodic", "narrowband"])
    return records[kinds != "pulsar"], at_birdie[kinds != "pulsar"]


def fill(folder, night, inputs):
    """Every candidate has the model's own verdict.

    The pulsars are rendered. Each other candidate is one of the pool, moved to its own time and place, with its period
    and DM changed by up to a tenth unless it is at a birdie.
    """
    bundle, rng, count = load_bundle(), np.random.default_rng(night.seed), len(night.slots)
    pool, at_birdie = load_pool(inputs)
    pulsars = sorted(night.detections)
    records = join_rows([pool, *(reduce(draw_fold(night, index)[0]) for index in pulsars)])
    order = rng.permutation(len(records))  # The pulsars are clustered among the rest, as they are in a run.
    points, outcomes = stages.fuse(bundle, records), stages.judge(bundle, records[order])[np.argsort(order)]
    borrowed = rng.permutation(count) % len(pool)
    borrowed[pulsars] = len(pool) + np.arange(len(pulsars))
    slots, firsts = np.unique(night.slots, return_index=True)
    places = np.array([night.draw(night.generator(index), index).pointing[2:] for index in firsts.tolist()])
    with open_writer(folder, bundle.identity) as writer:
        for unit, start in enumerate(range(0, count, bundle.unit_size)):
            indices = range(start, min(start + bundle.unit_size, count))
            chosen = borrowed[indices]
            batch, moved = records[chosen], np.flatnonzero(chosen < len(pool))
            own_places = places[np.searchsorted(slots, night.slots[start + moved])]
            for name, column in zip(("mjd", "ra_deg", "dec_deg", "beam"), own_places.T, strict=True):
                batch[name][moved] = column
            jitter = rng.normal(0, 0.03, len(moved)) * batch["period_s"][moved] / nights.RECEIVER.duration_s
            stretch = 1 + np.where(at_birdie[chosen[moved]], jitter, rng.uniform(-0.1, 0.1, len(moved)))
            for name in PERIODS:
                batch[name][moved] *= stretch
            batch["dm"][moved] *= rng.uniform(0.9, 1.1, len(moved))
            entries = [entry(index) for index in indices]
            store_unit(writer, "filled", unit, judged(entries, batch, points[chosen], chosen % 100, outcomes[chosen]))
