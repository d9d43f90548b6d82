"""The CNN and the auto-encoder in Keras. Their inputs are named after the record fields that they take."""

from typing import Any

import keras
import numpy as np
from keras import layers

from sifter.arrays import Records
from sifter.models.presets import CnnPreset, EncoderPreset
from sifter.reduction.planes import IMAGE_UNIT, IMAGE_ZERO, SIZE
from sifter.reduction.record import RECORD


def _input(name: str) -> Any:
    return keras.Input(RECORD[name].shape, dtype=RECORD[name].base.name, name=name)


def _as_image(planes: Any) -> Any:
    return layers.Permute((2, 3, 1))(layers.Rescaling(1 / IMAGE_UNIT, -IMAGE_ZERO / IMAGE_UNIT)(planes))


def _dense(units: int, x: Any, l2: float = 0.0) -> Any:
    x = layers.Dense(units, use_bias=False, kernel_regularizer=keras.regularizers.L2(l2) if l2 else None)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def build_cnn(preset: CnnPreset, sample: Records) -> keras.Model:
    """Eight convolutions and two dense layers, giving log-odds. `sample` sets the scale of the evidence."""
    inputs = {"planes": _input("planes")}
    x = _as_image(inputs["planes"])
    for maps, kernel, stride in preset.convolutions:
        penalty = keras.regularizers.L2(preset.l2) if preset.l2 else None
        x = layers.Conv2D(maps, kernel, stride, "same", use_bias=False, kernel_regularizer=penalty)(x)
        x = layers.LeakyReLU(0.1)(layers.BatchNormalization(momentum=0.9)(x))
        if preset.convolution_dropout:
            x = layers.Dropout(preset.convolution_dropout)(x)
    branches = [layers.Flatten()(x)]
    if preset.with_evidence:
        for name, widths in (("evidence", (192, 96)), ("profile", (48,))):
            x = inputs[name] = _input(name)
            scale = 1 / (sample[name].std(axis=0, dtype=np.float64) + 0.05)
            x = layers.Rescaling(scale.tolist(), (-scale * sample[name].mean(axis=0, dtype=np.float64)).tolist())(x)
            for units in widths:
                x = _dense(units, x)
            branches.append(x)
    x = layers.Dropout(preset.dense_dropout)(_dense(96, layers.Concatenate()(branches), preset.l2))
    return keras.Model(inputs, layers.Dense(1)(x), name="cnn")


def build_autoencoder(preset: EncoderPreset) -> tuple[keras.Model, keras.Model]:
    """The encoder (planes to an 8 x 8 code, flattened), and the whole that gives back log-odds of the image's bytes."""
    planes = _input("planes")
    x = _as_image(planes)
    if preset.as_paper:
        x = x[..., :1]
        for maps in (32, 16, 8):
            x = layers.MaxPooling2D()(layers.Conv2D(maps, 3, padding="same", activation="relu")(x))
    else:
        x = layers.Conv2D(8, 4, 4, activation="relu")(x)
        x = layers.Conv2D(8, 2, 2, activation="relu")(x)
    x = code = layers.Conv2D(1, 3, padding="same")(x)
    if preset.as_paper:
        for maps in (8, 16, 32):
            x = layers.UpSampling2D()(layers.Conv2D(maps, 3, padding="same", activation="relu")(x))
        x = layers.Conv2D(1, 3, padding="same")(x)
    else:
        x = layers.Conv2D(16, 3, padding="same", activation="relu")(x)
        x = layers.Conv2DTranspose(2, SIZE // 8, SIZE // 8)(x)
    encoder = keras.Model({"planes": planes}, layers.Flatten()(code), name="encoder")
    return encoder, keras.Model({"planes": planes}, layers.Permute((3, 1, 2))(x), name="autoencoder")
