"""Train a whole bundle, on real examples, simulated ones or both."""

import importlib.util
from dataclasses import dataclass, replace

import numpy as np

from sifter.base.arrays import Bools, Ints
from sifter.base.errors import SifterError
from sifter.base.progress import OnProgress, ignore
from sifter.models.assembly import assemble
from sifter.models.datasets import Dataset
from sifter.models.evaluation import steps_from_label
from sifter.models.examples import Examples, simulate_examples
from sifter.models.presets import PRESETS, TABLE_PRESETS, Preset, for_fine_tuning
from sifter.models.splits import deal_folds
from sifter.pipeline import stages
from sifter.scoring.bundle import Bundle

_SIMULATED_REVISITED = 30_000  # After training on the simulator alone, so many of its examples join the labels.
_HELD_OUT_SHARE = 0.08  # This share of the simulated examples calibrates the merge,
_LEAST_TO_CALIBRATE = 10  # and needs no help from the labels if it has so many of each class.
_CALIBRATION_PARTS = 5  # Otherwise one part in so many of the labels calibrates it.
_FUSION_EXAMPLES = 40_000
_REAL_SHARE = 0.25  # Real examples are repeated until they make this much of an epoch,
_MOST_REPEATS = 20  # but no more often than this.
# A correction is a label that the starting model gets wrong. There may be only two, so they are repeated further.
_CORRECTION_SHARE = 0.1
_MOST_CORRECTION_REPEATS = 200


@dataclass(frozen=True)
class Recipe:
    preset: str = "default"
    seed: int = 0
    simulated: int = 0  # So many examples are mixed in. Feature tables use neither this nor `base`.
    base: Bundle | None = None  # This bundle is fine-tuned, if there is one.
    epochs: int | None = None  # The CNN trains for so many, in place of the preset's number.


@dataclass(frozen=True)
class Trainer:
    """The work of a recipe that needs no label. It is done once, and then serves for any number of fits."""

    recipe: Recipe
    preset: Preset
    start: Bundle | None  # Each fit fine-tunes this bundle, if there is one.
    simulated: Examples  # These are mixed with the labels.
    calibration: Examples  # These are simulated too, and no network learns from them.
    labels_calibrate: bool

    def can_fit(self, dataset: Dataset) -> bool:
        """Whether there are both classes to learn from, and both to calibrate on."""
        if not self.labels_calibrate:
            return True
        calibrates, is_pulsar = self._calibrating_rows(dataset), dataset.about["is_pulsar"]
        sides = (self.simulated, ~calibrates), (self.calibration, calibrates)
        return all(len({*simulated.is_pulsar, *is_pulsar[rows]}) == 2 for simulated, rows in sides)

    def fit(self, dataset: Dataset, on_progress: OnProgress = ignore) -> Bundle:
        """A bundle that has learnt from every label of `dataset`."""
        if not self.can_fit(dataset):
            pulsars = int(dataset.about["is_pulsar"].sum())
            raise SifterError(
                f"{pulsars:,} pulsars and {len(dataset.about) - pulsars:,} non-pulsars are too few, or from too few "
                "sources and observations, to split for training"
                + ("" if dataset.is_table else ": mix more in with --simulated")
            )
        if self.labels_calibrate and self.preset.prior_odds is not None:
            # A model is too sure of what it has learnt, so the merge comes from a trial that leaves some labels out.
            calibrates = self._calibrating_rows(dataset)
            held_out = self.calibration.join(dataset.take(calibrates).examples)
            trial = self._learn(dataset.take(~calibrates), held_out, self.preset, on_progress)
            bundle = self._learn(dataset, held_out, replace(self.preset, prior_odds=None), on_progress)
            bundle = replace(bundle, merging=trial.merging)
        else:
            bundle = self._learn(dataset, self.calibration, self.preset, on_progress)

        base, learnt = self.recipe.base, np.unique(dataset.about["id"])
        if base and base.learnt_ids is not None:
            learnt = np.union1d(learnt, base.learnt_ids)
        how = {"preset": self.recipe.preset, "seed": self.recipe.seed, "real_examples": len(dataset.records)}
        if not dataset.is_table:
            how |= {"simulated_examples": self.recipe.simulated, "epochs": _settle(self.recipe).cnn.epochs}
            how |= {"fine_tuned_from": base.identity} if base else {}
        return replace(bundle, training=how, learnt_ids=learnt if len(learnt) else None)

    def _calibrating_rows(self, dataset: Dataset) -> Bools:
        rows: Bools = deal_folds(dataset, _CALIBRATION_PARTS, self.recipe.seed) == _CALIBRATION_PARTS - 1
        return rows

    def _learn(self, dataset: Dataset, held_out: Examples, preset: Preset, on_progress: OnProgress) -> Bundle:
        seed, start = self.recipe.seed, self.start
        rng = np.random.default_rng(seed)
        if dataset.is_table:
            shuffled = dataset.examples.take(rng.permutation(len(dataset.records)))
            bundle, features = assemble(None, None, shuffled, held_out, preset, seed), dataset.records["features"]
            return replace(bundle, feature_range=np.array([features.min(axis=0), features.max(axis=0)]))

        from sifter.models.fitting import fit_cnn, fit_encoder  # Late: TensorFlow's threads must start after any fork.

        fitting = self.simulated.join(dataset.examples)
        rows = rng.permutation(epoch_rows(len(self.simulated.records), self._find_corrections(dataset)))
        if start:
            encoder = start.encoder
        else:
            on_progress("Training the auto-encoder", 0, 0)
            encoder = fit_encoder(fitting.records[rows[: preset.encoder.examples]], preset.encoder, seed)
        cnn, weights = fit_cnn(fitting, rows, preset.cnn, seed, start.cnn_weights if start else None, on_progress)
        on_progress("Fitting the fusion and the merge", 0, 0)
        # The most repeated tend to come first, so corrections are among the clustering's references.
        distinct = rows[np.sort(np.unique(rows, return_index=True)[1])]
        bundle = assemble(cnn, encoder, fitting.take(distinct[:_FUSION_EXAMPLES]), held_out, preset, seed)
        return replace(bundle, cnn_weights=weights)

    def _find_corrections(self, dataset: Dataset) -> Bools:
        """An injection is never one, since many are too faint for any model to find."""
        is_correction, real = np.zeros(len(dataset.records), bool), ~dataset.is_injected
        if self.start and real.any():
            records, is_pulsar = dataset.take(real).examples
            is_correction[real] = steps_from_label(stages.judge(self.start, records), is_pulsar) > 0
        return is_correction


