"""A live Keras model, into and out of the same checkpoint file that the engine writes."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np

from sweep.engine.adapted import adaptable_layers, pack_adapted, restore_adapted
from sweep.engine.architecture import pack_problem
from sweep.engine.probing import made_up_inputs, undisturbed
from sweep.engine.saving import checked_architecture
from sweep.engine.variables import (
    METRICS,
    NATIVE,
    OPTIMIZER,
    RANDOM,
    STATES,
    attributes_of,
    model_variables,
    numbered,
    restore,
    values_of,
    within,
)
from sweep.errors import InputError
from sweep.internals.keras import layers_of, lookup_of
from sweep.store.weights import WEIGHTS, Arrays, read_arrays, write_arrays

if _ON_PYTORCH := keras.backend.backend() == "torch":
    from sweep.integrations.keras import pytorch

# The weights that training goes on from, where they are not those that earned the score.
_TRAINING = "training/"

_architectures: WeakKeyDictionary[keras.Model, tuple[Any, Arrays]] = WeakKeyDictionary()


def optimizers_of(model: keras.Model) -> dict[str, keras.Optimizer]:
    """The optimizers that the model and its layers hold, by checkpoint group."""
    found: dict[int, tuple[str, keras.Optimizer]] = {}
    for index, layer in enumerate(layers_of(model)):
        for path, optimizer in attributes_of(layer, keras.Optimizer):
            group = f"{OPTIMIZER}{f'{index}/' if index else ''}{path}/{type(optimizer).__name__}/"
            found.setdefault(id(optimizer), (group, optimizer))
    return dict(found.values())


def variables_of(model: keras.Model) -> dict[str, Any]:
    """The variables of the model and its optimizers, under their names in a checkpoint."""
    variables = model_variables(model)
    for group, optimizer in optimizers_of(model).items():
        variables |= numbered(group, optimizer.variables)
    return variables


def architecture_of(model: keras.Model, x: Any, warn: Callable[[str], Any]) -> Arrays:
    """What lets the model be loaded from a checkpoint, checked once on the batch `x`, if any.

    A model that cannot be loaded still trains, resumes and has weights, so that only calls `warn`.
    """
    tables = [lookup.lookup_table for lookup in map(lookup_of, adaptable_layers(model)) if lookup]
    # Adapting a layer again gives it a new table. PyTorch's buffers load with the architecture.
    version = (len(model.weights), tables, _ON_PYTORCH and pytorch.buffer_values(model))
    if _architectures.get(model, [None])[0] != version:
        with undisturbed():
            x = made_up_inputs(model) if x is None else x
        try:
            with pytorch.keeping_generators() if _ON_PYTORCH else nullcontext():
                arrays = checked_architecture(model, x, None)
        except InputError as error:
            warn(f"model() and export will fail, since {error}")
            arrays = pack_problem(f"As it trained, {error}") | pack_adapted(model)
        _architectures[model] = version, arrays
    return _architectures[model][1]


def save_model(
    model: keras.Model, folder: Path, extra: Arrays, scored: Arrays | None = None
) -> None:
    """Writes the model and its optimizers, with `extra` arrays, into a checkpoint's folder.

    `scored` are the weights that were validated, if the model may since have been given others.
    """
    arrays = values_of(variables_of(model))
    for index, (name, array) in enumerate(within(WEIGHTS, arrays).items()):
        if scored and name in scored and not np.array_equal(array, scored[name]):
            arrays[name], arrays[f"{_TRAINING}{index}"] = scored[name], array
    # Reading a variable can be a collective, so under a strategy every rank has come this far.
    if (
        hasattr(model, "distribute_strategy")
        and not model.distribute_strategy.extended.should_checkpoint
    ):
        return
    write_arrays(folder, arrays | extra | (pytorch.pack_state(model) if _ON_PYTORCH else {}))


def restore_model(model: keras.Model, folder: Path) -> Arrays:
    """Loads what `save_model` wrote in `folder` into the model, and returns all its arrays."""
    arrays, _ = read_arrays(folder)
    for index, name in enumerate(within(WEIGHTS, arrays)):
        arrays[name] = arrays.get(f"{_TRAINING}{index}", arrays[name])
    variables = model_variables(model)
    newer = [group for group in (NATIVE, STATES) if within(group, arrays)]  # than release 0.2.0
    for group in (WEIGHTS, RANDOM, *newer):
        restore(variables, arrays, group)
    restore_adapted(model, arrays)
    # Metrics may not be built yet, and their sums matter only within an epoch.
    if len(within(METRICS, arrays)) == len(within(METRICS, variables)):
        restore(variables, arrays, METRICS)
    owners = {id(getattr(layer, "optimizer", None)): layer for layer in layers_of(model)[::-1]}
    for group, optimizer in optimizers_of(model).items():
        # An optimizer of another kind, as PBT may choose, finds nothing and starts afresh.
        if saved := within(group, arrays):
            if len(saved) > len(optimizer.variables) and not optimizer.built:
                optimizer.build(owners.get(id(optimizer), model).trainable_weights)
            restore(numbered(group, optimizer.variables[: len(saved)]), saved, group)
    if _ON_PYTORCH:
        pytorch.restore_state(model, arrays)
    return arrays
