"""Dropout masks from a hash of the layer's seed state and each element's place in the batch.

TensorFlow's own generator costs more under XLA on a CPU than all the rest of a step, and gives
other numbers there. These are cheap, and the same alone, stacked, compiled or split over devices.
"""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from sweep.internals.keras import layers_of, overridden

# Where this device's slice starts in the whole batch. Each device is traced on a thread of its own.
FIRST_ROW: ContextVar[Any] = ContextVar("first_row", default=0)
_GOLDEN = 0x9E3779B1


def dropout_layers(model: keras.Model) -> list[keras.layers.Dropout]:
    """The model's Dropout layers whose masks `hashed_masks` can make."""
    layers = layers_of(model, keras.layers.Dropout)
    return [layer for layer in layers if 0 < layer.rate < 1 and layer.noise_shape is None]


def hashed_masks(layers: list[Any], rates: tf.Tensor) -> AbstractContextManager[None]:
    """Within the block, these layers drop by hash, at `rates`: one float64 for each layer."""
    rate_of = dict(zip(layers, tf.unstack(rates), strict=True))
    return overridden(layers, "call", lambda layer: partial(_call, layer, rate_of[layer]))


def _call(layer: Any, rate: tf.Tensor, inputs: tf.Tensor, training: Any = False) -> tf.Tensor:
    if not training:
        return inputs
    seed, draws = tf.unstack(tf.cast(layer.seed_generator.next(), tf.uint32))
    shape = tf.shape(inputs)
    places = tf.range(tf.size(inputs)) + FIRST_ROW.get() * tf.reduce_prod(shape[1:])
    bits = _mix(tf.cast(places, tf.uint32) * _GOLDEN + _mix(seed * _GOLDEN + draws))
    threshold = tf.cast(tf.cast(rate * 2**32, tf.int64), tf.uint32)
    kept = tf.cast(tf.reshape(bits, shape) >= threshold, inputs.dtype)
    return tf.ensure_shape(inputs * (kept / tf.cast(1 - rate, inputs.dtype)), inputs.shape)


def _mix(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's finalizer, less its last shift, which only stirs the low bits."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift)) * factor
    return bits
