"""Arrays as the engine holds them: in memory that TensorFlow can use without a copy."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep.data.uneven import Uneven, values_of, with_values

_ALIGNMENT = 64


@dataclass(frozen=True)
class OnDemand:
    """Stands in for a float32 array that is too large to hold, until its part becomes a stream."""

    shape: tuple[int, ...]
    example: Callable[[int], np.ndarray]  # gives the one at a position

    def __len__(self) -> int:
        return self.shape[0]


def each(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Calls `function(first, *others)`, or once for each key if these are dicts."""
    if isinstance(first, Mapping):
        return {key: function(first[key], *(other[key] for other in others)) for key in first}
    return function(first, *others)


def leaves(value: Any) -> list[Any]:
    """The values of a dict, or a lone value, as a list."""
    return list(value.values()) if isinstance(value, Mapping) else [value]


def is_finite(array: np.ndarray) -> bool:
    """Whether an array is free of NaN and infinity. Unlike `np.isfinite`, it allocates nothing."""
    return array.dtype.kind != "f" or bool(np.isfinite([array.min(), array.max()]).all())


def aligned(array: np.ndarray, dtype: Any) -> np.ndarray:
    """An array as `dtype`, in memory that TensorFlow can share. It is copied only if need be."""
    shareable = array.flags.c_contiguous and array.flags.writeable
    if shareable and array.dtype == dtype and array.ctypes.data % _ALIGNMENT == 0:
        return array
    copy = empty_aligned(array.shape, dtype)
    copy[...] = array
    return copy


def empty_aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """As `np.empty`, in memory that TensorFlow can share."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def as_array(given: Any, converted: dict[int, Any]) -> Any:
    """An array with the values of `given`: a list, a DataFrame, a sparse matrix or the like.

    Examples that differ in shape become an `Uneven`.
    `converted` keeps each result by `id`, so that data given twice, as in `(x, x)`, is held once.
    """
    if isinstance(given, OnDemand):
        return given
    if id(given) not in converted:
        array: Any
        try:
            array = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
            if array.dtype == object:
                array = np.array(array.tolist())
        except ValueError:  # which is how NumPy refuses rows of different lengths
            array = Uneven.of(given)
        if (values := values_of(array)).dtype.kind in "biuf":
            wide_float = values.dtype.kind == "f" and values.itemsize > 4
            dtype = np.float32 if wide_float else values.dtype.newbyteorder("=")
            array = with_values(array, aligned(values, dtype))
        converted[id(given)] = array
    return converted[id(given)]
