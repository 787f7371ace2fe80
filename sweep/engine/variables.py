"""A Keras model's variables under the names that a checkpoint gives them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np

from sweep.engine.backends.chosen import native
from sweep.errors import InputError
from sweep.internals.keras import layers_of, lookup_of
from sweep.store.weights import WEIGHTS, Arrays

RANDOM, METRICS, OPTIMIZER = "random/", "metrics/", "optimizer/"
STATES = "states/"  # what stateful recurrent layers carry from one batch to the next
NATIVE = "native/"  # the backend's own variables, which are not keras.Variable
GENERATOR = "/generator"  # ends the name of one that is the state of a random generator

Variables = dict[str, keras.Variable]
Tensor = Any  # the backend's
Tensors = dict[str, Tensor]


def weight_variables(model: keras.Model) -> Variables:
    """The model's weights in order, under names such as `weights/dense/kernel`."""
    named: Variables = {}
    for variable in model.weights:
        # A path starts with the model's own name only if the layer was built inside a call to it.
        named[_unused(WEIGHTS + variable.path.removeprefix(f"{model.name}/"), named)] = variable
    return named


def native_variables(model: keras.Model) -> Variables:
    """The backend's own variables and generators that the model's layers hold as attributes."""
    named: Variables = {}
    for layer in layers_of(model):
        kinds = (native.VARIABLE, native.GENERATOR)
        for path, held in () if lookup_of(layer) else attributes_of(layer, kinds):
            variable, end = (held, "") if isinstance(held, kinds[0]) else (held.state, GENERATOR)
            if not any(variable is other for other in named.values()):
                named[_unused(f"{NATIVE}{layer.name}/{path}", named, end)] = variable
    return named


def attributes_of(holder: Any, kinds: Any) -> Iterator[tuple[str, Any]]:
    """The attributes of these `kinds`, alone or in lists and dicts, with paths like `both/0`."""

    def search(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, kinds):
            yield path, value
        elif isinstance(value, list | tuple | dict):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if not isinstance(item, str | int | float):
                    yield from search(f"{path}/{key}", item)

    for name, value in list(vars(holder).items()):
        if not name.startswith("_self_"):  # TensorFlow's index of the other attributes
            yield from search(name, value)


def _unused(stem: str, named: Variables, end: str = "") -> str:
    name, copies = stem + end, 1
    while name in named:
        copies += 1
        name = f"{stem}_{copies}{end}"
    return name


def model_variables(model: keras.Model) -> Variables:
    """The model's weights, the state of its random and stateful layers, its metrics' sums, and its
    `native_variables`.
    """
    named = weight_variables(model)
    metrics = _distinct((v for metric in model.metrics for v in metric.variables), named.values())
    random = _distinct(model.variables, [*named.values(), *metrics])
    recurrent = [layer for layer in layers_of(model) if isinstance(layer, keras.layers.RNN)]
    states = keras.tree.flatten([layer.states or [] for layer in recurrent if layer.stateful])
    named |= numbered(RANDOM, random) | numbered(METRICS, metrics) | numbered(STATES, states)
    return named | native_variables(model)


def numbered(group: str, variables: Iterable[keras.Variable]) -> Variables:
    """The `variables` under the names `group`0, `group`1 and so on."""
    return {f"{group}{index}": variable for index, variable in enumerate(variables)}


def values_of(variables: Variables) -> Arrays:
    """The present value of each variable, as an array."""
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def within(group: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of `named` that are in this group of a checkpoint, such as `weights/`."""
    return {name: value for name, value in named.items() if name.startswith(group)}


def restore(variables: Variables, arrays: Arrays, group: str = WEIGHTS) -> None:
    """Sets the variables of one group to their values in a checkpoint's `arrays`."""
    arrays = matched(variables, arrays, group)
    for name, variable in within(group, variables).items():
        variable.assign(arrays[name])


def matched(variables: Variables, arrays: Arrays, group: str = WEIGHTS) -> Arrays:
    """A checkpoint's `arrays`, with those of one group renamed to the `variables` that they fit.

    They are matched by order, since Keras names a layer anew each time that it is made. An
    optimizer's slot, whose name ends in that of its weight, is renamed with the weight.
    """
    wanted, saved = within(group, variables), within(group, arrays)
    cure = "Build the same network before restoring it."
    if len(wanted) != len(saved):
        raise InputError(
            f"the checkpoint has {len(saved)} arrays of {group.partition('/')[0]}, but the model "
            f"has {len(wanted)}. {cure}"
        )
    for (name, variable), array in zip(wanted.items(), saved.values(), strict=True):
        if array.shape != tuple(variable.shape):
            raise InputError(
                f"{name.removeprefix(WEIGHTS)} has shape {array.shape} in the checkpoint, "
                f"but {tuple(variable.shape)} in the network. {cure}"
            )
    names = dict(zip(saved, wanted, strict=True))

    def renamed(name: str) -> str:
        slot, start, rest = name.partition(group)
        return slot + names.get(start + rest, start + rest)

    return {renamed(name): array for name, array in arrays.items()}


def _distinct(variables: Iterable[keras.Variable], known: Iterable[keras.Variable]) -> list[Any]:
    seen = set(map(id, known))
    return list({id(v): v for v in variables if id(v) not in seen}.values())
