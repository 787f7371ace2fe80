"""TensorFlow's private names."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks


def call_unchecked(function: Any, tensors: list[Any]) -> Any:
    """Calls a concrete function with its flattened arguments, and returns its outputs.

    The public call checks every argument's type, which can take longer than an epoch.
    """
    return function._call_flat(tensors, function.captured_inputs)


def never_inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as a graph of its own, which TensorFlow does not merge into its caller's."""
    attributes = {"_noinline": True}
    return tf.function(lambda *a: function(*a), autograph=False, experimental_attributes=attributes)


@contextmanager
def seeding_without_restart(seed: int) -> Iterator[None]:
    """Sets the global seed, and makes Keras's resets within the block keep TensorFlow's kernels.

    `tf.random.set_seed` and `clear_session` drop every kernel, and with them all optimized graphs,
    in order to restart the stateful random operations. They do so only in eager mode.
    """
    with context.graph_mode():
        yield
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
