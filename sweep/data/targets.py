"""Works out what y holds, classes or amounts, for tables and for `load()` alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from sweep.data.arrays import aligned, each
from sweep.errors import InputError

Task = Literal["classify", "regress"]
FEW_CLASSES = 20  # more different values than this may well be amounts


@dataclass(frozen=True)
class Target:
    """What one array of y holds.

    Attributes:
        kind: "classes" for numbered classes, "one_hot" for a share of each class, "flags" for
            independent yes-or-no labels, or "numbers" for amounts.
        outputs: The number of classes or flags, or else the width of y.
        names: The classes in the order of their numbers, where the labels are text.
        scale: What 1 in y is in the user's own units, since a table's amounts are scaled.
        may_be_classes: Whether these amounts add up to 1 as soft labels do, and no task was given.
    """

    kind: Literal["classes", "one_hot", "flags", "numbers"]
    outputs: int
    names: tuple[str, ...] = ()
    scale: float = 1.0
    may_be_classes: bool = False

    def encode(self, y: np.ndarray) -> np.ndarray:
        """The labels `y` as the engine takes them: classes as int32, and all else as float32."""
        if self.names:
            return aligned(np.searchsorted(self.names, y.astype(str)), np.int32)
        return aligned(y, np.int32 if self.kind == "classes" else np.float32)


def decide_task(values: np.ndarray, subject: str, in_table: bool) -> Task:
    """Whether a target's sorted, distinct `values` are classes or amounts. It asks when in doubt.

    `subject` names the target in the question. Only the values of a column `in_table` can show
    that it holds amounts, whereas a `load()` gives those as floats, and classes as integers.
    """
    if (values != values.round()).any():
        return "regress"
    labels = values if in_table else values[values >= 0]  # arrays of sequences are padded with -1
    starts_low = len(labels) > 0 and labels[0] in (0, 1)
    counts_up = starts_low and (np.diff(labels) == 1).all()
    if in_table:
        if len(values) <= 2 or (counts_up and len(values) <= FEW_CLASSES):
            return "classify"
        if len(values) > FEW_CLASSES and not counts_up:
            return "regress"
    elif counts_up or (starts_low and values[-1] < FEW_CLASSES):
        return "classify"
    cure = "Set `task` to" if in_table else 'Make load() return "task", as'
    raise InputError(
        f"{subject} holds {len(values)} whole numbers from {values[0]:g} to {values[-1]:g}, which "
        f"could be classes or amounts. {cure} classify or regress.",
        ("data", "target") if in_table else None,
    )


def are_shares(y: np.ndarray) -> bool:
    """Whether the last axis of `y` divides 1 among several classes, as soft labels do."""
    is_wide = y.ndim > 1 and y.shape[-1] > 1
    return bool(is_wide and y.min() >= 0 and np.allclose(y.sum(axis=-1), 1, atol=1e-3))


def describe_targets(labels: list[Any], task: Task | None, outputs: Any, info: Mapping) -> Any:
    """The `Target` of the data, or a dict of them where y is a dict.

    `labels` is the y of each part. The other arguments are what `load()` returned under those keys.
    """
    if outputs and isinstance(outputs, Mapping) != isinstance(labels[0], Mapping):
        raise InputError('"outputs" must be a dict if y is one, and a number if y is not.')
    if isinstance(labels[0], Mapping):
        outputs = {name: (outputs or {}).get(name) for name in labels[0]}
    scale = info.get("preparation", {}).get("target", {}).get("scale", 1.0)
    return each(partial(_describe, task, scale), outputs, *labels)


def _describe(task: Task | None, scale: float, outputs: int | None, *parts: np.ndarray) -> Target:
    first = parts[0]
    width = first.shape[-1] if first.ndim > 1 else 1
    if first.dtype.kind in "OSU":
        if task == "regress":
            raise InputError("y is text, so the task cannot be regress. Convert it to numbers.")
        names = tuple(np.unique(np.concatenate(parts).astype(str)).tolist())
        return Target("classes", len(names), names)
    if task != "regress" and all(((part == 0) | (part == 1)).all() for part in parts):
        if width == 1:
            return Target("classes", outputs or 2)
        if outputs in (None, width):
            is_one_hot = all((part.sum(axis=-1) == 1).all() for part in parts)
            return Target("one_hot" if is_one_hot else "flags", width)
    if task == "regress" or (task is None and first.dtype.kind == "f"):
        is_unclear = task is None and all(map(are_shares, parts))
        return Target("numbers", outputs or width, scale=scale, may_be_classes=is_unclear)
    values = np.unique(np.concatenate([np.unique(part) for part in parts])).astype(float)
    if (values != values.round()).any():
        if all(map(are_shares, parts)):
            return Target("one_hot", width)
        if values[0] >= 0 and values[-1] <= 1:
            return Target("flags", width)
        raise InputError('y has fractions, so it is not classes. Return "task": "regress".')
    if task is None and outputs is None:
        decide_task(values, "y", in_table=False)  # these are classes, unless it raises a question
    if outputs is not None and values[-1] >= outputs:
        raise InputError(f'y has the label {values[-1]:.0f}, but "outputs" is {outputs}.')
    return Target("classes", outputs or int(values[-1]) + 1)
