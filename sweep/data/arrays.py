"""Arrays as the engine holds them: in memory that TensorFlow can use without a copy."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_ALIGNMENT = 64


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
    size = array.size * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    copy = memory[start : start + size].view(dtype).reshape(array.shape)
    copy[...] = array
    return copy


def as_array(given: Any, converted: dict[int, np.ndarray]) -> np.ndarray:
    """An array with the values of `given`: a list, a DataFrame, a sparse matrix or the like.

    `converted` keeps each result by `id`, so that data given twice, as in `(x, x)`, is held once.
    """
    if id(given) not in converted:
        array = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
        if array.dtype == object:
            array = np.array(array.tolist())
        if array.dtype.kind in "biuf":
            wide_float = array.dtype.kind == "f" and array.itemsize > 4
            array = aligned(array, np.float32 if wide_float else array.dtype.newbyteorder("="))
        converted[id(given)] = array
    return converted[id(given)]
