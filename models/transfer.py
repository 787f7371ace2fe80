"""A frozen MobileNet from `keras.applications`, and a new head."""

import keras
import numpy as np

from sweep import Data, InputError
from sweep.models.pretrained import ALPHA, cached_weights

REVISION = 1
SMALLEST = 32  # the side of an image that MobileNet takes
SAMPLE = 64  # images that give a random base its statistics


def build(data: Data, blocks: int = 13, units: int = 0, dropout: float = 0.0) -> keras.Model:
    """A network for images with values from 0 to 1, in one channel or three.

    Args:
        blocks: How many of the base's 13 blocks to keep.
        units: The width of a hidden layer in the head, or 0 for none.
        dropout: The rate before the outputs.
    """
    shape = data.input_shape
    if not isinstance(shape, tuple) or len(shape) != 3 or shape[2] not in (1, 3) or None in shape:
        raise InputError(f"transfer needs grey or RGB images, but x has shape {shape}.", ("data",))
    if blocks not in range(1, 14):
        raise InputError(f"must be from 1 to 13, not {blocks!r}.", ("params", "blocks"))
    size = (max(shape[0], SMALLEST), max(shape[1], SMALLEST))
    images = keras.Input(shape)
    pixels = keras.layers.Rescaling(2, -1)(images)
    if size != shape[:2]:
        pixels = keras.layers.Resizing(*size)(pixels)
    if shape[2] == 1:
        pixels = keras.layers.Concatenate()([pixels] * 3)
    weights = cached_weights()
    whole = keras.applications.MobileNet(
        (*size, 3), ALPHA, include_top=False, weights=weights and str(weights)
    )
    base = keras.Model(whole.input, whole.get_layer(f"conv_pw_{blocks}_relu").output, name="base")
    features = base(pixels)
    if not weights:
        _adapt(base, keras.Model(images, pixels)(_sample(data)))
    base.trainable = False
    row = keras.layers.GlobalAveragePooling2D()(features)
    row = keras.layers.BatchNormalization(momentum=0.9, name="scale")(row)
    row = keras.layers.Dense(units, "relu", name="hidden")(row) if units else row
    row = keras.layers.Dropout(dropout)(row) if dropout else row
    return keras.Model(images, keras.layers.Dense(data.outputs, name="output")(row))


def _adapt(base: keras.Model, pixels: np.ndarray) -> None:
    """Sets a random base's batch statistics, without which its features would shrink to nothing."""
    for layer in base.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    base(pixels, training=True)


def _sample(data: Data) -> np.ndarray:
    if isinstance(data.train, tuple):
        return data.train[0][:SAMPLE]
    return np.asarray(next(iter(data.train.batch(SAMPLE)))[0])
