"""The train, validation and test parts: splitting rows into them, and checking a loader's own.

A part is an `(x, y)` pair of arrays, or a stream: a `tf.data.Dataset` of single examples.
"""

from typing import Any

import numpy as np

from sweep.data.arrays import as_array, each, is_finite, leaves
from sweep.data.targets import Target
from sweep.errors import InputError

_SCANNED_EXAMPLES = 10_000  # of each stream, to find its classes


def split_rows(strata: np.ndarray, validation: float, test: float, seed: int) -> dict[str, Any]:
    """The positions of each part's rows, drawn at random.

    `strata` numbers each row's class. `validation` and `test` are the shares to hold out of every
    class, which keeps a training row however rare it is.
    """
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    stratum, counts = strata[shuffled], np.bincount(strata)
    rank = np.empty_like(shuffled)  # of each row within its class
    rank[stratum.argsort(kind="stable")] = np.concatenate([np.arange(count) for count in counts])
    sizes = counts[stratum]
    validated = np.minimum(np.round(sizes * validation), sizes - 1)
    held_out = np.minimum(validated + np.round(sizes * test), sizes - 1)
    return {
        "train": shuffled[rank >= held_out],
        "validation": shuffled[rank < validated],
        "test": shuffled[(rank >= validated) & (rank < held_out)],
    }


def is_stream(part: Any) -> bool:
    """Whether a part is a `tf.data.Dataset`, and not a pair of arrays."""
    return hasattr(part, "element_spec")


def check_parts(train: Any, validation: Any, test: Any) -> dict[str, Any]:
    """The parts that a loader returned, checked, as arrays and by name. `test` may be None."""
    given = {"train": train, "validation": validation} | ({} if test is None else {"test": test})
    converted: dict[int, np.ndarray] = {}
    parts = {name: _check_part(name, part, converted) for name, part in given.items()}
    for name, part in parts.items():
        if (shapes := example_shapes(part)) != (expected := example_shapes(parts["train"])):
            raise InputError(
                f"an (x, y) example has shapes {expected} in train, but {shapes} in {name}. "
                "Prepare every part in the same way."
            )
    return parts


def _check_part(name: str, part: Any, converted: dict[int, np.ndarray]) -> Any:
    pair = part.element_spec if is_stream(part) else part
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise InputError(f"{name} must be an (x, y) pair, or a tf.data.Dataset of such pairs.")
    if is_stream(part):
        if all(spec.shape[:1].as_list() == [None] for side in pair for spec in leaves(side)):
            raise InputError(
                f"{name} is already in batches, but `batch_size` decides those. "
                "Return single examples: remove .batch(), or add .unbatch()."
            )
        if any(spec.dtype.name == "string" for spec in leaves(pair[1])):
            raise InputError(
                f"y of {name} is text, but a tf.data.Dataset needs its classes numbered from 0. "
                "Map y through keras.layers.StringLookup(vocabulary=names, num_oov_indices=0)."
            )
        return part
    x, y = (each(lambda given: as_array(given, converted), side) for side in pair)
    counts = [len(array) for array in (*leaves(x), *leaves(y))]
    if len(set(counts)) > 1:
        raise InputError(
            f"the arrays of {name} hold different numbers of examples: {counts}. "
            "Give one y for each x, and several inputs or targets as a dict."
        )
    if not counts[0]:
        raise InputError(f"{name} has no examples.")
    if not all(map(is_finite, leaves(x))):
        raise InputError(f"x of {name} has NaN or infinite values. Fill or drop them in load().")
    return x, y


def example_shapes(part: Any) -> tuple[Any, ...]:
    """The shapes of x and y in one of a part's examples."""
    if is_stream(part):
        return tuple(each(lambda spec: tuple(spec.shape), side) for side in part.element_spec)
    return tuple(each(lambda array: array.shape[1:], side) for side in part)


def labels_of(part: Any) -> Any:
    """A part's y, or for a stream the y of its first examples."""
    if not is_stream(part):
        return part[1]
    # Large targets, such as images, are not classes, so one of them is enough.
    sizes = [spec.shape.num_elements() for spec in leaves(part.element_spec[1])]
    count = _SCANNED_EXAMPLES + 1 if all(size and size <= 1000 for size in sizes) else 1
    for batch in part.take(count).map(lambda x, y: y).batch(count).as_numpy_iterator():
        return batch
    raise InputError("a tf.data.Dataset has no examples.")


def check_mixed(y: np.ndarray, target: Target) -> None:
    """Refuses a long stream whose first labels, `y`, come in order of class.

    That order would hide classes from `labels_of`, and defeat the shuffle.
    """
    labels = y.argmax(axis=-1) if target.kind == "one_hot" else y
    is_one_label_each = target.kind in ("classes", "one_hot") and labels.size == len(y)
    if len(y) <= _SCANNED_EXAMPLES or not is_one_label_each:
        return
    labels = labels.ravel()
    runs = 1 + np.count_nonzero(labels[1:] != labels[:-1])
    if runs == len(np.unique(labels)) and runs <= len(labels) // 2:
        raise InputError(
            f"train is not mixed: its first {_SCANNED_EXAMPLES:,} examples "
            f"{'all have the same class' if runs == 1 else 'come one class after another'}. "
            "Shuffle its source, such as the list of files, before you make the tf.data.Dataset. "
            'If y is not classes, return "task": "regress".'
        )
