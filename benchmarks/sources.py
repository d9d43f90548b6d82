"""Measure grouping and naming. docs/sources.md gives the results.

python benchmarks/sources.py night -n 50000       a simulated night, sifted from end to end
python benchmarks/sources.py filled -n 1000000    a store filled from a night's plan
python benchmarks/sources.py neighbours           new pulsars at the DM of a bright known one in the same beam
python benchmarks/sources.py real FOLDER          the real candidates, as they are and with positions shuffled
"""

import argparse
import csv
import math
import sys
import time
import tracemalloc
from collections import Counter, defaultdict
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xxhash

import sifter
from sifter.pipeline import stages
from sifter.producers.simulator import night as nights
from sifter.producers.simulator.folds import draw_fold
from sifter.producers.simulator.population import draw_trial
from sifter.producers.simulator.pulsars import draw_pulsar
from sifter.producers.simulator.render import Pointing, to_fold
from sifter.producers.simulator.scenes import pulsar_scene
from sifter.producers.simulator.setups import Setup
from sifter.reduction.record import reduce
from sifter.scoring.bundle import load_bundle
from sifter.scoring.verdicts import ACCEPT, OUTCOME, REJECT, REVIEW
from sifter.sources.queue import INTERFERENCE, KNOWN
from sifter.store.database import connect
from sifter.store.sources import GROUPING, current_grouping
from sifter.store.writer import open_writer
from sifter.stream.batches import Batch, Candidates, Entry

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from driving import give_knowledge, judged, sift_batches, store_unit

FALSE_ACCEPTS, FALSE_REVIEWS = 20e-5, 60e-5  # Of the non-pulsars in a filled store.
POOL = 3000  # Rendered non-pulsars, whose arrays a filled store's others borrow.


def entry(index):
    return Entry(f"/night/{index:07d}.pfd", 0, 0, xxhash.xxh3_128_hexdigest(str(index).encode()), "", "Simulated")


def render(night, indices):
    folds, truths = zip(*(draw_fold(night, index) for index in indices), strict=True)
    return np.concatenate([reduce(fold) for fold in folds]), truths


def regroup(folder):
    """From nothing, with the processor time that it took."""
    (folder / GROUPING).unlink(missing_ok=True)
    with connect(folder) as connection:
        started = time.process_time()
        grouping = current_grouping(connection, folder)
        seconds = time.process_time() - started
        passed = {number for (number,) in connection.execute("SELECT number FROM candidates WHERE verdict != 'reject'")}
        members = [member.number for listed in grouping.sources for member in listed.source.members]
        assert len(members) == len(set(members)), "a candidate is in two sources"
        assert passed <= set(members), "a passed candidate is in no source"
        return grouping, seconds, dict(connection.execute("SELECT number, path FROM candidates"))


def report_night(folder, night):
    grouping, seconds, paths = regroup(folder)
    assert len(paths) == len(night.slots), f"the store holds {len(paths):,} candidates, so it is another night's"
    truth = {number: night.detections.get(int(path[-11:-4])) for number, path in paths.items()}
    homes, leads, strangers, right = defaultdict(set), {}, 0, 0
    for listed in grouping.sources:
        members = [truth[member.number] for member in listed.source.members]
        for member in filter(None, members):
            homes[member.source].add(listed.id)
        if best := members[0]:
            strangers += sum(member is None or member.source != best.source for member in members)
            if best.source not in leads:
                leads[best.source] = listed
                right += abs(listed.source.fundamental_s / best.pulsar.period_s - 1) < 0.02
    bright = {detection.source for detection in night.detections.values() if detection.snr > 10}
    demoted = sum(leads[name].source.status == INTERFERENCE for name in bright & leads.keys())
    birdies = sum(any(abs(b.frequency_hz - 1 / p) < b.width_hz for b in grouping.learnt) for p in night.birdies_s)
    print(f"{len(paths):,} candidates grouped in {seconds:.2f} s of processor time")
    print(f"{len(grouping.sources):,} sources: {dict(Counter(s.source.status for s in grouping.sources))}")
    print(
        f"pulsars above S/N 10: {len(bright)}; heading a source: {len(bright & leads.keys())} ({demoted} ranked down)"
    )
    print(f"  only inside another's source: {sorted((bright & homes.keys()) - leads.keys())}")
    print(f"  every fold rejected: {sorted(bright - homes.keys())}")
    print(f"all {len(homes)} pulsars found: {sum(map(len, homes.values()))} sources, {strangers} strangers in them")
    false = (listed for listed in grouping.sources if not truth[listed.source.members[0].number])
    kinds = Counter(f"{s.source.status} {s.best.verdict}{' outlier' * s.best.outlier}" for s in false)
    print(f"sources that are not pulsars: {kinds.total():,}, {dict(kinds)}")
    print(f"likely fundamental right for {right} of {len(leads)}")
    print(f"birdies: {birdies} of {len(night.birdies_s)} learnt, in {len(grouping.learnt)} entries")
    return seconds


