"""Measure grouping and naming. docs/sources.md gives the results.

python benchmarks/sources.py night -n 50000       a simulated night, sifted from end to end
python benchmarks/sources.py filled -n 1000000    a larger one, whose non-pulsars are borrowed from a night of 100,000
python benchmarks/sources.py neighbours           new pulsars at the DM of a bright known one in the same beam
python benchmarks/sources.py real FOLDER          the real candidates, as they are and with positions shuffled
"""

import csv
import math
import time
from collections import Counter, defaultdict
from fractions import Fraction
from pathlib import Path

import numpy as np
from harness import arguments, workspace
from stores import FAINT, POOL_BIRDIES_S, entry, fill, give_knowledge, regroup, sift_batches, store, with_faint_pulsars

import sifter
from sifter.producers.simulator import night as nights
from sifter.producers.simulator.folds import draw_fold
from sifter.producers.simulator.pulsars import draw_pulsar
from sifter.producers.simulator.render import Pointing, to_fold
from sifter.producers.simulator.scenes import pulsar_scene
from sifter.producers.simulator.setups import Setup
from sifter.reduction.record import reduce
from sifter.scoring.bundle import load_bundle
from sifter.scoring.verdicts import ACCEPT, OUTCOME
from sifter.sources.queue import INTERFERENCE
from sifter.store.database import connect
from sifter.stream.batches import Batch, Candidates

FIRST_ROWS = 200


def report_night(folder, night, birdies_s):
    grouping, seconds, paths = regroup(folder)
    assert len(paths) == len(night.slots), f"the store holds {len(paths):,} candidates, so it is another night's"
    truth = {number: night.detections.get(int(path[-12:-4])) for number, path in paths.items()}
    homes, leads, strangers = defaultdict(list), {}, 0
    for row, listed in enumerate(grouping.sources):
        members = [truth[member.number] for member in listed.source.members]
        for name in {member.source for member in members if member}:
            homes[name].append(row)
        if best := members[0]:
            strangers += sum(member is None or member.source != best.source for member in members)
            leads.setdefault(best.source, row)
    print(f"{len(paths):,} candidates grouped in {seconds:.2f} s of processor time")
    print(f"{len(grouping.sources):,} sources: {dict(Counter(s.source.status for s in grouping.sources))}")
    names = {detection.source for detection in night.detections.values()}
    bright = {detection.source for detection in night.detections.values() if detection.snr > 10}
    faint = {name for name in names if name.startswith(FAINT)}
    for title, some in (("above S/N 10", bright), ("others", names - bright - faint), ("three faint folds", faint)):
        rows = [leads[name] for name in some & leads.keys()]
        print(
            f"pulsars, {title}: {len(some)}; {len(some & homes.keys())} in the queue; {len(rows)} head a source, "
            f"{sum(row < FIRST_ROWS for row in rows)} in the first {FIRST_ROWS} rows and "
            f"{sum(grouping.sources[row].source.status == INTERFERENCE for row in rows)} ranked down"
        )
    print(f"all {len(homes)} pulsars found: {sum(map(len, homes.values()))} sources, {strangers} strangers in them")
    false = [listed for listed in grouping.sources if not truth[listed.source.members[0].number]]
    kinds = Counter(f"{s.source.status} {s.best.verdict}" for s in false)
    print(f"sources that are not pulsars: {kinds.total():,}, {dict(kinds)}")
    learnt = sum(any(abs(b.frequency_hz - 1 / p) < b.width_hz for b in grouping.learnt) for p in birdies_s)
    print(f"birdies: {learnt} of {len(birdies_s)} learnt, in {len(grouping.learnt)} entries")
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
    print(f"grouping is {report_night(folder, night, night.birdies_s) / run_s:.1%} of it")


def filled_night(options, folder):
    night = with_faint_pulsars(nights.plan_night(options.n, options.seed, options.pulsars), options.faint)
    if not (folder / "store.sqlite").exists():
        fill(folder, night, options.folder)
    if options.catalog:
        give_knowledge(folder, [options.catalog])
    report_night(folder, night, POOL_BIRDIES_S)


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
    store(folder, records, outcomes)
    homes = {number: listed for number, (listed, _) in regroup(folder)[0].by_member().items()}
    pairs = [(homes[2 * trial + 1], homes[2 * trial + 2]) for trial in range(len(places))]
    fates = Counter("merged" if new is known else new.source.status for known, new in pairs)
    print(f"of {len(pairs)} pairs, the new one is: {dict(fates)}")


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
        with connect(folder, write=True) as connection, connection:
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
    parser = arguments(__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("-n", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pulsars", type=int)
    parser.add_argument("--faint", type=int, default=40, help="`filled` adds so many pulsars with three faint folds")
    parser.add_argument("--shuffles", type=int, default=100)
    parser.add_argument("--catalog", type=Path)
    parser.add_argument("--keep", type=Path, help="the result folder; a filled store that is there is used again")
    options = parser.parse_args()
    if (options.job == "real") != bool(options.data):
        parser.error("`real`, and no other job, takes a folder")
    with workspace(options.folder) as (options.folder, fresh):
        (folder := options.keep or fresh()).mkdir(exist_ok=True)
        jobs[options.job](options, folder)


if __name__ == "__main__":
    main()
