"""The operations that the engine needs beside `keras.ops`."""

import math
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, reduce
from typing import Any

import jax
import jax.numpy as jnp

from sweep.engine.plan import Device
from sweep.errors import InputError

shape, gather = jnp.shape, operator.getitem
keeping_kernels = nullcontext
as_value = jax.device_put  # Keras's own conversion compiles a program for each shape


@cache
def find_device() -> Device:
    devices = jax.local_devices()
    if devices[0].platform == "cpu":
        return Device("CPU")
    if len(devices) > 1:
        raise InputError(
            "`backend: jax` cannot split a trial over several GPUs. Use `gpus: 1`, which gives "
            "each GPU a stack of its own, or `backend: tensorflow`.",
            ("gpus",),
        )
    return Device("GPU", memory=(devices[0].memory_stats() or {}).get("bytes_limit", math.inf))


def on_host() -> AbstractContextManager[Any]:
    """Within the block, operations run on the CPU, for which a new one compiles quickest."""
    return jax.default_device(jax.devices("cpu")[0])


def tensor_spec(shape: tuple[int | None, ...], dtype: Any) -> tuple[int | None, ...]:
    return shape


def compiled(function: Callable[[Any], Any], example: Any) -> Callable[[Any], Any]:
    return jax.jit(function)


def gradients(function: Callable[[Any], Any], weights: Any, scale: Any) -> tuple[Any, Any]:
    return jax.grad(function, has_aux=True)(weights)  # the scale is for several devices


def map_over_stack(function: Callable[[Any], Any], stacked: Any) -> Any:
    return jax.vmap(function)(stacked)


def add_n(tensors: list[Any]) -> Any:
    return reduce(operator.add, tensors)


def argmax(tensor: Any, axis: int, dtype: str) -> Any:
    return jnp.argmax(tensor, axis).astype(jax.dtypes.canonicalize_dtype(dtype))


def sigmoid_cross_entropy(y: Any, logits: Any) -> Any:
    return jax.nn.softplus(logits) - y * logits


def batch_size(batch: Any) -> float:
    return float(len(jax.tree.leaves(batch)[0]))


def places_of(tensor: Any) -> Any:
    return jnp.arange(tensor.size, dtype=jnp.uint32).reshape(tensor.shape)


def shaped_like(tensor: Any, model: Any) -> Any:
    return tensor


def as_seed(numbers: Any) -> Any:
    return numbers.astype(jnp.uint32)


def has_one_shape(examples: Any) -> bool:
    return True


def set_seed(seed: int, restart: bool) -> None:
    """Does nothing, since JAX has no global generator."""


def noting_draws() -> AbstractContextManager[list[str]]:
    return nullcontext([])


class Layout:
    """Leaves the kernels as Keras has them, since XLA chooses their layouts itself."""

    def __init__(self, model: Any, weights: Any, flipped: bool) -> None:
        self.shortcuts = nullcontext

    def flip(self, state: Any) -> Any:
        return state
