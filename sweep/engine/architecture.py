"""A network's layers, kept in each checkpoint so that it loads with none of the user's files.

Keras's own description is enough for stock layers. The user's layers and functions are pickled
beside it, by value. As a last resort, the layers themselves are pickled.
"""

import inspect
import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FunctionType
from typing import Any

import cloudpickle
import keras
import numpy as np

from sweep.engine.backends.chosen import native
from sweep.engine.probing import cause_of
from sweep.errors import SweepError
from sweep.internals.keras import layers_of, naming_lambdas, sharing_objects
from sweep.internals.keras_pickling import pickle_model, unpickle_model
from sweep.store.weights import Arrays
from sweep.usercode.ownership import is_user_file

GROUP = "architecture/"
_CONFIG, _CODE, _PROBLEM = (GROUP + name for name in ("config", "code", "problem"))
_OBJECTS = GROUP + "objects"
# The keys of Keras's description that differ between networks of the same layers in other sizes.
SIZES = frozenset({"units", "filters", "rate", "shape", "build_config", "shared_object_id"})
_MOST_PICKLED = 2**24  # bytes, which every checkpoint would repeat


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
            packed[_CODE] = pickled(code)
    except Exception as error:
        return pack_problem(f"Keras cannot describe the network: {cause_of(error)}")
    return {name: np.frombuffer(content, np.uint8) for name, content in packed.items()}


def pack_objects(model: keras.Model) -> Arrays:
    """As `pack_architecture`, but with the layers pickled, so that none needs a `get_config`."""
    try:
        with _project_by_value():
            content = pickle_model(model, native.reduce_native)
    except Exception as error:
        return pack_problem(f"Its layers cannot be pickled: {cause_of(error)}")
    if len(content) > _MOST_PICKLED:
        return pack_problem(f"Its layers hold {len(content) >> 20} MB beside their weights.")
    return {_OBJECTS: np.frombuffer(content, np.uint8)}


def pack_problem(problem: str) -> Arrays:
    """What a checkpoint holds in place of a description that is of no use: the reason."""
    return {_PROBLEM: np.frombuffer(problem.encode(), np.uint8)}


def unpack_architecture(arrays: Arrays) -> keras.Model:
    """The model that `pack_architecture` or `pack_objects` put in `arrays`, untrained."""
    if _OBJECTS in arrays:
        return unpickle_model(arrays[_OBJECTS].tobytes())
    if _CONFIG not in arrays:
        problem = arrays[_PROBLEM].tobytes().decode() if _PROBLEM in arrays else None
        raise SweepError(problem or "The checkpoint does not describe its network.")
    try:
        code = cloudpickle.loads(arrays[_CODE].tobytes()) if _CODE in arrays else {}
        config = json.loads(arrays[_CONFIG].tobytes(), object_hook=partial(_trimmed, code))
        with keras.saving.custom_object_scope(code), sharing_objects():
            return keras.saving.deserialize_keras_object(config, code)
    except Exception as error:
        raise SweepError(f"Keras cannot rebuild the network: {cause_of(error)}") from error


def stock_config(arrays: Arrays) -> bytes | None:
    """Keras's description of a network, if it has one and none of the user's code."""
    return arrays[_CONFIG].tobytes() if _CONFIG in arrays and _CODE not in arrays else None


def _trimmed(code: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    kind = code.get(str(entry.get("registered_name")))
    return entry | {"config": taken_by(kind, entry["config"])} if isinstance(kind, type) else entry


def taken_by(kind: type, config: dict[str, Any]) -> dict[str, Any]:
    """A layer's `config`, without the name, trainable or dtype if its class does not take them."""
    taken = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
        return config
    refused = {"name", "trainable", "dtype"} - taken.keys()
    return {key: value for key, value in config.items() if key not in refused}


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


def pickled(code: Any) -> bytes:
    """Classes and functions in a form that loads without the user's files."""
    with _project_by_value():
        return cloudpickle.dumps(code)


@contextmanager
def _project_by_value() -> Iterator[None]:
    """Within the block, installed libraries are pickled by name, and all other modules by value."""
    known = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as registered:
        for name, module in list(sys.modules.items()):
            if name not in known and _is_project(name, getattr(module, "__dict__", {})):
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _is_project(name: str, namespace: dict[str, Any]) -> bool:
    file = namespace.get("__file__")
    return namespace.get("__name__") == name and isinstance(file, str) and is_user_file(file)
