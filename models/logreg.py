"""Softmax regression from zero weights, or linear regression where the targets are numbers."""

import keras

from sweep import Data
from sweep.models.inputs import chain

REVISION = 1


def build(data: Data) -> keras.Model:
    """One dense layer from the flattened input to the outputs that `data` needs."""
    output = keras.layers.Dense(data.outputs, kernel_initializer="zeros", name="output")
    return chain(data, [output])