def prepare(dataset: Dataset, recipe: Recipe, workers: int | None = None, on_progress: OnProgress = ignore) -> Trainer:
    """A trainer for `dataset` and its parts. Only the kind and the size of `dataset` are looked at.

    From scratch, when most examples are simulated, the networks learn from those alone here. Each fit then only
    fine-tunes them.
    """
    nothing = dataset.take(np.zeros(0, np.int64))
    if dataset.is_table:
        recipe = replace(recipe, simulated=0, base=None)
        return Trainer(recipe, TABLE_PRESETS[recipe.preset], None, nothing.examples, nothing.examples, True)

    preset = _settle(recipe)
    examples = simulate_examples(recipe.simulated, recipe.seed, workers, on_progress)
    split = round(_HELD_OUT_SHARE * recipe.simulated)
    calibration, simulated = examples.take(slice(split)), examples.take(slice(split, None))
    rarer_class = np.bincount(calibration.is_pulsar, minlength=2).min()
    simulator_leads = bool(rarer_class >= _LEAST_TO_CALIBRATE) and recipe.simulated >= len(dataset.records)
    has_labels = len(dataset.records) > 0
    if not (has_labels or rarer_class):
        raise SifterError(f"{recipe.simulated:,} simulated folds are too few to train on: raise --simulated")
    trainer = Trainer(recipe, preset, recipe.base, simulated, calibration, has_labels and not simulator_leads)
    if recipe.base or not (has_labels and simulator_leads):
        return trainer
    return replace(
        trainer,
        start=trainer.fit(nothing, on_progress),
        preset=for_fine_tuning(preset),
        simulated=simulated.take(slice(max(_SIMULATED_REVISITED, len(dataset.records)))),
    )


def fit(dataset: Dataset, recipe: Recipe, workers: int | None = None, on_progress: OnProgress = ignore) -> Bundle:
    """Follow the recipe once, on all of `dataset`."""
    return prepare(dataset, recipe, workers, on_progress).fit(dataset, on_progress)


def _settle(recipe: Recipe) -> Preset:
    """The preset as the recipe changes it. Raises, before any long work, if the recipe cannot be followed."""
    if not all(map(importlib.util.find_spec, ("tensorflow", "keras", "tf2onnx"))):
        raise SifterError("training on folds needs TensorFlow: install pulsar-sifter with its `train` extra")
    preset = PRESETS[recipe.preset]
    base = recipe.base
    if base:
        if base.cnn_weights is None or base.training.get("preset") != recipe.preset:
            raise SifterError(f"model {base.identity} has no {recipe.preset} CNN to fine-tune: train --from-scratch")
        preset = for_fine_tuning(preset)
    return replace(preset, cnn=replace(preset.cnn, epochs=recipe.epochs or preset.cnn.epochs))


def epoch_rows(simulated: int, is_correction: Bools) -> Ints:
    """The rows of one epoch, where `simulated` examples are followed by a real one for each of `is_correction`."""

    def repeats(count: int, share: float, most: int) -> int:
        return int(np.clip(simulated * share / (1 - share) / max(count, 1), 1, most))

    usual = repeats(len(is_correction), _REAL_SHARE, _MOST_REPEATS)
    raised = max(usual, repeats(int(is_correction.sum()), _CORRECTION_SHARE, _MOST_CORRECTION_REPEATS))
    real = np.repeat(simulated + np.arange(len(is_correction)), np.where(is_correction, raised, usual))
    return np.append(np.arange(simulated), real)
