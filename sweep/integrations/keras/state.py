"""A live Keras model, into and out of the same checkpoint file that the engine writes."""

from pathlib import Path
from weakref import WeakKeyDictionary

import keras

from sweep.engine.architecture import pack_architecture
from sweep.engine.variables import (
    METRICS,
    OPTIMIZER,
    RANDOM,
    model_variables,
    numbered,
    restore,
    values_of,
    within,
)
from sweep.store.weights import WEIGHTS, Arrays, read_arrays, write_arrays

_architectures: WeakKeyDictionary[keras.Model, Arrays] = WeakKeyDictionary()


def optimizers_of(model: keras.Model) -> dict[str, keras.Optimizer]:
    """The model's optimizers by checkpoint group. One with its own `train_step` may have many."""
    return {
        f"{OPTIMIZER}{name}/{type(value).__name__}/": value
        for name, value in vars(model).items()
        if isinstance(value, keras.Optimizer)
    }


def save_model(model: keras.Model, folder: Path, extra: Arrays | None = None) -> None:
    """Writes the model and its optimizers, with any `extra` arrays, into a checkpoint's folder."""
    variables = model_variables(model)
    for group, optimizer in optimizers_of(model).items():
        variables |= numbered(group, optimizer.variables)
    if model not in _architectures:
        _architectures[model] = pack_architecture(model)
    write_arrays(folder, values_of(variables) | _architectures[model] | (extra or {}))


def restore_model(model: keras.Model, folder: Path) -> Arrays:
    """Loads what `save_model` wrote in `folder` into the model, and returns all its arrays."""
    arrays, _ = read_arrays(folder)
    variables = model_variables(model)
    for group in (WEIGHTS, RANDOM):
        restore(variables, arrays, group)
    # Metrics may not be built yet, and their sums matter only within an epoch.
    if len(within(METRICS, arrays)) == len(within(METRICS, variables)):
        restore(variables, arrays, METRICS)
    for group, optimizer in optimizers_of(model).items():
        # An optimizer of another kind, as PBT may choose, finds nothing and starts afresh.
        if saved := within(group, arrays):
            if len(saved) > len(optimizer.variables) and not optimizer.built:
                optimizer.build(model.trainable_weights)
            restore(numbered(group, optimizer.variables[: len(saved)]), saved, group)
    return arrays
