"""Train the two networks. Needs TensorFlow (the `train` extra)."""

import math

import keras
import numpy as np
import tensorflow as tf

from sifter.arrays import Records
from sifter.inference import Network
from sifter.models.augmentation import mix_pulsars
from sifter.models.examples import Examples
from sifter.models.export import export, feed
from sifter.models.networks import build_autoencoder, build_cnn
from sifter.models.presets import CnnPreset, EncoderPreset

_CHECKED = 256  # Records on which the export is compared with Keras.


def _seed(seed: int) -> None:
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    tf.config.experimental.enable_op_determinism()


def fit_cnn(examples: Examples, preset: CnnPreset, seed: int) -> Network:
    _seed(seed)
    rng = np.random.default_rng(seed)
    pulsars = examples.records[examples.is_pulsar]
    mixed = mix_pulsars(rng, pulsars, round(preset.mixed_pulsars * len(pulsars)))
    labels = np.append(examples.is_pulsar, np.ones(len(mixed))).astype(np.float32)[:, None]
    model = build_cnn(preset, examples.records[:20_000])
    steps = math.ceil(len(labels) / preset.batch_size)
    optimiser = keras.optimizers.Adam()
    if preset.peak_learning_rate:
        total = steps * preset.epochs
        schedule = keras.optimizers.schedules.CosineDecay(
            0.0, total, warmup_target=preset.peak_learning_rate, warmup_steps=total // 30 + 1
        )
        optimiser = keras.optimizers.AdamW(schedule, weight_decay=0.05)
    model.compile(optimiser, keras.losses.BinaryCrossentropy(from_logits=True), jit_compile=False)
    for epoch in range(preset.epochs):
        model.reset_metrics()
        for rows in np.array_split(rng.permutation(len(labels)), steps):
            rows, known = np.sort(rows), len(examples.records)
            batch = np.concatenate([examples.records[rows[rows < known]], mixed[rows[rows >= known] - known]])
            loss = model.train_on_batch(feed(model, batch), labels[rows])
        print(f"CNN epoch {epoch + 1} of {preset.epochs}: loss {loss:.4f}", flush=True)
    return export(model, examples.records[:_CHECKED])


def fit_encoder(records: Records, preset: EncoderPreset, seed: int) -> Network:
    _seed(seed)
    records = records[: preset.examples]
    encoder, whole = build_autoencoder(preset)

    def loss(image: tf.Tensor, log_odds: tf.Tensor) -> tf.Tensor:
        return keras.losses.binary_crossentropy(keras.ops.cast(image, "float32") / 255, log_odds, from_logits=True)

    whole.compile(keras.optimizers.Adadelta(1.0) if preset.as_paper else keras.optimizers.Adam(3e-3), loss)
    inputs = feed(whole, records)
    whole.fit(inputs, inputs["planes"][:, : whole.output_shape[1]], batch_size=128, epochs=preset.epochs, verbose=0)
    return export(encoder, records[:_CHECKED])
