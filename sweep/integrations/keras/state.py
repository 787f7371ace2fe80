"""A live Keras model, into and out of the same checkpoint file that the engine writes."""

from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import keras

from sweep.engine.architecture import pack_architecture
from sweep.engine.variables import (
    METRICS,
    OPTIMIZER,
    RANDOM,
    Variables,
    assign,
    model_variables,
    numbered,
    values_of,
)
from sweep.errors import InputError
from sweep.store.weights import WEIGHTS, Arrays, read_arrays, write_arrays

_architectures: WeakKeyDictionary[keras.Model, Arrays] = WeakKeyDictionary()


def optimizers_of(model: keras.Model) -> dict[str, keras.Optimizer]:
    """By their group in a checkpoint. A model with its own `train_step` may hold several."""
    return {
        f"{OPTIMIZER}{name}/{type(value).__name__}/": value
        for name, value in vars(model).items()
        if isinstance(value, keras.Optimizer)
    }


def save_model(model: keras.Model, folder: Path, extra: Arrays | None = None) -> None:
    variables = model_variables(model)
    for group, optimizer in optimizers_of(model).items():
        variables |= numbered(group, optimizer.variables)
    if model not in _architectures:
        _architectures[model] = pack_architecture(model)
    write_arrays(folder, values_of(variables) | _architectures[model] | (extra or {}))


def restore_model(model: keras.Model, folder: Path) -> Arrays:
    """Returns all that the checkpoint holds."""
    arrays, _ = read_arrays(folder)
    variables = model_variables(model)
    for group in (WEIGHTS, RANDOM):
        _assign_in_order(_within(group, variables), _within(group, arrays))
    # Metrics may not be built yet, and their sums matter only within an epoch.
    if len(sums := _within(METRICS, arrays)) == len(metrics := _within(METRICS, variables)):
        _assign_in_order(metrics, sums)
    for group, optimizer in optimizers_of(model).items():
        # An optimizer of another kind, as PBT may choose, finds nothing and starts afresh.
        if saved := _within(group, arrays):
            if len(saved) > len(optimizer.variables) and not optimizer.built:
                optimizer.build(model.trainable_weights)
            _assign_in_order(numbered(group, optimizer.variables[: len(saved)]), saved)
    return arrays


def _within(group: str, named: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in named.items() if name.startswith(group)}


def _assign_in_order(variables: Variables, arrays: Arrays) -> None:
    """Not by name, since Keras names a layer anew each time that it is made."""
    if len(variables) != len(arrays):
        group = next(iter(arrays or variables)).partition("/")[0]
        raise InputError(
            f"the checkpoint has {len(arrays)} arrays of {group}, but the model has "
            f"{len(variables)}. Build the same network before restoring it."
        )
    assign(variables, dict(zip(variables, arrays.values(), strict=True)))
