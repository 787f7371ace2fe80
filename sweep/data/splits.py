"""The train, validation and test parts that a loader returns, and their checks.

A part is `(x, y)` or `(x, y, weights)`, as arrays or as a stream: a `tf.data.Dataset` of single
examples.
"""

from collections import defaultdict
from itertools import chain, starmap
from typing import Any

from sweep.data.arrays import OnDemand, as_array, each, is_finite, leaves
from sweep.data.uneven import Uneven, common_shape, values_of, with_shape
from sweep.data.weights import check_weights
from sweep.errors import InputError


def is_stream(part: Any) -> bool:
    """Whether a part is a `tf.data.Dataset`, and not a pair of arrays."""
    return hasattr(part, "element_spec")


def check_parts(train: Any, validation: Any, test: Any, batched: bool | None) -> dict[str, Any]:
    """The parts that a loader returned, checked, as arrays and by name. `test` may be None.

    `batched` is False if the loader says that a stream holds single examples.
    """
    given = {"train": train, "validation": validation} | ({} if test is None else {"test": test})
    converted: dict[int, Any] = {}
    parts = {name: _check_part(name, part, converted) for name, part in given.items()}
    if is_stream(train) and batched is None:
        from sweep.data.streams import refuse_batches

        refuse_batches(parts["train"])
    parts |= _with_common_shapes({name: p for name, p in parts.items() if not is_stream(p)})
    for name, part in parts.items():
        if not is_stream(part) and len(part) == 3:
            parts[name] = (*part[:2], check_weights(name, *part[1:]))
        if (shapes := example_shapes(part)) != (expected := example_shapes(parts["train"])):
            raise InputError(
                f"an (x, y) example has shapes {expected} in train, but {shapes} in {name}. "
                "Prepare every part in the same way, and not in batches."
            )
    return parts


def _check_part(name: str, part: Any, converted: dict[int, Any]) -> Any:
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
    if not all(isinstance(a, OnDemand) or is_finite(values_of(a)) for a in leaves(x)):
        raise InputError(f"x of {name} has NaN or infinite values. Fill or drop them in load().")
    return (x, y, *weights)


def _with_common_shapes(parts: dict[str, Any]) -> dict[str, Any]:
    """Lets a length vary in every part of arrays, if it varies in any."""
    shapes = defaultdict(list)
    for index, side in chain.from_iterable(map(enumerate, parts.values())):
        for key, array in _keyed(side).items():
            shapes[index, key, len(array.shape)].append(array.shape[1:])

    def widened(index: int, key: Any, array: Any) -> Any:
        alike = shapes[index, key, len(array.shape)]
        varies = any(None in shape for shape in alike)
        return with_shape(array, common_shape(alike)) if varies else array

    def widened_side(index: int, side: Any) -> Any:
        arrays = {key: widened(index, key, array) for key, array in _keyed(side).items()}
        return arrays if isinstance(side, dict) else arrays[None]

    return {name: tuple(starmap(widened_side, enumerate(part))) for name, part in parts.items()}


def _keyed(side: Any) -> dict[Any, Any]:
    return side if isinstance(side, dict) else {None: side}


def needs_stream(part: Any) -> type | None:
    """`Uneven` or `OnDemand`, if a part of arrays holds one and so must become a stream."""
    arrays = (array for side in part for array in leaves(side))
    return next((type(array) for array in arrays if isinstance(array, Uneven | OnDemand)), None)


def example_shapes(part: Any) -> tuple[Any, ...]:
    """The shapes of x and y in one of a part's examples."""
    if is_stream(part):
        return tuple(each(lambda spec: tuple(spec.shape), side) for side in part.element_spec[:2])
    return tuple(each(lambda array: array.shape[1:], side) for side in part[:2])


def labels_of(part: Any) -> Any:
    """A part's y, or that of a stream's first examples. One of varying length has a row a step."""
    if not is_stream(part):
        return each(values_of, part[1])
    from sweep.data.streams import first_labels

    return first_labels(part)
