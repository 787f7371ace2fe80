"""The train, validation and test parts: splitting rows into them, and checking a loader's own.

A part is `(x, y)` or `(x, y, weights)`, as arrays or as a stream: a `tf.data.Dataset` of single
examples.
"""

from typing import Any

import numpy as np

from sweep.data.arrays import as_array, each, is_finite, leaves
from sweep.data.weights import check_weights
from sweep.errors import InputError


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


def check_parts(train: Any, validation: Any, test: Any, batched: bool | None) -> dict[str, Any]:
    """The parts that a loader returned, checked, as arrays and by name. `test` may be None.

    `batched` is False if the loader says that a stream holds single examples.
    """
    given = {"train": train, "validation": validation} | ({} if test is None else {"test": test})
    converted: dict[int, np.ndarray] = {}
    parts = {name: _check_part(name, part, converted) for name, part in given.items()}
    if is_stream(train) and batched is None:
        from sweep.data.streams import refuse_batches

        refuse_batches(parts["train"])
    for name, part in parts.items():
        if (shapes := example_shapes(part)) != (expected := example_shapes(parts["train"])):
            raise InputError(
                f"an (x, y) example has shapes {expected} in train, but {shapes} in {name}. "
                "Prepare every part in the same way, and not in batches."
            )
    return parts


def _check_part(name: str, part: Any, converted: dict[int, np.ndarray]) -> Any:
    sides = part.element_spec if is_stream(part) else part
    if not (isinstance(sides, tuple | list) and len(sides) in (2, 3)):
        raise InputError(
            f"{name} must be an (x, y) pair, (x, y, weights), or a tf.data.Dataset of either."
        )
    if is_stream(part):
        from sweep.data.streams import check_stream

        return check_stream(name, part)
    x, y, *weights = (each(lambda given: as_array(given, converted), side) for side in sides)
    counts = [len(array) for side in (x, y, *weights) for array in leaves(side)]
    if len(set(counts)) > 1:
        raise InputError(
            f"the arrays of {name} hold different numbers of examples: {counts}. "
            "Give one y for each x, and several inputs or targets as a dict."
        )
    if not counts[0]:
        raise InputError(f"{name} has no examples.")
    if not all(map(is_finite, leaves(x))):
        raise InputError(f"x of {name} has NaN or infinite values. Fill or drop them in load().")
    return (x, y, check_weights(name, y, weights[0])) if weights else (x, y)


def example_shapes(part: Any) -> tuple[Any, ...]:
    """The shapes of x and y in one of a part's examples."""
    if is_stream(part):
        return tuple(each(lambda spec: tuple(spec.shape), side) for side in part.element_spec[:2])
    return tuple(each(lambda array: array.shape[1:], side) for side in part[:2])


def labels_of(part: Any) -> Any:
    """A part's y, or for a stream the y of its first examples."""
    if not is_stream(part):
        return part[1]
    from sweep.data.streams import first_labels

    return first_labels(part)
