"""The figures of docs/model.md: a bundle on real candidates, on hard cases, on injections and on a simulated night.

    python benchmarks/accuracy.py DATA [--model DIR] [--night 100000] [--seed 5151] [--ablation]

DATA is the folder of real candidates that the tests take from SIFTER_TEST_DATA.
"""

import argparse
import csv
import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import hard_cases
import numpy as np
from sklearn.metrics import average_precision_score

from sifter.base.workers import Workers
from sifter.models import summaries
from sifter.models.datasets import Injections, load_dataset
from sifter.models.evaluation import BRANCHES, draw_test_snr, evaluate
from sifter.models.examples import simulate_examples
from sifter.models.presets import PRESETS
from sifter.models.summaries import TextTable
from sifter.pipeline import stages
from sifter.producers.simulator.folds import draw_record
from sifter.producers.simulator.night import plan_night
from sifter.reduction.record import RECORD, reduce, reduce_as_filed
from sifter.scoring.bundle import load_bundle
from sifter.scoring.verdicts import VERDICTS

SEED = 5151
HARD_CASES, FAINT_CASES, FAINT_SNRS = 60, 300, (7, 8, 9, 10, 12)
BIRDIE_TOLERANCE = 0.02
ABLATION_EXAMPLES = 40_000


def load_sets(data, injections):
    with open(data / "labels.csv", newline="") as file:
        rows = list(csv.DictReader(file))

    def listed(prefix):
        with tempfile.NamedTemporaryFile("w") as file:
            file.writelines(f"{data / r['path']}\t{r['label']}\n" for r in rows if r["path"].startswith(prefix))
            file.flush()
            return load_dataset([Path(file.name)], injections=injections._replace(each=20 * injections.each))

    pfd = listed("pfd")
    has_band = pfd.records["dm_curve"].any(axis=1)
    searched = load_dataset([data / "searched"])
    searched_has_band = searched.records["dm_curve"].any(axis=1)
    sets = {
        ".pfd with sub-bands": pfd.take(has_band),
        ".pfd with one sub-band": pfd.take(~has_band),
        ".phcx": listed("phcx"),
        "searched, with sub-bands": searched.take(searched_has_band),
        "searched, time series": searched.take(~searched_has_band),
        "gmrt-planes": load_dataset([data / "gmrt-planes"], injections=injections),
    }
    assert not (faults := [fault for dataset in sets.values() for fault in dataset.faults]), faults
    return sets


def average_precision(is_pulsar, scores):
    assert ((scores >= 0) & (scores <= 1)).all(), "a score is missing or out of range"
    return "-" if is_pulsar.all() else f"{average_precision_score(is_pulsar, scores):.4f}"


def count_verdicts(outcomes):
    return " / ".join(f"{(outcomes['verdict'] == verdict).sum():,}" for verdict in VERDICTS)


def describe(name, is_pulsar, outcomes):
    precisions = [average_precision(is_pulsar, outcomes[field]) for field in BRANCHES.values()]
    return [name, count_verdicts(outcomes[is_pulsar]), count_verdicts(outcomes[~is_pulsar]), *precisions]


def simulate_block(night, indices):
    _, records, truths = zip(*(draw_record(night, index) for index in indices), strict=True)
    return np.concatenate(records), truths


