"""Makes a fold of the arrays that a `load()` returned, by pooling train and validation."""

from typing import Any

import numpy as np

from sweep.data.arrays import aligned, each, leaves
from sweep.data.folds import KEY, Fold
from sweep.data.splits import is_stream, needs_stream
from sweep.data.targets import Target
from sweep.errors import InputError

POOLED = (
    "the folds are drawn at random from load()'s train and validation parts together. If examples "
    "are related or in order of time, use a table with `group` or `order`."
)


def pooled_fold(parts: dict[str, Any], target: Target, fold: Fold, seed: int) -> dict[str, Any]:
    """The train and validation parts of `fold`, stratified by the first y, which is `target`."""
    train, validation = parts["train"], parts["validation"]
    if any(is_stream(part) or needs_stream(part) for part in (train, validation)):
        raise InputError(
            "a stream, or examples that differ in length, cannot be divided into folds. Return "
            "arrays from load(), or train in a `function` that reads trial.fold.",
            KEY,
        )
    if len(train) != len(validation):
        raise InputError("folds mix train with validation, so give weights to both.", KEY)
    sides = [each(_joined, *pair) for pair in zip(train, validation, strict=True)]
    y = leaves(sides[1])[0]
    strata = np.zeros(len(y), int)
    if target.kind != "numbers" and y.ndim <= 2:
        labels = y.argmax(1) if target.kind == "one_hot" else y
        strata = np.unique(labels, axis=0, return_inverse=True)[1].reshape(-1)

    def part(mask: np.ndarray) -> tuple[Any, ...]:
        return tuple(each(lambda a: _taken(a, mask), side) for side in sides)

    return dict(zip(("train", "validation"), map(part, fold.divide(strata, seed)), strict=True))


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    is_same_kind = first.dtype.kind == second.dtype.kind
    return np.concatenate([first, second], dtype=None if is_same_kind else np.float32)


def _taken(array: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return aligned(array[mask], array.dtype) if array.dtype.kind in "biuf" else array[mask]