def whole_night(options, folder):
    night = nights.plan_night(options.n, options.seed, options.pulsars)
    rendering_s = 0.0

    def batches():
        nonlocal rendering_s
        for start in range(0, options.n, 64):
            indices, started = range(start, min(start + 64, options.n)), time.process_time()
            folds = [draw_fold(night, index)[0] for index in indices]
            rendering_s += time.process_time() - started
            records = np.concatenate([reduce(fold) for fold in folds])
            yield Batch(Candidates([entry(index) for index in indices], {"records": records}))

    started = time.process_time()
    sift_batches(batches(), folder, load_bundle())
    run_s = time.process_time() - started - rendering_s
    print(f"the run, without simulating or reading files: {run_s:.1f} s of processor time")
    print(f"grouping is {report_night(folder, night) / run_s:.1%} of it")


def fill(folder, night):
    """Pulsars are rendered and judged. Every other candidate has its own header, and passes at the stated rates."""
    bundle, rng, count = load_bundle(), np.random.default_rng(night.seed), len(night.slots)
    pulsars = sorted(night.detections)
    others = [
        index for index in rng.choice(count, min(POOL, count), replace=False).tolist() if index not in night.detections
    ]
    records, truths = render(night, pulsars + others)
    points, outcomes = stages.fuse(bundle, records), stages.judge(bundle, records)
    borrowed = rng.integers(len(pulsars), len(records), count)
    borrowed[pulsars] = np.arange(len(pulsars))
    bins_off = abs(1 / records["period_s"][:, None] - 1 / night.birdies_s).min(axis=1) * nights.RECEIVER.duration_s
    at_birdie = (bins_off < 0.4) & np.array([truth.kind in ("periodic", "narrowband") for truth in truths])
    slots = {}
    with open_writer(folder, bundle.identity) as store:
        for unit, start in enumerate(range(0, count, bundle.unit_size)):
            indices = range(start, min(start + bundle.unit_size, count))
            rows = borrowed[indices]
            batch, verdicts, fake = records[rows], outcomes[rows], np.flatnonzero(rows >= len(pulsars))
            headers = []
            for place in fake.tolist():
                period_s, dm = draw_trial(rng, nights.RECEIVER, truths[rows[place]].kind)
                if at_birdie[rows[place]]:
                    birdie_s = night.birdies_s[rng.integers(len(night.birdies_s))]
                    period_s = 1 / (1 / birdie_s + rng.normal(0, 0.1) / nights.RECEIVER.duration_s)
                if (slot := night.slots[start + place]) not in slots:
                    slots[slot] = night.draw(night.generator(start + place), start + place).pointing[2:]
                headers.append((period_s, period_s, period_s, dm, *slots[slot]))
            names = ("period_s", "period_topo_s", "period_bary_s", "dm", "mjd", "ra_deg", "dec_deg", "beam")
            for name, column in zip(names, np.array(headers).T, strict=True):
                batch[name][fake] = column
            luck = rng.random(len(fake))
            passed = [luck < FALSE_ACCEPTS, luck < FALSE_ACCEPTS + FALSE_REVIEWS]
            verdicts["verdict"][fake] = np.select(passed, [ACCEPT, REVIEW], REJECT)
            verdicts["score"][fake] = np.select(passed, [0.7, 0.3], 0.05) * rng.uniform(0.8, 1, len(fake))
            verdicts["verdict_reason"][fake] = ""
            entries = [entry(index) for index in indices]
            store_unit(store, "filled", unit, judged(entries, batch, points[rows], rows % 100, verdicts))


