"""The operations that the engine needs beside `keras.ops`."""

from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import tensorflow as tf

from sweep.engine.plan import Device
from sweep.internals import tensorflow as internals

tensor_spec = tf.TensorSpec  # the shape and dtype of a traced function's argument
map_over_stack = tf.vectorized_map
keeping_kernels, noting_draws = internals.keeping_kernels, internals.noting_draws
# Blocks that build a network, and that run it only to look at it.
building = on_host = nullcontext
# Where this device's slice starts in the whole batch. Each device is traced on a thread of its own.
FIRST_ROW: ContextVar[Any] = ContextVar("first_row", default=0)

# keras.ops lacks these, or makes each of several operations.
add_n, argmax, gather, shape = tf.add_n, tf.argmax, tf.gather, tf.shape
sigmoid_cross_entropy = tf.nn.sigmoid_cross_entropy_with_logits
check = tf.debugging.Assert


@cache
def find_device() -> Device:
    """What this process trains on."""
    tf.get_logger().setLevel("ERROR")
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return Device(found[0].device_type, tuple(d.name for d in found) if found[1:] else ())


def compiled(function: Callable[[Any], Any], example: Any) -> Callable[[Any], Any]:
    """A faster `function`, for an argument like `example`."""
    return trace(function, specs_of(example))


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


def gradients(function: Callable[[Any], Any], weights: Any, scale: Any) -> tuple[Any, Any]:
    """Differentiates `function` of the `weights`, which returns a loss and something else.

    Returns the gradients of `scale` times the loss for those of the dict `weights` that it depends
    on, and the other result.
    """
    with tf.GradientTape() as tape:
        tape.watch(weights)
        loss, other = function(weights)
    found = tape.gradient(loss, weights, tf.convert_to_tensor(scale))
    return {name: tf.convert_to_tensor(g) for name, g in found.items() if g is not None}, other


def stored(variable: Any) -> tf.Variable:
    """TensorFlow's variable behind one of Keras's, or behind itself."""
    return variable if isinstance(variable, tf.Variable) else variable.value


def read(variable: Any) -> tf.Tensor:
    """The present value of a variable of either kind."""
    return stored(variable).read_value()


def batch_size(batch: Any) -> tf.Tensor:
    """The number of examples in a batch, or in its input, as a float."""
    return tf.cast(tf.shape(tf.nest.flatten(batch)[0])[0], tf.float32)


def places_of(tensor: tf.Tensor) -> tf.Tensor:
    """The number of each element of a batch's `tensor`, counted over every device's slice."""
    kind = tf.int64 if find_device().kind == "GPU" else tf.int32  # a GPU leaves int32 to the host
    sizes = tf.shape(tensor, kind)
    first = tf.cast(FIRST_ROW.get(), kind) * tf.reduce_prod(sizes[1:])
    return tf.reshape(tf.range(tf.size(tensor, kind)) + first, sizes)


def shaped_like(tensor: tf.Tensor, model: tf.Tensor) -> tf.Tensor:
    """`tensor`, with all that the graph knows of the shape of `model`."""
    return tensor if tensor.shape == model.shape else tf.ensure_shape(tensor, model.shape)


def as_seed(numbers: tf.Tensor) -> tf.Tensor:
    """Two int32 as the seed that the backend's stateless random functions take."""
    return numbers


def as_value(array: Any) -> Any:
    """An array or tensor in the form that is quickest to assign to a variable."""
    return array
