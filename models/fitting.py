"""Train the two networks. Needs TensorFlow (the `train` extra)."""

import math

import keras
import numpy as np
import tensorflow as tf

from sifter.base.arrays import Floats, Ints, Records
from sifter.base.progress import OnProgress, ignore
from sifter.models.augmentation import mix_pulsars
from sifter.models.examples import Examples
from sifter.models.export import export, feed
from sifter.models.networks import build_autoencoder, build_cnn
from sifter.models.presets import CnnPreset, EncoderPreset
from sifter.scoring.inference import Network

_CHECKED = 256  # Records on which the export is compared with Keras.


def _seed(seed: int) -> None:
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    tf.config.experimental.enable_op_determinism()


def fit_cnn(
    examples: Examples,
    rows: Ints,
    preset: CnnPreset,
    seed: int,
    start: Floats | None = None,
    on_progress: OnProgress = ignore,
) -> tuple[Network, Floats]:
    """The network and its Keras weights. An epoch is `rows` of the examples, which may repeat; `start` fine-tunes."""
    _seed(seed)
    rng = np.random.default_rng(seed)
    pulsars = rows[examples.is_pulsar[rows]]
    mixed = mix_pulsars(rng, examples.records, pulsars, round(preset.mixed_pulsars * len(pulsars)))
    known = len(examples.records)
    rows = np.append(rows, known + np.arange(len(mixed)))
    labels = np.append(examples.is_pulsar, np.ones(len(mixed))).astype(np.float32)[:, None]
    steps = math.ceil(len(rows) / preset.batch_size)

    model = build_cnn(preset, start)
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(_optimiser(preset, steps * preset.epochs), loss, jit_compile=False)
    for epoch in range(preset.epochs):
        losses = []
        for step, some in enumerate(map(np.sort, np.array_split(rng.permutation(rows), steps))):
            batch = np.concatenate([examples.records[some[some < known]], mixed[some[some >= known] - known]])
            losses.append(model.train_on_batch(feed(model, batch), labels[some]))
            task = f"Training the CNN (loss {np.mean(losses[-200:]):.3f})"
            on_progress(task, epoch * steps + step + 1, preset.epochs * steps)
    weights = np.concatenate([array.ravel() for array in model.get_weights()])
    return export(model, examples.records[:_CHECKED]), weights


def _optimiser(preset: CnnPreset, steps: int) -> keras.Optimizer:
    if not preset.peak_learning_rate:
        return keras.optimizers.Adam()
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps, warmup_target=preset.peak_learning_rate, warmup_steps=steps // 30 + 1
    )
    return keras.optimizers.AdamW(schedule, weight_decay=0.05)


def fit_encoder(records: Records, preset: EncoderPreset, seed: int) -> Network:
    _seed(seed)
    encoder, whole = build_autoencoder(preset)

    def loss(image: tf.Tensor, log_odds: tf.Tensor) -> tf.Tensor:
        return keras.losses.binary_crossentropy(keras.ops.cast(image, "float32") / 255, log_odds, from_logits=True)

    whole.compile(keras.optimizers.Adadelta(1.0) if preset.as_paper else keras.optimizers.Adam(3e-3), loss)
    inputs = feed(whole, records)
    whole.fit(inputs, inputs["planes"][:, : whole.output_shape[1]], batch_size=128, epochs=preset.epochs, verbose=0)
    return export(encoder, records[:_CHECKED])