def simulate_night(count, seed):
    """The records that its files would give, which of them are pulsars, and which are interference at a birdie."""
    night = plan_night(count, seed)
    records, truths = np.zeros(count, RECORD), []
    blocks = np.array_split(np.arange(count), count // 500 + 1)
    with Workers(None, night) as pool:
        for rows, (block, truth) in zip(blocks, pool.map(simulate_block, (r.tolist() for r in blocks)), strict=True):
            records[rows] = block
            truths += truth
    kinds, periods_s = np.array([truth.kind for truth in truths]), np.array([truth.period_s for truth in truths])
    near_birdie = np.abs(periods_s[:, None] / night.birdies_s - 1).min(axis=1) < BIRDIE_TOLERANCE
    return records, kinds == "pulsar", near_birdie & np.isin(kinds, ["periodic", "narrowband"])


def judge_hard_cases(bundle, data, seed):
    real, rows = hard_cases.load_real(data), []
    makers = {name: (make, HARD_CASES) for name, make in hard_cases.KINDS.items()}
    makers |= {f"Faint, at S/N {snr}": (partial(hard_cases.inject, snr=snr), FAINT_CASES) for snr in FAINT_SNRS}
    for number, (name, (make, count)) in enumerate(makers.items()):
        rng = np.random.default_rng([seed, number])
        pairs = [(reduce(fold), reduce_as_filed(fold)) for fold in (make(rng, real) for _ in range(count))]
        outcomes = [stages.judge(bundle, np.concatenate(records)) for records in zip(*pairs, strict=True)]
        rows.append([name, *(count_verdicts(some) for some in outcomes)])
    print(TextTable(["Hard pulsars", "accept / review / reject", "without cleaning and refining"], rows), end="\n\n")


def ablate(sets):
    """Small models trained alike, each without one part. The figure is average precision."""
    examples = simulate_examples(ABLATION_EXAMPLES, seed=2)

    from sifter.models.assembly import assemble
    from sifter.models.fitting import fit_cnn, fit_encoder

    full = PRESETS["default"]
    fitting, held_out = examples.take(slice(4000, None)), examples.take(slice(4000))
    rows = np.arange(len(fitting.records))
    encoder = fit_encoder(fitting.records[:10_000], full.encoder, 2)

    def cnn(**change):
        return fit_cnn(fitting, rows, replace(full.cnn, **change), 2)[0]

    whole = cnn()

    def bundle(network=whole, **change):
        return assemble(network, encoder, fitting, held_out, replace(full, **change), 2)

    def fused(**change):
        return bundle(fusion=replace(full.fusion, **change))

    complete = bundle()
    variants = {
        "merged": (complete, "score"),
        "CNN": (complete, "cnn_score"),
        "CNN without the evidence branch": (bundle(cnn(with_evidence=False)), "cnn_score"),
        "CNN without mixed pulsars": (bundle(cnn(mixed_pulsars=0)), "cnn_score"),
        "clustering": (complete, "cluster_score"),
        "clustering, clusters given no weight": (bundle(voting=replace(full.voting, mate_weight=1)), "cluster_score"),
        "clustering without the evidence": (fused(statistics="compressed"), "cluster_score"),
        "clustering with two-class DCA": (fused(subclasses=(1, 1), dimensions=None), "cluster_score"),
    }
    real = {name: s.take(~s.is_injected).examples for name, s in sets.items() if not s.about["is_pulsar"].all()}
    del real["searched, time series"]
    lines = [
        [name, *(average_precision(s.is_pulsar, stages.judge(b, s.records)[field]) for s in real.values())]
        for name, (b, field) in variants.items()
    ]
    print(TextTable([f"Trained on {ABLATION_EXAMPLES:,} simulated folds", *real], lines))


def judge(bundle, sets, night_count, seed):
    results = {name: evaluate(bundle, dataset) for name, dataset in sets.items()}
    rows = [describe(name, result.dataset.about["is_pulsar"], result.outcomes) for name, result in results.items()]
    if night_count:
        records, is_pulsar, at_birdie = simulate_night(night_count, seed)
        outcomes = stages.judge(bundle, records)
        rows.append(describe("a simulated night", is_pulsar, outcomes))
        rows.append(describe("... not at a birdie", is_pulsar[~at_birdie], outcomes[~at_birdie]))
        reviewed = outcomes[~is_pulsar & ~at_birdie & (outcomes["verdict"] == "review")]
        print("The night's reviews that are not at a birdie:", dict(Counter(reviewed["verdict_reason"].tolist())))
    heading = [f"Model {bundle.identity}", "pulsars: accept / review / reject", "others", "AP", "CNN", "clustering"]
    print(TextTable(heading, rows))
    for name, result in results.items():
        if result.sensitivity:
            print(f"\nInjected into the non-pulsars of {name}\n{summaries.tables(result)[-1]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--night", type=int, default=100_000, help="its candidates; 0 for none")
    parser.add_argument("--seed", type=int, default=SEED, help="of the hard cases, the injections and the night")
    parser.add_argument("--ablation", action="store_true", help="train small models without each part, instead")
    options = parser.parse_args()
    sets = load_sets(options.data.resolve(), Injections(0 if options.ablation else 2, options.seed, draw_test_snr))
    if options.ablation:
        ablate(sets)
    else:
        bundle = load_bundle(options.model)
        judge_hard_cases(bundle, options.data, options.seed)
        judge(bundle, sets, options.night, options.seed)


if __name__ == "__main__":
    main()
