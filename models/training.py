"""Train a whole bundle, on real examples, simulated ones or both."""

import importlib.util
from dataclasses import dataclass, replace

import numpy as np

from sifter.base.arrays import Ints
from sifter.base.errors import SifterError
from sifter.base.progress import OnProgress, ignore
from sifter.models.assembly import assemble
from sifter.models.datasets import Dataset
from sifter.models.examples import Examples, simulate_examples
from sifter.models.presets import PRESETS, TABLE_PRESETS, Preset, for_fine_tuning
from sifter.models.splits import deal_folds
from sifter.reduction.record import is_from_table
from sifter.scoring.bundle import Bundle

_HELD_OUT_SHARE = 0.08  # This share of the simulated examples calibrates the merge.
_FOLDS = 5
_FUSION_EXAMPLES = 40_000
_REAL_SHARE = 0.25  # Real examples are repeated until they make this much of an epoch,
_MOST_REPEATS = 20  # but no more often than this.


@dataclass(frozen=True)
class Recipe:
    preset: str = "default"
    seed: int = 0
    simulated: int = 0  # So many examples are mixed in. Feature tables use neither this nor `base`.
    base: Bundle | None = None  # This bundle is fine-tuned, if there is one.
    epochs: int | None = None  # The CNN trains for so many, in place of the preset's number.


def train_on(
    dataset: Dataset, recipe: Recipe, workers: int | None = None, on_progress: OnProgress = ignore
) -> tuple[Bundle, Dataset]:
    """A bundle, and the part of `dataset` that was kept from it: about a fifth, by source and observation."""
    folds = deal_folds(dataset, _FOLDS, recipe.seed)
    return fit(dataset.take(folds < _FOLDS - 1), recipe, workers, on_progress), dataset.take(folds == _FOLDS - 1)


def fit(dataset: Dataset, recipe: Recipe, workers: int | None = None, on_progress: OnProgress = ignore) -> Bundle:
    """Learn from all of `dataset`, with a part of it kept for calibration."""
    calibrates = deal_folds(dataset, _FOLDS, recipe.seed) == _FOLDS - 1
    fitting, held_out = dataset.take(~calibrates).examples, dataset.take(calibrates).examples
    if (dataset.is_table or not recipe.simulated) and any(len(set(e.is_pulsar)) < 2 for e in (fitting, held_out)):
        pulsars = int(dataset.about["is_pulsar"].sum())
        raise SifterError(
            f"{pulsars:,} pulsars and {len(calibrates) - pulsars:,} non-pulsars are too few, or from too few sources "
            f"and observations, to split for training{'' if dataset.is_table else ': mix some in with --simulated'}"
        )
    earlier = recipe.base.learnt_ids if recipe.base and recipe.base.learnt_ids is not None else dataset.about["id"]
    learnt = np.union1d(dataset.about["id"], earlier)
    return replace(_train(fitting, held_out, recipe, workers, on_progress), learnt_ids=learnt if len(learnt) else None)


def _train(
    fitting: Examples, held_out: Examples, recipe: Recipe, workers: int | None, on_progress: OnProgress
) -> Bundle:
    """Learn from `fitting` and calibrate on `held_out`. Both may be empty if the recipe has simulated examples."""
    rng = np.random.default_rng(recipe.seed)
    how = {"preset": recipe.preset, "seed": recipe.seed, "real_examples": len(fitting.records)}
    if is_from_table(fitting.records).any():
        shuffled = fitting.take(rng.permutation(len(fitting.records)))
        bundle = assemble(None, None, shuffled, held_out, TABLE_PRESETS[recipe.preset], recipe.seed)
        features = fitting.records["features"]
        return replace(bundle, feature_range=np.array([features.min(axis=0), features.max(axis=0)]), training=how)

    preset, base = _settle(recipe), recipe.base
    simulated = simulate_examples(recipe.simulated, recipe.seed, workers, on_progress)
    split = round(_HELD_OUT_SHARE * recipe.simulated)
    held_out = simulated.take(slice(split)).join(held_out)
    fitting = simulated.take(slice(split, None)).join(fitting)
    rows = rng.permutation(_repeat_real(recipe.simulated - split, len(fitting.records)))

    from sifter.models.fitting import fit_cnn, fit_encoder  # Late: TensorFlow's threads must start after any fork.

    on_progress("Training the auto-encoder", 0, 0)
    encoded = rows[: preset.encoder.examples]
    encoder = base.encoder if base else fit_encoder(fitting.records[encoded], preset.encoder, recipe.seed)
    cnn, weights = fit_cnn(fitting, rows, preset.cnn, recipe.seed, base.cnn_weights if base else None, on_progress)
    on_progress("Fitting the fusion and the merge", 0, 0)
    distinct = rows[np.sort(np.unique(rows, return_index=True)[1])]
    bundle = assemble(cnn, encoder, fitting.take(distinct[:_FUSION_EXAMPLES]), held_out, preset, recipe.seed)
    how |= {"simulated_examples": recipe.simulated, "epochs": preset.cnn.epochs}
    return replace(bundle, cnn_weights=weights, training=how | ({"fine_tuned_from": base.identity} if base else {}))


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


def _repeat_real(simulated: int, total: int) -> Ints:
    """The rows of one epoch, given that the first `simulated` of `total` examples are simulated."""
    wanted = simulated * _REAL_SHARE / (1 - _REAL_SHARE)
    repeats = int(np.clip(wanted / max(total - simulated, 1), 1, _MOST_REPEATS))
    return np.append(np.arange(simulated), np.tile(np.arange(simulated, total), repeats))
