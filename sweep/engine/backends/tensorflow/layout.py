"""Dense kernels held as (outputs, inputs), the other way round from Keras.

A stack's first layer then multiplies the shared batch by one contiguous (trials x outputs, inputs)
matrix, and its gradient arrives in that same order, with no kernel transposed at any step.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from sweep.engine.backends.tensorflow.convolutions import padded_first
from sweep.internals.keras import layers_of, overridden


class Layout:
    """The order in which a program holds the Dense kernels of `model`: Keras's, or `flipped`."""

    def __init__(self, model: keras.Model, weights: dict[str, Any], flipped: bool) -> None:
        self._model = model
        layers = layers_of(model, keras.layers.Dense) if flipped else []
        self._layers = [layer for layer in layers if _is_plain(layer)]
        kernels = {id(layer.kernel) for layer in self._layers}
        self._names = tuple(name for name, w in weights.items() if id(w) in kernels)

    def flip(self, state: dict[str, Any]) -> dict[str, Any]:
        """Converts kernels and their optimizer slots from either order to the other."""
        return {
            name: tf.linalg.matrix_transpose(value) if name.endswith(self._names) else value
            for name, value in state.items()
        }

    @contextmanager
    def shortcuts(self) -> Iterator[None]:
        """Within the block, the layers undo `flip`, so that the graph's optimizer cancels the two,
        and convolutions avoid their slow padding.
        """
        flipping = overridden(self._layers, "call", lambda layer: partial(_flipped_call, layer))
        with flipping, padded_first(self._model):
            yield


def _is_plain(layer: keras.layers.Dense) -> bool:
    return layer.built and layer.dtype_policy.name == "float32" and not layer.lora_enabled


def _flipped_call(layer: keras.layers.Dense, inputs: tf.Tensor, training: Any = None) -> tf.Tensor:
    if inputs.shape.rank != 2 or inputs.dtype != tf.float32:
        return keras.layers.Dense.call(layer, inputs)
    outputs = tf.matmul(tf.transpose(layer.kernel), inputs, transpose_b=True)
    if layer.bias is not None:
        outputs += tf.expand_dims(layer.bias, 1)
    return layer.activation(tf.transpose(outputs))
