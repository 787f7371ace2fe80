"""Which networks can run the same traced program.

A sweep over widths, dropout rates or seeds builds a new network for nearly every trial, and tracing
one can take longer than training it. Networks of plain layers that differ in nothing else have one
outline. Their weights and rates are a program's arguments, so one trace serves them all.
"""

import json
from collections.abc import Hashable
from typing import Any

import keras
from keras import constraints, layers, regularizers

from sweep.engine.architecture import parts_of, stock_config
from sweep.engine.network import Network
from sweep.internals.keras import Functional
from sweep.store.weights import Arrays

# None of these reads a size from anywhere but its weights and its input.
_PLAIN = (
    *(layers.InputLayer, layers.Flatten, layers.Dense, layers.Dropout, layers.BatchNormalization),
    *(layers.Activation, layers.ReLU, layers.LeakyReLU, layers.Rescaling, layers.Concatenate),
    *(keras.Sequential, Functional),
)
_PLAIN_REGULARIZERS = (regularizers.L1, regularizers.L2, regularizers.L1L2, type(None))
_PLAIN_CONSTRAINTS = (constraints.MaxNorm, constraints.NonNeg, constraints.UnitNorm, type(None))
_PLAIN_ACTIVATIONS = frozenset(
    "linear relu relu6 leaky_relu elu selu gelu silu mish tanh sigmoid softplus softmax".split()  # noqa: SIM905
)
_INCIDENTAL = frozenset({"units", "rate", "shape", "build_config", "shared_object_id"})


def outline_of(network: Network, architecture: Arrays) -> Hashable | None:
    """A key that is equal for networks that can share a program, or None if this one cannot.
    `architecture` is what `pack_architecture` made of it.
    """
    model, config, parts = network.model, stock_config(architecture), parts_of(network.model)
    has_own_code = model.compiled or hasattr(model, "augment") or hasattr(model, "targets")
    if (
        config is None
        or has_own_code
        or not network.is_pure
        or not all(_is_plain(part, network) for part in parts)
    ):
        return None
    essentials = json.dumps(json.loads(config, object_hook=_without_sizes))
    dropping = tuple(part in network.dropouts for part in parts)
    # These can be set after a layer is made, and its description then lacks them.
    attached = [part.activity_regularizer for part in parts]
    attached += [each for w in model.weights for each in (w.regularizer, w.constraint)]
    penalties = json.dumps(keras.saving.serialize_keras_object(attached))
    names = map(tuple, (network.initial, network.trainable, network.measures.heads))
    return essentials, dropping, penalties, *names


def _is_plain(part: Any, network: Network) -> bool:
    if type(part) is layers.Dropout:
        return part.rate == 0 or part in network.dropouts
    if type(part) not in _PLAIN or getattr(part, "axis", -1) != -1:
        return False
    penalties = (part.activity_regularizer, *(weight.regularizer for weight in part.weights))
    if any(type(weight.constraint) not in _PLAIN_CONSTRAINTS for weight in part.weights):
        return False
    activation = getattr(part, "activation", keras.activations.linear)
    return getattr(activation, "__name__", None) in _PLAIN_ACTIVATIONS and all(
        type(penalty) in _PLAIN_REGULARIZERS for penalty in penalties
    )


def _without_sizes(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in _INCIDENTAL}
