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


class Converter:
    """Turns what `load()` gives into arrays. Data given twice, as in `(x, x)`, is held once."""

    def __init__(self) -> None:
        self._done: dict[int, np.ndarray] = {}

    def convert(self, given: Any) -> np.ndarray:
        """An array with the values of `given`: a list, a DataFrame, a sparse matrix or the like."""
        if id(given) not in self._done:
            array = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
            if array.dtype == object:
                array = np.array(array.tolist())
            if array.dtype.kind in "biuf":
                wide_float = array.dtype.kind == "f" and array.itemsize > 4
                array = aligned(array, np.float32 if wide_float else array.dtype.newbyteorder("="))
            self._done[id(given)] = array
        return self._done[id(given)]
