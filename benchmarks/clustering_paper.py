"""The hybrid-clustering paper's HTRU2 experiment, and five-fold figures that count only unseen candidates.

    python benchmarks/clustering_paper.py HTRU_2.csv

The paper fused each row with an image borrowed from a similar fold. The table has no images, so the two views here
are the profile's features and the DM curve's.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sifter.clustering.fusion import two_views
from sifter.clustering.hybrid import OUTLIER, cluster
from sifter.models.datasets import load_dataset
from sifter.models.fusion import fit_fusion
from sifter.models.metrics import measure
from sifter.models.presets import TABLE_PRESETS
from sifter.models.splits import deal_folds
from sifter.models.summaries import TextTable, spell
from sifter.models.training import Recipe, fit
from sifter.pipeline import stages

SEED = 1
ROUNDS = 10
HTRU2_COUNTS = 17_898, 1639  # Candidates and pulsars.
DCA_PULSARS, DCA_NONPULSARS, REFERENCES = 800, 4259, 1600


def paper_round(records, is_pulsar, seed):
    """Precision, recall and F1 as the paper counts them (Eq. 18-21), and over the unseen candidates alone."""
    preset, rng = TABLE_PRESETS["paper"], np.random.default_rng(seed)
    pulsars, others = (rng.permutation(np.flatnonzero(rows)) for rows in (is_pulsar, ~is_pulsar))
    learnt = np.append(pulsars[:DCA_PULSARS], others[:DCA_NONPULSARS])
    views = two_views(records, None, preset.fusion.statistics)
    fusion = fit_fusion(*(view[learnt] for view in views), is_pulsar[learnt], preset.fusion, seed)
    points = fusion.apply(np.hstack(views))

    references, stream = pulsars[:REFERENCES], rng.permutation(np.append(pulsars[REFERENCES:], others))
    units = np.split(stream, preset.unit_size * np.arange(1, len(stream) // preset.unit_size))
    listed, precisions, f1s = np.zeros(len(points), bool), [], []
    for earlier, later in zip(units, units[1:] + units[:1], strict=True):
        block = np.concatenate([references, earlier, later])
        labels = cluster(points[block], preset.clustering).labels - OUTLIER
        share = np.bincount(labels, np.arange(len(block)) < REFERENCES) / np.maximum(np.bincount(labels), 1)
        passed = block[(share[labels] >= 0.5) & (labels > 0)]
        listed[passed] = True
        precisions.append(is_pulsar[passed].mean())  # Eq. 18.
        f1s.append(2 * is_pulsar[passed].sum() / (len(passed) + is_pulsar[block].sum()))  # Eq. 19 and 20.
    unseen = np.setdiff1d(stream, learnt)
    honest = measure(is_pulsar[unseen], listed[unseen].astype(float), listed[unseen], 1)
    as_paper = np.mean(precisions), listed[is_pulsar].mean(), np.mean(f1s)  # Eq. 21 is the recall.
    return as_paper, (honest.precision.value, honest.recall.value, honest.f1.value)


def ours(preset):
    def predict(training, test):
        outcomes = stages.judge(fit(training, Recipe(preset, SEED)), test.records)
        return outcomes["score"], outcomes["verdict"] == "accept"

    return predict


def baseline(classifier):
    def predict(training, test):
        model = make_pipeline(StandardScaler(), classifier)
        model.fit(training.records["features"], training.about["is_pulsar"])
        features = test.records["features"]
        has_margin = hasattr(model, "decision_function")
        scores = model.decision_function(features) if has_margin else model.predict_proba(features)[:, 1]
        return scores, model.predict(features)

    return predict


def k_means(training, test):
    model = make_pipeline(StandardScaler(), KMeans(35, random_state=SEED))
    labels = model.fit_predict(training.records["features"])
    shares = np.bincount(labels, training.about["is_pulsar"]) / np.bincount(labels)
    scores = shares[model.predict(test.records["features"])]
    return scores, scores >= 0.5


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    dataset = load_dataset([Path(sys.argv[1])])
    dataset = dataset.take(np.random.default_rng(SEED).permutation(len(dataset.records)))
    is_pulsar = dataset.about["is_pulsar"]
    assert (len(is_pulsar), is_pulsar.sum()) == HTRU2_COUNTS, "the paper's protocol is for HTRU2, and this is not it"
    rounds = np.mean([paper_round(dataset.records, is_pulsar, seed) for seed in range(ROUNDS)], axis=0)
    names = ("counting references, as the paper does", "unseen candidates only")
    rows = [[name, *(f"{value:.3f}" for value in values)] for name, values in zip(names, rounds, strict=True)]
    print(TextTable([f"The paper's protocol, mean of {ROUNDS}", "precision", "recall", "F1"], rows), end="\n\n")

    methods = {
        "ours, default preset": ours("default"),
        "ours, paper preset": ours("paper"),
        "random forest": baseline(RandomForestClassifier(200, random_state=SEED)),
        "k-NN": baseline(KNeighborsClassifier()),
        "SVM": baseline(SVC()),
        "k-means++ (k = 35)": k_means,
    }
    folds, rows = deal_folds(dataset, 5, SEED), []
    for name, predict in methods.items():
        scores, passed = np.full(len(folds), np.nan), np.zeros(len(folds), bool)
        for test in (folds == fold for fold in range(5)):
            scores[test], passed[test] = predict(dataset.take(~test), dataset.take(test))
        assert np.isfinite(scores).all(), f"{name} left a candidate without a score"
        found = measure(is_pulsar, scores, passed, 1)
        rows.append([name, *map(spell, (found.precision, found.recall, found.f1, found.average_precision))])
    print(TextTable(["Five folds", "precision", "recall", "F1", "average precision"], rows))


if __name__ == "__main__":
    main()
