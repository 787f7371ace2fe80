"""Dropout masks from a hash of the layer's seed state and each element's place in the batch.

A backend's own generator costs more under XLA on a CPU than all the rest of a step. These masks are
cheap, and the same on each backend, alone, stacked, padded or split over devices.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from sweep.engine.backends.chosen import backend
from sweep.engine.variables import Tensor, Tensors
from sweep.internals.keras import layers_of, overridden
from sweep.store.weights import Arrays

_GOLDEN = np.uint32(0x9E3779B1)


def dropout_layers(model: keras.Model) -> list[keras.layers.Dropout]:
    """The model's Dropout layers whose masks `hashed_masks` can make."""
    layers = layers_of(model, keras.layers.Dropout)
    return [layer for layer in layers if 0 < layer.rate < 1 and layer.noise_shape is None]


def dropout_constants(rates: list[float]) -> Arrays:
    """These `rates` in the form that `hashed_masks` takes, which needs no 64-bit numbers."""
    exact = np.array(rates, np.float64)
    return {"thresholds": (exact * 2**32).astype(np.uint32), "kept": (1 - exact).astype(np.float32)}


def hashed_masks(
    layers: list[Any], constants: Tensors, real: Mapping[Any, Tensor] | None = None
) -> AbstractContextManager[None]:
    """Within the block, these layers drop by hash, at the rates in `constants`. If a layer's input
    is padded, `real` says which of its last axis is not.
    """

    def call_of(layer: Any) -> Any:
        threshold, share = (constants[name][layers.index(layer)] for name in ("thresholds", "kept"))
        return partial(_call, layer, threshold, share, (real or {}).get(layer))

    return overridden(layers, "call", call_of)


def _call(
    layer: Any, threshold: Tensor, share: Tensor, real: Tensor, x: Tensor, training: Any = False
) -> Tensor:
    if not training:
        return x
    seed = ops.cast(layer.seed_generator.next(), "uint32")
    places = ops.cast(backend.places_of(x), "uint32")
    if real is not None:
        rows, real = places // x.shape[-1], ops.cast(real, "uint32")
        places = rows * ops.sum(real) + ops.cumsum(real) - real
    bits = _mix(places * _GOLDEN + _mix(seed[0] * _GOLDEN + seed[1]))
    kept = ops.cast(bits >= threshold, x.dtype)
    return backend.shaped_like(x * (kept / ops.cast(share, x.dtype)), x)


def _mix(bits: Tensor) -> Tensor:
    """MurmurHash3's finalizer, less its last shift, which only stirs the low bits."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = ops.bitwise_xor(bits, ops.right_shift(bits, shift)) * np.uint32(factor)
    return bits
