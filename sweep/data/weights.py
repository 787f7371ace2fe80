"""Checks the weights of a part's examples, which say how much each counts in the loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sweep.data.arrays import aligned, each, is_finite
from sweep.data.uneven import Shape, Uneven, values_of, with_values
from sweep.errors import InputError

BAD_WEIGHTS = "the weights of {} must be finite numbers, and none may be negative."


def check_weights(part: str, y: Any, weights: Any) -> Any:
    """The `weights` of the arrays `y` in the `part` of this name: float32, and a dict if y is."""

    def checked(labels: Any, given: Any) -> Any:
        shape, array = weight_shape(part, labels.shape[1:], given.shape[1:]), values_of(given)
        if isinstance(given, Uneven) and (given.shapes != labels.shapes[:, : len(shape)]).any():
            raise InputError(f"an example of {part} has not one weight for each step of its y.")
        if array.dtype.kind not in "biuf" or not is_finite(array) or array.min() < 0:
            raise InputError(BAD_WEIGHTS.format(part))
        if not array.any():
            raise InputError(f"the weights of {part} are all 0, so no example would count.")
        return with_values(given, aligned(array if shape else array.reshape(-1), np.float32))

    return each(checked, y, like_y(part, y, weights))


def like_y(part: str, y: Any, weights: Any) -> Any:
    """`weights` as a dict with the keys of `y`, if that is one. Lone weights serve every key."""
    if not isinstance(weights, Mapping):
        return each(lambda _: weights, y)
    if not isinstance(y, Mapping) or set(y) != set(weights):
        raise InputError(f"the weights of {part} may be a dict only with the same keys as y.")
    return weights


def weight_shape(part: str, y: Shape, weights: Shape) -> Shape:
    """The shape that one example's `weights` must take, given the shape of its `y`."""
    if weights == (1,):
        return ()
    if weights != y[: len(weights)]:
        raise InputError(
            f"an example of {part} has a y of shape {y}, but weights of shape {weights}. "
            "Give one weight for each example, or one for each step of y."
        )
    return weights
