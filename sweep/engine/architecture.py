"""A network's layers, kept in each checkpoint so that it loads with none of the user's files.

Keras's own description is enough for stock layers. The user's layers and functions are pickled
beside it, by value.
"""

import inspect
import json
import sys
from contextlib import ExitStack
from functools import partial
from types import FunctionType
from typing import Any
from warnings import catch_warnings, simplefilter

import cloudpickle
import keras
import numpy as np

from sweep.engine.probing import cause_of
from sweep.errors import SweepError
from sweep.internals.keras import layers_of, naming_lambdas, sharing_objects
from sweep.store.weights import Arrays
from sweep.usercode.ownership import is_user_file

GROUP = "architecture/"
_CONFIG, _CODE, _PROBLEM = (GROUP + name for name in ("config", "code", "problem"))


def pack_architecture(model: keras.Model) -> Arrays:
    """The model's description, as arrays for a checkpoint. If Keras cannot describe it, they hold
    the reason instead, since such a network can still be trained.
    """

    def name_of(function: Any) -> str:
        code[name := f"lambda_{len(code)}"] = function
        return name

    try:
        code = own_code(model)
        # Keras saves a lambda's bytecode without its globals, so refer to the pickled one instead.
        with naming_lambdas(model, name_of), sharing_objects():
            config = keras.saving.serialize_keras_object(model)
        config.pop("compile_config", None)
        packed = {_CONFIG: json.dumps(config).encode()}
        if code:
            packed[_CODE] = _pickled(code)
    except Exception as error:
        return pack_problem(f"Keras cannot describe the network: {cause_of(error)}")
    return {name: np.frombuffer(content, np.uint8) for name, content in packed.items()}


def pack_problem(problem: str) -> Arrays:
    """What a checkpoint holds in place of a description that is of no use: the reason."""
    return {_PROBLEM: np.frombuffer(problem.encode(), np.uint8)}


def unpack_architecture(arrays: Arrays) -> keras.Model:
    """The model that `pack_architecture` described in `arrays`, with fresh weights."""
    if _CONFIG not in arrays:
        problem = arrays[_PROBLEM].tobytes().decode() if _PROBLEM in arrays else None
        raise SweepError(problem or "The checkpoint does not describe its network.")
    try:
        code = cloudpickle.loads(arrays[_CODE].tobytes()) if _CODE in arrays else {}
        config = json.loads(arrays[_CONFIG].tobytes(), object_hook=partial(_trimmed, code))
        with keras.saving.custom_object_scope(code), sharing_objects(), catch_warnings():
            simplefilter("ignore")  # of layers that it leaves unbuilt, which a call will build
            return keras.saving.deserialize_keras_object(config, code)
    except Exception as error:
        raise SweepError(f"Keras cannot rebuild the network: {cause_of(error)}") from error


def stock_config(arrays: Arrays) -> bytes | None:
    """Keras's description of a network, if it has one and none of the user's code."""
    return arrays[_CONFIG].tobytes() if _CONFIG in arrays and _CODE not in arrays else None


def _trimmed(code: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    """Keras describes every layer with a name and dtype, which not every `__init__` takes."""
    kind = code.get(str(entry.get("registered_name")))
    if isinstance(kind, type):
        taken = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
            for key in {"name", "trainable", "dtype"} - taken.keys():
                entry["config"].pop(key, None)
    return entry


def parts_of(model: keras.Model) -> list[Any]:
    """The model, its layers, and the operations that its functional models are made of."""
    layers = layers_of(model)
    return [*layers, *(op for layer in layers for op in getattr(layer, "operations", ()))]


def own_code(model: keras.Model) -> dict[str, Any]:
    """The classes and functions in the network that are not Keras's."""
    code = {}
    for holder in parts_of(model):
        attributes = [] if isinstance(holder, keras.Model) else vars(holder).values()
        for value in (holder, *attributes):
            found = value if isinstance(value, FunctionType) else type(value)
            is_described = found is value or hasattr(found, "get_config")
            is_wrapper = found is value and hasattr(found, "__wrapped__")  # of a layer's method
            if is_described and not is_wrapper and found.__module__.partition(".")[0] != "keras":
                code[keras.saving.get_registered_name(found)] = found
    return code


def _pickled(code: dict[str, Any]) -> bytes:
    """Installed libraries are pickled by name, and all other modules by value."""
    known = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as registered:
        for name, module in list(sys.modules.items()):
            if name not in known and _is_project(name, getattr(module, "__dict__", {})):
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(code)


def _is_project(name: str, namespace: dict[str, Any]) -> bool:
    file = namespace.get("__file__")
    return namespace.get("__name__") == name and isinstance(file, str) and is_user_file(file)
