"""Keeps convolutional networks off TensorFlow's slow paths on a CPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from sweep.internals.keras import layers_of, overridden
from sweep.internals.tensorflow import never_inlined


def has_max_pooling(graph: tf.Graph) -> bool:
    """Whether a step with this graph needs `as_own_graph`."""
    return any(operation.type.startswith("MaxPool") for operation in graph.get_operations())


def as_own_graph(step: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps a step that has max pooling out of the graph of the loop that calls it.

    The pooling's gradient gets its oneDNN kernel, which is ten times faster, only if TensorFlow has
    met the pooling first. In a graph with a cycle, that order is left to chance.
    """
    return never_inlined(step)


def padded_first(model: keras.Model) -> AbstractContextManager[None]:
    """Within the block, a convolution of `model` whose kernel is larger than its input pads that
    input itself. Left to do such "same" padding, oneDNN is 10 to 40 times slower.
    """
    found = layers_of(model, keras.layers.Conv1D, keras.layers.Conv2D, keras.layers.Conv3D)
    layers = [c for c in found if (c.padding, c.data_format) == ("same", "channels_last")]
    return overridden(layers, "convolution_op", lambda layer: partial(_convolve, layer))


def _convolve(layer: Any, inputs: tf.Tensor, kernel: Any) -> tf.Tensor:
    sizes = inputs.shape[1:-1]
    spans = [(k - 1) * d + 1 for k, d in zip(layer.kernel_size, layer.dilation_rate, strict=True)]
    if None in sizes or all(span <= size for span, size in zip(spans, sizes, strict=True)):
        return type(layer).convolution_op(layer, inputs, kernel)
    totals = [
        max(span - (size % stride or stride), 0)
        for span, size, stride in zip(spans, sizes, layer.strides, strict=True)
    ]
    padded = tf.pad(inputs, [(0, 0), *((n // 2, n - n // 2) for n in totals), (0, 0)])
    return keras.ops.conv(padded, kernel, layer.strides, "valid", dilation_rate=layer.dilation_rate)
