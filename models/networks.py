"""The CNN and the auto-encoder in Keras. Their inputs are named after the record fields that they take."""

from typing import Any

import keras
import numpy as np
from keras import layers

from sifter.base.arrays import Floats
from sifter.base.errors import SifterError
from sifter.models.presets import CnnPreset, EncoderPreset
from sifter.reduction.planes import IMAGE_UNIT, IMAGE_ZERO, SIZE
from sifter.reduction.record import RECORD

# Maps, kernel size and stride. The paper gives only the first four's maps; striding early makes it quick.
_CONVOLUTIONS = ((32, 4, 4), (32, 3, 2), (32, 1, 1), (32, 3, 2), (32, 3, 1), (48, 3, 2), (48, 1, 1), (48, 1, 1))


def _input(name: str) -> Any:
    return keras.Input(RECORD[name].shape, dtype=RECORD[name].base.name, name=name)


def _as_image(planes: Any) -> Any:
    return layers.Permute((2, 3, 1))(layers.Rescaling(1 / IMAGE_UNIT, -IMAGE_ZERO / IMAGE_UNIT)(planes))


def _dense(units: int, x: Any, l2: float = 0.0) -> Any:
    x = layers.Dense(units, use_bias=False, kernel_regularizer=keras.regularizers.L2(l2) if l2 else None)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def build_cnn(preset: CnnPreset, weights: Floats | None = None) -> keras.Model:
    """Eight convolutions and two dense layers, giving log-odds. `weights` are all of Keras's, end to end."""
    inputs = {"planes": _input("planes")}
    x = _as_image(inputs["planes"])
    for maps, kernel, stride in _CONVOLUTIONS:
        penalty = keras.regularizers.L2(preset.l2) if preset.l2 else None
        x = layers.Conv2D(maps, kernel, stride, "same", use_bias=False, kernel_regularizer=penalty)(x)
        x = layers.LeakyReLU(0.1)(layers.BatchNormalization(momentum=0.9)(x))
        if preset.convolution_dropout:
            x = layers.Dropout(preset.convolution_dropout)(x)
    branches = [layers.Flatten()(x)]
    if preset.with_evidence:
        for name, widths in (("evidence", (256, 128)), ("profile", (48,))):
            x = inputs[name] = _input(name)
            x = layers.BatchNormalization(momentum=0.98, epsilon=2.5e-3, center=False, scale=False)(x)
            for units in widths:
                x = _dense(units, x)
            branches.append(x)
    x = layers.Dropout(preset.dense_dropout)(_dense(96, layers.Concatenate()(branches), preset.l2))
    model = keras.Model(inputs, layers.Dense(1)(x), name="cnn")
    if weights is not None:
        _set_weights(model, weights)
    return model


def _set_weights(model: keras.Model, weights: Floats) -> None:
    arrays = model.get_weights()
    ends = np.cumsum([array.size for array in arrays])
    if ends[-1] != len(weights):
        raise SifterError("the model to fine-tune has another network than this preset: train --from-scratch")
    model.set_weights([new.reshape(old.shape) for new, old in zip(np.split(weights, ends[:-1]), arrays, strict=True)])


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
