"""TensorFlow's own objects in a model or among its inputs, of which Keras keeps no account."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from sweep.internals.tensorflow import own_seeds as own_seeds
from sweep.internals.tensorflow import reduce_native as reduce_native

VARIABLE, GENERATOR = tf.Variable, tf.random.Generator


def as_tensor(value: Any) -> Any:
    """An array as a tensor, even one of text, which keras.ops refuses."""
    return tf.constant(value) if isinstance(value, np.ndarray) else value


def as_array(tensor: Any) -> np.ndarray:
    """A dense, sparse or ragged tensor's values."""
    if isinstance(tensor, tf.SparseTensor):
        tensor = tf.sparse.to_dense(tf.sparse.reorder(tensor))
    return np.asarray(tensor.to_tensor() if isinstance(tensor, tf.RaggedTensor) else tensor)


def run_as_graph(function: Callable[[], Any]) -> Any:
    """Calls `function` as a new graph, in which tf.random's draws follow from the seed alone."""
    return tf.function(function)()
