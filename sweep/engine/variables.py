"""A Keras model's variables under the names that a checkpoint gives them."""

from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np

from sweep.errors import InputError
from sweep.store.weights import WEIGHTS, Arrays

RANDOM, METRICS, OPTIMIZER = "random/", "metrics/", "optimizer/"

Variables = dict[str, keras.Variable]


def weight_variables(model: keras.Model) -> Variables:
    """The weights by layer, in order. Names repeat between builds if the layers' names do."""
    named: Variables = {}
    for variable in model.weights:
        # A path starts with the model's own name only if the layer was built inside a call to it.
        name = stem = WEIGHTS + variable.path.removeprefix(f"{model.name}/")
        copies = 1
        while name in named:
            copies += 1
            name = f"{stem}_{copies}"
        named[name] = variable
    return named


def model_variables(model: keras.Model) -> Variables:
    """The weights, the state of random layers such as dropout, and the metrics' sums."""
    named = weight_variables(model)
    metrics = _distinct((v for metric in model.metrics for v in metric.variables), named.values())
    random = _distinct(model.variables, [*named.values(), *metrics])
    return named | numbered(RANDOM, random) | numbered(METRICS, metrics)


def numbered(group: str, variables: Iterable[keras.Variable]) -> Variables:
    return {f"{group}{index}": variable for index, variable in enumerate(variables)}


def values_of(variables: Variables) -> Arrays:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def assign(variables: Variables, arrays: Mapping[str, np.ndarray]) -> None:
    """Sets every variable to the array of the same name."""
    check_fit(variables, arrays)
    for name, variable in variables.items():
        variable.assign(arrays[name])


def check_fit(wanted: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    for name, variable in wanted.items():
        shown = name.removeprefix(WEIGHTS)
        if name not in arrays:
            raise InputError(f"the checkpoint has no {shown}, so it is of a different network.")
        if arrays[name].shape != tuple(variable.shape):
            raise InputError(
                f"{shown} has shape {arrays[name].shape} in the checkpoint, "
                f"but {tuple(variable.shape)} in the network."
            )


def _distinct(variables: Iterable[keras.Variable], known: Iterable[keras.Variable]) -> list[Any]:
    seen = set(map(id, known))
    return list({id(v): v for v in variables if id(v) not in seen}.values())
