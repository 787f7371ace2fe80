"""TensorFlow's private names."""

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import auto_control_deps_utils, op_callbacks
from tensorflow.python.ops import stateful_random_ops


def call_unchecked(function: Any, tensors: list[Any]) -> Any:
    """Calls a concrete function with its flattened arguments, and returns its outputs.

    The public call checks every argument's type, which can take longer than an epoch.
    """
    return function._call_flat(tensors, function.captured_inputs)


def never_inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as a graph of its own, which TensorFlow does not merge into its caller's."""
    attributes = {"_noinline": True}
    return tf.function(lambda *a: function(*a), autograph=False, experimental_attributes=attributes)


def keeping_kernels() -> AbstractContextManager[None]:
    """Within the block, Keras's `clear_session` and `set_random_seed` leave TensorFlow as it is.

    In eager mode they drop every kernel, and with them all optimized graphs.
    """
    return context.graph_mode()


def set_seed_without_restart(seed: int) -> None:
    """As `tf.random.set_seed`, which also drops every kernel to restart the stateful ones."""
    context.context()._seed, context.context()._rng = seed, random.Random(seed)


@contextmanager
def noting_draws() -> Iterator[list[str]]:
    """Gives a list of the stateful random operations that the block has run or traced so far."""
    draws = []

    def note(kind: str, inputs: Any, attributes: Any, *_: Any, **__: Any) -> None:
        if "seed2" in attributes[::2]:  # names and values alternate
            draws.append(kind)

    op_callbacks.add_op_callback(note)
    try:
        yield draws
    finally:
        op_callbacks.remove_op_callback(note)


@contextmanager
def own_seeds(seed: int) -> Iterator[None]:
    """The block has this global seed and a global generator of its own, and moves neither of the
    program's.
    """
    eager, generator = context.context(), stateful_random_ops.global_generator
    before = eager._seed, getattr(eager, "_rng", None)
    set_seed_without_restart(seed)
    if generator is not None:
        stateful_random_ops.global_generator = tf.random.Generator.from_seed(seed)
    try:
        yield
    finally:
        eager._seed, eager._rng = before
        stateful_random_ops.global_generator = generator


def reduce_native(value: Any) -> Any:
    """How to pickle one of TensorFlow's objects that a layer may hold, or None for any other."""
    if isinstance(value, tf.lookup.StaticHashTable):
        return _static_table, (*value.export(), value._default_value)
    if isinstance(value, tf.lookup.experimental.MutableHashTable):  # the counts of `adapt`
        return type(value), (value.key_dtype, value.value_dtype, value._default_value)
    if isinstance(value, tf.distribute.Strategy):
        return tf.distribute.get_strategy, ()
    if tf.is_symbolic_tensor(value):  # left over from a trace
        return type(None), ()
    return None


def _static_table(keys: tf.Tensor, values: tf.Tensor, default: Any) -> Any:
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def written_variables(graph: Any) -> list[tf.Variable]:
    """The variables that a traced function's graph may change, in the order of their first use."""
    read_only = auto_control_deps_utils.get_read_only_resource_input_indices_graph(graph)
    unchanged = {id(graph.inputs[index]) for index in read_only}
    written = [id(outer) for outer, inner in graph.captures if id(inner) not in unchanged]
    variables = {id(variable.handle): variable for variable in graph.variables}
    return [variables[handle] for handle in written if handle in variables]


def restart_draws() -> None:
    """Makes each stateful random operation start again from its seed."""
    context.context().clear_kernel_cache()
