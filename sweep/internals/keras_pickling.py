"""Pickling a Keras model object by object, for one that has no sound `get_config`.

The variables come back as zeros, and the model comes back without its optimizers. A pickle holds
Keras's private attributes, so it may not load in another version of Keras.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
import keras
from keras.src.ops.function import Function, make_node_key
from keras.src.saving.keras_saveable import KerasSaveable
from keras.src.utils import tracking
from keras.src.utils.backend_utils import DynamicBackend

_OF_TRAINING = frozenset(
    "train_function test_function predict_function history _eval_epoch_iterator".split()  # noqa: SIM905
)
_CONTAINERS = {
    tracking.TrackedList: list,
    tracking.TrackedDict: dict,
    tracking.TrackedSet: set,
}


def pickle_model(model: keras.Model, reduce_native: Callable[[Any], Any]) -> bytes:
    """The model's objects. `reduce_native` says how to pickle one that is the backend's own."""
    pickler = _Pickler(content := io.BytesIO(), reduce_native)
    pickler.dump(model)
    # Filling the objects one after another keeps a deep network within the recursion limit.
    for part in pickler.unfilled:
        pickler.dump((part, {k: None if k in _OF_TRAINING else v for k, v in vars(part).items()}))
    pickler.dump(None)
    return content.getvalue()


def unpickle_model(content: bytes) -> keras.Model:
    """The model that `pickle_model` made `content` of."""
    unpickler = pickle.Unpickler(io.BytesIO(content))
    model, parts = unpickler.load(), list(iter(unpickler.load, None))
    for part, attributes in parts:
        vars(part).update(attributes)
    for part, attributes in parts:  # Keras indexes these by id()
        if tracker := attributes.get("_tracker"):
            tracker.stored_ids = {k: set(map(id, kept)) for k, (_, kept) in tracker.config.items()}
        if isinstance(part, Function):
            vars(part)["_nodes"] = {
                make_node_key(node.operation, node.operation._inbound_nodes.index(node))
                for nodes in part._nodes_by_depth.values()
                for node in nodes
            }
        if isinstance(part, keras.Model):
            part.compiled = False
    return model


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, reduce_native: Callable[[Any], Any]) -> None:
        super().__init__(file)
        self._reduce_native = reduce_native
        self.unfilled: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, keras.Optimizer):
            return type(None), ()
        if isinstance(value, KerasSaveable):
            self.unfilled.append(value)
            return object.__new__, (type(value),)
        if isinstance(value, keras.Variable):
            made = ("zeros", tuple(value.shape), value.dtype, value.trainable, value._autocast)
            kept = ("_name", "_path", "_regularizer", "_constraint")
            return keras.Variable, made, {name: vars(value)[name] for name in kept}
        if isinstance(value, DynamicBackend):
            return DynamicBackend, ()
        if plain := _CONTAINERS.get(type(value)):
            return type(value), (plain(value),), {"tracker": value.tracker}
        return self._reduce_native(value) or super().reducer_override(value)
