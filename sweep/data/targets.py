"""What a data set's y holds: classes or numbers, and how many."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sweep.data.arrays import aligned, each
from sweep.errors import InputError

_FEW_CLASSES = 20


@dataclass(frozen=True)
class Target:
    # `flags` are independent yes-or-no labels, any number of which may be set.
    kind: Literal["classes", "one_hot", "flags", "numbers"]
    outputs: int
    names: tuple[str, ...] = ()  # of the classes, where the labels are text

    def encode(self, y: np.ndarray) -> np.ndarray:
        if self.names:
            return aligned(np.searchsorted(self.names, y.astype(str)), np.int32)
        return aligned(y, np.int32 if self.kind == "classes" else np.float32)


def describe_targets(labels: Mapping[str, Any], task: str | None, outputs: Any) -> Any:
    """A Target, or a dict of them. `labels` is each part's y; `outputs` overrides the count."""
    if not isinstance(labels["train"], Mapping):
        return _describe(list(labels.values()), task, outputs)
    stated = {name: (outputs or {}).get(name) for name in labels["train"]}
    return each(lambda count, *parts: _describe(list(parts), task, count), stated, *labels.values())


def _describe(parts: list[np.ndarray], task: str | None, outputs: int | None) -> Target:
    first = parts[0]
    width = first.shape[-1] if first.ndim > 1 else 1
    if first.dtype.kind in "OSU":
        if task == "regress":
            raise InputError("y is text, so the task cannot be regress. Convert it to numbers.")
        names = tuple(np.unique(np.concatenate(parts).astype(str)).tolist())
        return Target("classes", len(names), names)
    if task == "regress":
        return Target("numbers", outputs or width)
    if all(((part == 0) | (part == 1)).all() for part in parts):
        if width == 1:
            return Target("classes", outputs or 2)
        if outputs in (None, width):
            is_one_hot = all((part.sum(axis=-1) == 1).all() for part in parts)
            return Target("one_hot" if is_one_hot else "flags", width)
    if first.dtype.kind == "f":
        if task is None:
            return Target("numbers", outputs or width)
        if not all((part == np.round(part)).all() for part in parts):
            if width > 1 and all(np.allclose(part.sum(axis=-1), 1, atol=1e-3) for part in parts):
                return Target("one_hot", width)
            raise InputError('y has fractions, so it is not classes. Return "task": "regress".')
    return Target("classes", _count_classes(parts, task, outputs))


def _count_classes(parts: list[np.ndarray], task: str | None, outputs: int | None) -> int:
    seen = np.unique(np.concatenate([np.unique(part) for part in parts]))
    count = int(seen[-1]) + 1
    if outputs is not None:
        if count > outputs:
            raise InputError(f'y has the label {count - 1}, but "outputs" is {outputs}.')
        return outputs
    if task is None and count > _FEW_CLASSES and len(seen) < count:
        raise InputError(
            f"y holds {len(seen)} different whole numbers up to {count - 1}, which may be amounts "
            'or classes. Return "task": "regress" or "task": "classify" from load().'
        )
    return count
