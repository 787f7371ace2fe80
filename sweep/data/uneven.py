"""Lists of arrays that vary in length, held end to end so that nothing is spent on padding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweep.errors import InputError

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Uneven:
    """Stands in for an array whose examples differ in shape, until its part becomes a stream.

    Attributes:
        values: Every example's values, flattened, one example after another.
        shapes: The shape of each example.
        shape: The number of examples, and then their shape, with None for a length that varies.
    """

    values: np.ndarray
    shapes: np.ndarray
    shape: Shape

    def __len__(self) -> int:
        return len(self.shapes)

    @classmethod
    def of(cls, examples: Sequence[Any]) -> "Uneven":
        """Holds `examples`, a list of arrays or of lists."""
        arrays = [np.asarray(example) for example in examples]
        if len({array.ndim for array in arrays}) > 1:
            raise InputError(
                "the examples in a list may differ in length, but not in their number of axes. "
                "Give several inputs or targets as a dict."
            )
        # An empty list would pass for floats, and turn everything else into them.
        values = np.concatenate([array.ravel() for array in arrays if array.size])
        shapes = np.array([array.shape for array in arrays])
        return cls(values, shapes, (len(arrays), *common_shape([a.shape for a in arrays])))


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """The shape that covers all these `shapes`, with None where they differ."""
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True))


def with_shape(array: Any, shape: Shape) -> Any:
    """An array or `Uneven`, as an `Uneven` whose examples have `shape` if that varies."""
    if None not in shape:
        return array
    if not isinstance(array, Uneven):
        array = Uneven(array.ravel(), np.tile(array.shape[1:], (len(array), 1)), array.shape)
    return replace(array, shape=(len(array), *shape))


def values_of(array: Any) -> np.ndarray:
    """An array itself, or the values of an `Uneven` with one row for each step."""
    return as_steps(array.values, array.shape[1:]) if isinstance(array, Uneven) else array


def with_values(array: Any, values: np.ndarray) -> Any:
    """The counterpart of `array` that holds `values`, which are laid out as `values_of` does."""
    return replace(array, values=values.ravel()) if isinstance(array, Uneven) else values


def as_steps(array: np.ndarray, shape: Shape) -> np.ndarray:
    """The values of examples of this `shape`, with one row for each step along its varying axes."""
    varying = [axis for axis, length in enumerate(shape) if length is None]
    step: Any = shape[max(varying, default=-1) + 1 :]
    return np.reshape(array, (-1, *step))
