"""Initial weights that equal TensorFlow's, so that a trial is the same trial on either backend.

Keras's initializers draw from the backend's generator. TensorFlow's is Philox 4x32-10, which gives
four numbers for each value of a counter. This computes the same numbers in NumPy.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import keras
import numpy as np

from sweep.engine.backends.jax.operations import on_host
from sweep.internals.keras import drawing_with

_FACTORS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_SEED_KEY = (0x3EC8F720, 0x02461E29)  # with which TensorFlow turns a seed into a key
_TRUNCATED_STRIDE = 256  # the counters that each four truncated values may use up
_LOW = 0xFFFFFFFF


@contextmanager
def building() -> Iterator[None]:
    """Within the block, a network is built on the host, with TensorFlow's initial weights."""
    draws = {"uniform": _uniform, "normal": _normal, "truncated_normal": _truncated}
    with on_host(), drawing_with({name: partial(_drawn, draw) for name, draw in draws.items()}):
        yield


def _drawn(
    draw: Callable, original: Callable, shape: Any, dtype: Any, seed: Any, **keys: Any
) -> Any:
    if not isinstance(seed, int) or (dtype or keras.config.floatx()) != "float32":
        return original(shape, dtype=dtype, seed=seed, **keys)
    mixed = _philox(
        np.array([int(np.int64(seed).astype(np.int32)) % 2**64], np.uint64), 0, 0, _SEED_KEY
    )[0].tolist()
    count = math.prod(shape)
    values = draw(partial(_philox, third=mixed[2], fourth=mixed[3], key=mixed[:2]), -(-count // 4))
    low = np.float32(keys.get("minval", keys.get("mean", 0)))
    span = np.float32(keys["maxval"]) - low if "maxval" in keys else np.float32(keys["stddev"])
    return jax.device_put((values.ravel()[:count] * span + low).reshape(shape))


def _philox(counters: np.ndarray, third: int, fourth: int, key: Any) -> np.ndarray:
    """Four 32-bit numbers for each of the `counters`, whose other two words are given."""
    a, b, c, d = counters & _LOW, counters >> 32, np.uint64(third), np.uint64(fourth)
    for number in range(10):
        keys = [(word + number * step) & _LOW for word, step in zip(key, _KEY_STEPS, strict=True)]
        left, right = a * _FACTORS[0], c * _FACTORS[1]
        a, b, c, d = (
            (right >> 32) ^ b ^ keys[0],
            right & _LOW,
            (left >> 32) ^ d ^ keys[1],
            left & _LOW,
        )
    return np.stack([a, b, c, d], 1).astype(np.uint32)


def _fractions(bits: np.ndarray) -> np.ndarray:
    return (bits & 0x7FFFFF | 0x3F800000).view(np.float32) - 1


def _box_muller(bits: np.ndarray) -> np.ndarray:
    first, second = _fractions(bits).reshape(-1, 2).T
    radius, angle = np.sqrt(-2 * np.log(np.maximum(first, 1e-7))), 2 * math.pi * second
    return np.stack([np.sin(angle) * radius, np.cos(angle) * radius], 1).reshape(-1, 4)


def _uniform(bits: Callable, groups: int) -> np.ndarray:
    return _fractions(bits(np.arange(groups, dtype=np.uint64)))


def _normal(bits: Callable, groups: int) -> np.ndarray:
    return _box_muller(bits(np.arange(groups, dtype=np.uint64)))


def _truncated(bits: Callable, groups: int) -> np.ndarray:
    """Each group takes the first four of its own normal values that lie within two deviations."""
    values, filled = np.zeros((groups, 4), np.float32), np.zeros(groups, int)
    for attempt in range(_TRUNCATED_STRIDE):
        if not len(short := np.flatnonzero(filled < 4)):
            break
        for column in _box_muller(bits(short.astype(np.uint64) * _TRUNCATED_STRIDE + attempt)).T:
            taken = (np.abs(column) < 2) & (filled[short] < 4)
            values[short[taken], filled[short[taken]]] = column[taken]
            filled[short[taken]] += 1
    return values
