"""The figures of docs/model.md: a bundle on real candidates, on injections and on a simulated night.

    python benchmarks/accuracy.py DATA [--model DIR] [--night 100000] [--ablation]

DATA is the folder of real candidates that the tests take from SIFTER_TEST_DATA.
"""

import argparse
import csv
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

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
from sifter.producers.simulator.folds import draw_fold
from sifter.producers.simulator.night import plan_night
from sifter.reduction.record import RECORD, reduce
from sifter.scoring.bundle import load_bundle
from sifter.scoring.verdicts import VERDICTS

NIGHT_SEED = 5151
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
    sets = {
        ".pfd with sub-bands": pfd.take(has_band),
        ".pfd with one sub-band": pfd.take(~has_band),
        ".phcx": listed("phcx"),
        "gmrt-planes": load_dataset([data / "gmrt-planes"], injections=injections),
    }
    assert not (faults := [fault for dataset in sets.values() for fault in dataset.faults]), faults
    return sets


def average_precision(is_pulsar, scores):
    assert ((scores >= 0) & (scores <= 1)).all(), "a score is missing or out of range"
    return "-" if is_pulsar.all() else f"{average_precision_score(is_pulsar, scores):.4f}"


def describe(name, is_pulsar, outcomes):
    counts = [Counter(outcomes["verdict"][rows]) for rows in (is_pulsar, ~is_pulsar)]
    precisions = [average_precision(is_pulsar, outcomes[field]) for field in BRANCHES.values()]
    return [name, *(" / ".join(f"{count[verdict]:,}" for verdict in VERDICTS) for count in counts), *precisions]


def simulate_block(night, indices):
    return np.concatenate([reduce(draw_fold(night, index)[0]) for index in indices])


def simulate_night(count):
    night = plan_night(count, NIGHT_SEED)
    records, blocks = np.zeros(count, RECORD), np.array_split(np.arange(count), count // 500 + 1)
    with Workers(None, night) as pool:
        for rows, block in zip(blocks, pool.map(simulate_block, (rows.tolist() for rows in blocks)), strict=True):
            records[rows] = block
    return records, np.isin(np.arange(count), list(night.detections))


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
    lines = [
        [name, *(average_precision(s.is_pulsar, stages.judge(b, s.records)[field]) for s in real.values())]
        for name, (b, field) in variants.items()
    ]
    print(TextTable([f"Trained on {ABLATION_EXAMPLES:,} simulated folds", *real], lines))


def judge(bundle, sets, night_count):
    results = {name: evaluate(bundle, dataset) for name, dataset in sets.items()}
    rows = [describe(name, result.dataset.about["is_pulsar"], result.outcomes) for name, result in results.items()]
    if night_count:
        records, is_pulsar = simulate_night(night_count)
        rows.append(describe("a simulated night", is_pulsar, stages.judge(bundle, records)))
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
    parser.add_argument("--ablation", action="store_true", help="train small models without each part, instead")
    options = parser.parse_args()
    sets = load_sets(options.data.resolve(), Injections(0 if options.ablation else 2, NIGHT_SEED, draw_test_snr))
    if options.ablation:
        ablate(sets)
    else:
        judge(load_bundle(options.model), sets, options.night)


if __name__ == "__main__":
    main()
