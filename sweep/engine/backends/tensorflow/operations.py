"""The operations that the engine needs beside `keras.ops`."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from sweep.internals import tensorflow as internals

tensor_spec = tf.TensorSpec  # the shape and dtype of a traced function's argument
map_over_stack = tf.vectorized_map
keeping_kernels, noting_draws = internals.keeping_kernels, internals.noting_draws
encode_png, logger = tf.io.encode_png, tf.get_logger

# keras.ops lacks these, or makes each of several operations.
add_n, argmax, gather, shape = tf.add_n, tf.argmax, tf.gather, tf.shape
sigmoid_cross_entropy = tf.nn.sigmoid_cross_entropy_with_logits
check = tf.debugging.Assert


def trace(function: Callable[..., Any], *arguments: Any, xla: bool | None = None) -> Any:
    """`function` as a graph, for arguments like these tensors or specs. `xla` also compiles it."""
    return tf.function(function, autograph=False, jit_compile=xla).get_concrete_function(*arguments)


def set_seed(seed: int, restart: bool) -> None:
    """Sets the global seed. To `restart` the stateful random operations, such as tf.random.normal,
    is slow, since every graph must then be optimized again.
    """
    (tf.random.set_seed if restart else internals.set_seed_without_restart)(seed)


def specs_of(arrays: Any) -> Any:
    """The spec of each array or tensor in a structure."""
    return tf.nest.map_structure(lambda array: tf.TensorSpec(array.shape, array.dtype), arrays)


def gradients(function: Callable[[], Any], weights: Any, scale: Any) -> tuple[Any, Any]:
    """Differentiates `function`, which returns a loss and something else.

    Returns the gradients of `scale` times the loss for those of the dict `weights` that it depends
    on, and the other result.
    """
    with tf.GradientTape() as tape:
        tape.watch(weights)
        loss, other = function()
    found = tape.gradient(loss, weights, tf.convert_to_tensor(scale))
    return {name: tf.convert_to_tensor(g) for name, g in found.items() if g is not None}, other


def stored(variable: Any) -> tf.Variable:
    """TensorFlow's variable behind one of Keras's, or behind itself."""
    return variable if isinstance(variable, tf.Variable) else variable.value


def read(variable: Any) -> tf.Tensor:
    """The present value of a variable of either kind."""
    return stored(variable).read_value()
