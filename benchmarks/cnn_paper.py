"""The CNN paper's experiment: copying the pulsars (DCNN-C) against mixing new ones (DCNN-S).

With HTRU1's folder (`pulsars` and `RFI`) and `--repeats 30` this is the paper's protocol: a random 60/20/20 split by
file, 30 times as many pulsars, 40 epochs. With no data it runs on a simulated set of one pulsar to 75 others.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from sifter.models.datasets import load_dataset
from sifter.models.examples import simulate_examples
from sifter.models.metrics import measure
from sifter.models.presets import PRESETS
from sifter.models.summaries import TextTable
from sifter.producers.simulator.population import PULSAR_SHARE

IMBALANCE = 75


def simulated_set(pulsars):
    examples = simulate_examples(round(1.05 * IMBALANCE * pulsars / (1 - PULSAR_SHARE)), seed=75)
    rows = np.flatnonzero(examples.is_pulsar)[:pulsars], np.flatnonzero(~examples.is_pulsar)[: IMBALANCE * pulsars]
    assert tuple(map(len, rows)) == (pulsars, IMBALANCE * pulsars), "too few were simulated"
    return examples.take(np.concatenate(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--pulsars", type=int, default=400, help="in the simulated set")
    parser.add_argument("--epochs", type=int, default=PRESETS["paper"].cnn.epochs)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    examples = load_dataset(options.data).examples if options.data else simulated_set(options.pulsars)

    from sifter.models.fitting import fit_cnn

    preset, is_pulsar = replace(PRESETS["paper"].cnn, epochs=options.epochs), examples.is_pulsar
    figures = {"copied (DCNN-C)": [], "mixed (DCNN-S)": []}
    everything = np.arange(len(is_pulsar))
    for seed in range(options.repeats):
        training, rest = train_test_split(everything, train_size=0.6, stratify=is_pulsar, random_state=seed)
        _, test = train_test_split(rest, test_size=0.5, stratify=is_pulsar[rest], random_state=seed)
        copies = np.repeat(training[is_pulsar[training]], round(preset.mixed_pulsars))
        ways = (np.append(training, copies), replace(preset, mixed_pulsars=0)), (training, preset)
        for results, (rows, settings) in zip(figures.values(), ways, strict=True):
            log_odds = fit_cnn(examples, rows, settings, seed)[0](examples.records[test])[:, 0]
            assert np.isfinite(log_odds).all(), "the training diverged"
            found = measure(is_pulsar[test], log_odds, log_odds >= 0, 1)
            results.append([e.value for e in (found.recall, found.precision, found.f1, found.average_precision)])
    title = f"{'Real' if options.data else 'Simulated'}: {is_pulsar.sum():,} pulsars, {(~is_pulsar).sum():,} others"
    rows = [[name, *(f"{value:.3f}" for value in np.mean(results, axis=0))] for name, results in figures.items()]
    print(TextTable([title, "recall", "precision", "F1", "average precision"], rows))


if __name__ == "__main__":
    main()