def filled_night(options, folder):
    night = nights.plan_night(options.n, options.seed, options.pulsars)
    if not (folder / "store.sqlite").exists():
        fill(folder, night)
    if options.catalog:
        give_knowledge(folder, [options.catalog])
    report_night(folder, night)
    if options.memory:
        (folder / GROUPING).unlink()
        tracemalloc.start()
        with connect(folder) as connection:
            current_grouping(connection, folder)
        print(f"peak memory of grouping: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


def neighbours(options, folder):
    """Each trial has its own patch of sky. Both pulsars are taken as accepted, so that only grouping is measured."""
    rng, receiver, shape = np.random.default_rng(options.seed), nights.RECEIVER, nights.DEFAULT_SHAPE
    records, lines = [], ["name,period_s,dm,ra_deg,dec_deg"]
    places = [(ra, dec) for ra in range(4, 360, 8) for dec in range(-44, 45, 8)]
    for trial, (ra, dec) in enumerate(places):
        known, new = (draw_pulsar(rng, receiver, millisecond=rng.random() < 0.25) for _ in range(2))
        lines.append(f"K{trial},{known.period_s:.9f},{known.dm:.2f},{ra},{dec}")
        for pulsar, snr in ((known, 100), (new, rng.uniform(10, 30))):
            scene = pulsar_scene(rng, Setup(receiver, shape, pulsar.period_s, known.dm), pulsar, Fraction(1), snr)
            records.append(reduce(to_fold(scene, Pointing("Simulated", "", 60000 + trial, ra, dec))))
    records, outcomes = np.concatenate(records), np.zeros(len(records), OUTCOME)
    outcomes["verdict"] = ACCEPT
    (folder / "known.csv").write_text("\n".join(lines))
    give_knowledge(folder, [folder / "known.csv"])
    with open_writer(folder, "none") as store:
        entries, zeros = [entry(index) for index in range(len(records))], np.zeros((len(records), 1))
        store_unit(store, "pairs", 0, judged(entries, records, zeros, zeros[:, 0], outcomes))
    homes = {number: listed for number, (listed, _) in regroup(folder)[0].by_member().items()}
    pairs = [(homes[2 * trial + 1], homes[2 * trial + 2]) for trial in range(len(places))]
    print(f"{len(pairs)} pairs; the known one is named in {sum(known.source.status == KNOWN for known, _ in pairs)}")
    print("the new one is:", dict(Counter("merged" if new is known else new.source.status for known, new in pairs)))


def real(options, folder):
    with (options.data / "labels.csv").open() as file:
        labels = {row["path"].encode(): row for row in csv.DictReader(file)}
    give_knowledge(folder, [options.data / "catalogue/psrcat.db"])
    sifter.sift([options.data / "pfd", options.data / "phcx"], folder)
    assert len(regroup(folder)[2]) == len(labels), "a labelled file has no verdict"

    def names():
        grouping, _, paths = regroup(folder)
        named = {number: listed.known_pulsar for number, (listed, _) in grouping.by_member().items()}
        return [(labels[b"/".join(path.split(b"/")[-3:])], named.get(n)) for n, path in sorted(paths.items())]

    for kind in ("pfd", "phcx"):
        wanted = [row["pulsar"] == name for row, name in names() if row["pulsar"] and row["path"].startswith(kind)]
        print(f"{kind}: {sum(wanted)} of {len(wanted)} get their name")
    print("non-pulsars firmly named:", sum(row["label"] == "nonpulsar" and bool(name) for row, name in names()))
    with connect(folder) as connection:
        positions = np.array(connection.execute("SELECT ra_deg, dec_deg FROM candidates ORDER BY number").fetchall())
    rng, named, moved, moved_named = np.random.default_rng(options.seed), 0, 0, 0
    for _ in range(options.shuffles):
        shuffled = rng.permutation(positions)
        with connect(folder) as connection, connection:
            rows = ((*position, number) for number, position in enumerate(shuffled.tolist(), 1))
            connection.executemany("UPDATE candidates SET ra_deg = ?, dec_deg = ? WHERE number = ?", rows)
        is_named = np.array([bool(name) for _, name in names()])
        has_moved = np.array([math.dist(*pair) > 1 for pair in zip(positions, shuffled, strict=True)])
        named += is_named.sum()
        moved += has_moved.sum()
        moved_named += is_named[has_moved].sum()
    print(f"shuffled {options.shuffles} times: {named / options.shuffles / len(positions):.2%} firmly named")
    print(f"  of those that landed over a degree from their own position: {moved_named / moved:.2%}")


def main():
    jobs = {"night": whole_night, "filled": filled_night, "neighbours": neighbours, "real": real}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("-n", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pulsars", type=int)
    parser.add_argument("--shuffles", type=int, default=100)
    parser.add_argument("--catalog", type=Path)
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--keep", type=Path, help="the result folder; a filled store that is there is used again")
    options = parser.parse_args()
    if (options.job == "real") != bool(options.data):
        parser.error("`real`, and no other job, takes a folder")
    with TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        jobs[options.job](options, folder)


if __name__ == "__main__":
    main()
