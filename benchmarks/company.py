"""Measure how sources are judged on all their folds and their company. docs/sources.md gives the results.

python benchmarks/company.py repeats DATA     faint pulsars and empty refolds on four days, in real backgrounds
python benchmarks/company.py gmrt DATA        the 2.665 ms interferer of gmrt-planes, against its pulsars
python benchmarks/company.py searched DATA    the pulsars of a real PRESTO search

DATA is the folder of real candidates that the tests take from SIFTER_TEST_DATA.
"""

import argparse
import csv
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import hard_cases
import numpy as np
from stores import PERIODS, give_knowledge, regroup, store

import sifter
from sifter.base.arrays import join_rows
from sifter.models.datasets import load_dataset
from sifter.pipeline import stages
from sifter.reduction.record import reduce
from sifter.scoring.bundle import load_bundle
from sifter.sources.queue import NEW

DAYS, SETS, FAINT_SNR = 4, 200, 6.5
INTERFERER = {"1224", "1225", "1227", "1228", "1230", "1232", "1373"}
GHRSS_DURATION_S = 900.0


def draw_set(rng, real, snrs):
    """One place on several days. Each fold's period and DM are off by about as much as a search leaves them."""
    background = real[1][rng.integers(len(real[1]))]
    like = [pair for pair in real[1] if pair[0].header.centre_mhz == background[0].header.centre_mhz]
    width, sweep_s = np.exp(rng.uniform(np.log(0.02), np.log(0.15))), hard_cases.delays(background[0])[1]
    period_s, dm = np.exp(rng.uniform(np.log([0.003, 15]), np.log([1, 300])))
    period_s = min(period_s, dm * sweep_s / (4 * width))
    place = {"ra_deg": rng.uniform(0, 360), "dec_deg": rng.uniform(-30, 60), "period_derivative": 0.0, "beam": 1}
    for day, snr in enumerate(snrs):
        drift, sweep = rng.normal(0, width / 4, 2)
        periods = dict.fromkeys(PERIODS, period_s * (1 + drift * period_s / background[0].header.duration_s))
        header = place | periods | {"dm": dm + sweep * period_s / sweep_s, "mjd": 61000 + day + rng.uniform(0, 0.05)}
        yield reduce(hard_cases.inject(rng, (None, like), snr, width=width, **header))


def repeats(options, folder):
    real, rng = hard_cases.load_real(options.data), np.random.default_rng(options.seed)
    kinds = {
        f"At S/N {FAINT_SNR} on {DAYS} days": [FAINT_SNR] * DAYS,
        f"Empty on {DAYS} days": [0] * DAYS,
        f"At S/N {FAINT_SNR} once, and then empty": [FAINT_SNR] + [0] * (DAYS - 1),
    }
    sets = [list(draw_set(rng, real, snrs)) for snrs in kinds.values() for _ in range(SETS)]
    records = join_rows([folds[day] for day in range(DAYS) for folds in sets])
    outcomes, first = stages.judge(load_bundle(), records), 10**7
    if options.after:
        shutil.copy(options.after / "store.sqlite", folder)
    store(folder, records, outcomes, first)
    grouping, _, paths = regroup(folder)
    listed = {int(paths[number][-12:-4]) - first for number in grouping.by_member()}
    in_queue = np.isin(np.arange(len(records)), list(listed)).reshape(DAYS, len(kinds), SETS).any(axis=0)
    passed = (outcomes["verdict"] != "reject").reshape(DAYS, len(kinds), SETS).any(axis=0)
    print(f"in a store of {len(paths):,}, of {SETS} sets:")
    for name, queued, alone in zip(kinds, in_queue, passed, strict=True):
        print(f"  {name}: {queued.sum()} are in the queue, and {alone.sum()} have a fold that passes alone")


def gmrt(options, folder):
    """The planes have no headers. A position comes from the pointing's name, and the duration from the survey's."""
    dataset = load_dataset([options.data / "gmrt-planes"])
    dataset = dataset.take(np.argsort(dataset.records["mjd"], kind="stable"))
    records, names = dataset.records, [name.rpartition("#")[2] for name in dataset.about["name"]]
    outcomes = stages.judge(load_bundle(), records)
    pointings = [re.search(r"(\d\d)(\d\d)([+-]\d\d)", name).groups() for name in dataset.about["observation"]]
    hours, minutes, records["dec_deg"] = np.array(pointings, float).T
    records["ra_deg"], records["duration_s"] = 15 * hours + minutes / 4, GHRSS_DURATION_S
    records["period_topo_s"] = records["period_s"]
    store(folder, records, outcomes)
    grouping = regroup(folder)[0]
    print(f"{len(grouping.sources)} sources: {dict(Counter(listed.source.status for listed in grouping.sources))}")
    for place, listed in enumerate(grouping.sources, 1):
        rows = [member.number - 1 for member in listed.source.members]
        own = INTERFERER & {names[row] for row in rows}
        if own or dataset.about["is_pulsar"][rows].any():
            what = f"interferer, {len(own)} folds" if own else f"pulsar {dataset.about['source'][rows[0]]}"
            print(f"  row {place}: {what}; {listed.source.status} {listed.source.score:.3f} {listed.source.reason}")


def searched(options, folder):
    give_knowledge(folder, [options.data / "catalogue/psrcat.db"])
    sifter.sift([options.data / "searched"], folder)
    with (options.data / "searched/truth.csv").open(newline="") as file:
        truth = {row["path"]: row["pulsar"] for row in csv.DictReader(file) if row["label"] == "pulsar"}
    grouping, _, paths = regroup(folder)
    homes, false = defaultdict(list), 0
    for listed in grouping.sources:
        pulsars = {truth.get(Path(paths[member.number].decode()).name) for member in listed.source.members} - {None}
        false += not pulsars and listed.source.status == NEW
        for pulsar in pulsars:
            homes[pulsar].append(listed.known_pulsar or listed.source.status)
    print(f"{len(grouping.sources)} sources, of which {false} are new and hold no pulsar")
    print(f"{len(homes)} of {len(set(truth.values()))} pulsars are in the queue: {dict(sorted(homes.items()))}")
    print("learnt:", *(birdie.describe() for birdie in grouping.learnt), sep="\n  ")


def main():
    jobs = {"repeats": repeats, "gmrt": gmrt, "searched": searched}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=5151)
    parser.add_argument("--after", type=Path, help="`repeats` adds its folds to a copy of this result folder's store")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        jobs[options.job](options, Path(scratch))


if __name__ == "__main__":
    main()
