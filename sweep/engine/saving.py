"""Loading a model from a checkpoint, which is tried when its network is first saved.

A model loads from its description, from a new call to `build`, or from its pickled layers.
`checked_architecture` finds the first of these to give the trained model's outputs, with the same
`model_from` that later loads it.
"""

import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import keras
import numpy as np

from sweep.engine.adapted import ADAPTED, pack_adapted, restore_adapted
from sweep.engine.architecture import (
    GROUP,
    SIZES,
    pack_architecture,
    pack_objects,
    pack_problem,
    parts_of,
    stock_config,
    unpack_architecture,
)
from sweep.engine.probing import cause_of, describe_inputs, difference, made_up_inputs, undisturbed
from sweep.engine.variables import NATIVE, model_variables, restore, values_of, within
from sweep.errors import InputError, SweepError
from sweep.store.weights import WEIGHTS, Arrays

Rebuild = Callable[[], keras.Model]

CHECKED = GROUP + "checked"  # release 0.2.0 wrote no such array
_sound_forms: set[str] = set()  # those of networks that have loaded from their descriptions


def checked_architecture(
    model: keras.Model, x: Any, rebuild: Rebuild | None, described: Arrays | None = None
) -> Arrays:
    """What each checkpoint of `model` stores beside its variables, once a model loaded from them
    has given the same outputs on the batch `x`. `rebuild` builds the network afresh. `described`
    is its `pack_architecture`, if that is at hand.

    It raises InputError if none does. The model and the global generators are left as they were.
    """
    with undisturbed(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # guesses at what is about to be tried
        notes = {"inputs": describe_inputs(x), "policy": model.dtype_policy.name}
        common = pack_adapted(model) | {
            CHECKED: np.frombuffer(json.dumps(notes).encode(), np.uint8)
        }
        described = described or pack_architecture(model)
        if (form := _form(model, described | common)) in _sound_forms:
            return described | common
        values = values_of(model_variables(model))

        def fault(arrays: Arrays, rebuild: Rebuild | None = None) -> str | None:
            try:
                return difference(model, model_from(values | arrays | common, rebuild), x)
            except SweepError as error:
                return str(error)

        if not (problem := fault(described)):
            if form and all(np.isfinite(array).all() for array in values.values()):
                _sound_forms.add(form)
            return described | common
        if rebuild and not fault({}, rebuild):
            return pack_problem(problem) | common
        if not (last := fault(objects := pack_objects(model))):
            return objects | common
        raise InputError(
            f"this network could not be loaded from a checkpoint. {problem} Nor does a copy of its "
            f"layers serve. {last} Give each class of your own a get_config that returns all its "
            "arguments, and keep what it learns in weights made by add_weight."
        )


def model_from(arrays: Arrays, rebuild: Rebuild | None = None) -> keras.Model:
    """The model in a checkpoint's `arrays`, made by `rebuild` or else from its description."""
    notes = notes_in(arrays)
    try:
        with undisturbed(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of layers left unbuilt, which `_complete` builds
            if rebuild:
                model = rebuild()
            else:
                # The layers that a subclass makes for itself take the global policy.
                keras.config.set_dtype_policy(notes.get("policy", "float32"))
                model = unpack_architecture(arrays)
            _complete(model, arrays)
            variables = model_variables(model)
            restore(variables, arrays)
            if notes or within(NATIVE, arrays):
                restore(variables, arrays, NATIVE)
            restore_adapted(model, arrays)
    except InputError as error:
        if rebuild:
            raise
        cause = str(error).partition(". ")[0]
        raise SweepError(f"Keras rebuilds another network: {cause}.") from None
    except SweepError:
        raise
    except Exception as error:
        raise SweepError(f"The network could not be rebuilt: {cause_of(error)}") from error
    return model


def described_or_rebuilt(described: Rebuild, rebuilt: Rebuild | None) -> keras.Model:
    """The model that `described` loads, or failing that, the one from a new call to `build`."""
    try:
        return described()
    except SweepError as problem:
        if not rebuilt:
            raise SweepError(f"{problem} Build it yourself, and give it weights().") from None
        try:
            return rebuilt()
        except SweepError as error:
            raise SweepError(f"{problem} So `build` must run again. {error}") from None


def notes_in(arrays: Arrays) -> dict[str, Any]:
    """What was noted when a checkpoint's architecture was checked. It is empty if it never was."""
    return json.loads(arrays[CHECKED].tobytes()) if CHECKED in arrays else {}


def _complete(model: keras.Model, arrays: Arrays) -> None:
    """Calls a model that has yet to make some of its weights."""
    if len(model.weights) < len(within(WEIGHTS, arrays)):
        restore_adapted(model, arrays)
        if (x := made_up_inputs(model, notes_in(arrays).get("inputs"))) is not None:
            with suppress(Exception):  # the missing weights are the fault to report
                model(x, training=False)


def _form(model: keras.Model, described: Arrays) -> str | None:
    """A description of the network without its sizes, which have no say in whether it loads. It is
    None unless all the layers are Keras's own.
    """

    def without_sizes(entry: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in entry.items() if key not in SIZES}

    if not (config := stock_config(described)):
        return None
    # The attributes show what a layer's description leaves out, or what was changed later.
    attributes = [
        {k: v if isinstance(v, str | float | int) else type(v) for k, v in vars(part).items()}
        for part in parts_of(model)
    ]
    paths = [weight.path for weight in model.weights]
    layers = json.loads(config, object_hook=without_sizes), [*map(without_sizes, attributes)]
    return repr((layers, paths, hash(bytes(described.get(ADAPTED, b"")))))
