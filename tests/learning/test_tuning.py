from dataclasses import replace

import numpy as np
import pytest

from sifter.models.budget import fit_thresholds
from sifter.models.comparison import Advice, advise, compare
from sifter.models.datasets import load_dataset
from sifter.models.findings import describe
from sifter.models.splits import find_groups
from sifter.models.training import Recipe, fit, prepare
from sifter.models.tuning import tune
from sifter.models.validation import cross_validate, is_new_to
from sifter.pipeline import stages
from sifter.scoring.bundle import load_bundle
from sifter.scoring.verdicts import OUTCOME
from support import sifter


def save_table(path, count, seed, pulsar_mean=2.2):
    """A feature table whose classes overlap."""
    rng = np.random.default_rng(seed)
    is_pulsar = rng.random(count) < 0.2
    features = rng.normal(np.where(is_pulsar[:, None], pulsar_mean, 1.0), 0.8, (count, 8))
    features[:, [3, 7]] = features[:, [2, 6]] ** 2 + rng.random((count, 2))
    np.savetxt(path, np.column_stack([features, is_pulsar]), "%.5f", ",")
    return path


def comparison(*runs):
    """Each run is a count of candidates, whether they are pulsars, their old and new verdicts, and their groups."""
    counts = [run[0] for run in runs]
    is_pulsar, *verdicts = (np.repeat([run[column] for run in runs], counts) for column in (1, 2, 3))
    old, new = np.zeros((2, sum(counts)), OUTCOME)
    old["verdict"], new["verdict"] = verdicts
    groups = np.concatenate([1000 * number + np.arange(run[0]) % run[4] for number, run in enumerate(runs)])
    return compare(old, new, is_pulsar, groups)


FOUND = (100, True, "accept", "accept", 100)
MENDED = (40, False, "accept", "reject", 40)


@pytest.mark.parametrize(
    ("runs", "advice"),
    [
        ([FOUND, MENDED], Advice.SWITCH),
        ([FOUND, (5, True, "reject", "review", 5)], Advice.SWITCH),
        ([FOUND, (4, True, "reject", "accept", 4)], Advice.TOO_FEW),
        ([FOUND, (40, False, "accept", "reject", 2)], Advice.TOO_FEW),
        ([FOUND, (6, False, "review", "reject", 6), (50, False, "reject", "accept", 1)], Advice.TOO_FEW),
        ([FOUND, (9, False, "reject", "review", 9)], Advice.WORSE),
        ([FOUND, (500, False, "reject", "reject", 500)], Advice.NO_BETTER),
        ([FOUND, MENDED, (8, True, "accept", "reject", 8)], Advice.LOSES_PULSARS),
        ([FOUND, MENDED, (3, True, "accept", "reject", 3)], Advice.MAY_LOSE_PULSARS),
    ],
)
def test_the_advice_counts_groups_and_puts_lost_pulsars_first(runs, advice):
    assert advise(comparison(*runs), None) == advice


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ((1, True, "accept", "reject", 1), Advice.SWITCH),
        ((8, True, "accept", "reject", 8), Advice.LOSES_SIMULATED_PULSARS),
        ((8, False, "reject", "accept", 8), Advice.WORSE_ON_SIMULATED),
    ],
)
def test_a_gain_on_the_labels_does_not_excuse_forgetting_the_simulated_folds(change, advice):
    assert advise(comparison(FOUND, MENDED), comparison(FOUND, change)) == advice


def test_each_label_is_judged_once_by_a_model_that_never_saw_its_group(tmp_path):
    dataset = load_dataset([save_table(tmp_path / "table.csv", 300, 0)])
    dataset.about["observation"] = [f"night {row % 30}" for row in range(300)]
    groups, trainer = find_groups(dataset), prepare(dataset, Recipe())
    validation = cross_validate(trainer, dataset, np.ones(300, bool), 3)
    assert sorted(validation.rows) == list(range(300))
    for rows, model in validation.parts:
        assert np.array_equal(np.flatnonzero(is_new_to(model, dataset, groups)), rows)
    final = trainer.fit(dataset)
    assert len(final.references.points) == len(final.learnt_ids) == 300
    knows_one_row = replace(final, learnt_ids=dataset.about["id"][:1])
    assert is_new_to(knows_one_row, dataset, groups).sum() == 290


def test_a_better_table_model_is_advised_and_labels_that_the_old_one_learnt_decide_nothing(tmp_path):
    old_labels = load_dataset([save_table(tmp_path / "old.csv", 300, 1, pulsar_mean=4.5)])
    old = fit(old_labels, Recipe())
    *_, last = describe(tune(load_dataset([save_table(tmp_path / "new.csv", 400, 2)]), Recipe(), old, splits=2))
    assert last.startswith("Switch to the new model: the new model mends")
    *_, last = describe(tune(old_labels, Recipe(), old, splits=2))
    assert last.startswith("Too few labels to tell whether to switch: no labels could be held out")


def test_a_review_budget_holds_on_other_candidates_and_an_unmeasurable_one_is_refused(tmp_path):
    table = save_table(tmp_path / "table.csv", 1000, 3)
    options = ("--out", tmp_path / "model", "--splits", 3, "--review-budget")
    refusal = sifter("train", table, *options, 100, status=1).stderr
    assert "too few to measure 100 looks in 100,000, which takes 10,000" in refusal
    assert "labelled non-pulsars" in sifter("train", "--from-scratch", *options, 100, status=2).stderr
    assert "pulsars not rejected" in sifter("train", table, *options, 15_000).stdout
    other = load_dataset([save_table(tmp_path / "other.csv", 1000, 4)])
    verdicts = stages.judge(load_bundle(tmp_path / "model"), other.records)["verdict"]
    assert (verdicts[~other.about["is_pulsar"]] != "reject").mean() == pytest.approx(0.15, abs=0.05)


@pytest.mark.parametrize(
    ("fixed", "sure", "rules_off"), [(0, 5, 0), (2, 30, 2), (15, 0, 3)], ids=["few", "many sure", "many fixed"]
)
def test_every_kind_of_review_is_paid_from_the_budget(fixed, sure, rules_off):
    def judge(accept_score, branch_score=0.96, **_):
        outcomes = np.zeros(1000, OUTCOME)
        outcomes["score"] = np.arange(1000) / 1000
        reviewed = np.arange(1000) < fixed + sure * (branch_score <= 1)
        outcomes["verdict"] = np.select([outcomes["score"] >= accept_score, reviewed], ["accept", "review"], "reject")
        return outcomes

    is_pulsar = np.zeros(1000, bool)
    thresholds = fit_thresholds(judge, is_pulsar, 2000)
    assert (judge(**thresholds)["verdict"] != "reject").sum() == 20
    assert len(thresholds) == 1 + rules_off
    assert (fit_thresholds(judge, is_pulsar, 1000) is None) == (fixed > 10)
