"""Which networks can run the same traced program.

A sweep over widths, dropout rates or seeds builds a new network for nearly every trial, and tracing
one can take longer than training it. Networks of Keras's own layers that differ only in their
weights and dropout rates have one outline. Those are a program's arguments, so one trace serves
them all. If the layers are all plain ones, the widths may differ too.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import keras
from keras import constraints, layers, regularizers

from sweep.engine.adapted import has_constants
from sweep.engine.architecture import SIZES, pack_architecture, parts_of, stock_config
from sweep.engine.dropout import dropout_layers
from sweep.engine.variables import weight_variables
from sweep.internals.keras import Functional
from sweep.store.weights import Arrays

# None of these reads a size from anywhere but its weights and its input.
_PLAIN = (
    *(layers.InputLayer, layers.Flatten, layers.Dense, layers.Dropout, layers.BatchNormalization),
    *(layers.Activation, layers.ReLU, layers.LeakyReLU, layers.Rescaling, layers.Concatenate),
    *(keras.Sequential, Functional),
)
_PLAIN_PENALTIES = (
    *(regularizers.L1, regularizers.L2, regularizers.L1L2, type(None)),
    *(constraints.MaxNorm, constraints.NonNeg, constraints.UnitNorm),
)
_PLAIN_ACTIVATIONS = frozenset(
    "linear relu relu6 leaky_relu elu selu gelu silu mish tanh sigmoid softplus softmax".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Outline:
    """A network's structure. Networks with equal outlines can share a program."""

    description: str
    is_elastic: bool  # whether the description leaves out the widths
    architecture: Arrays | None = field(default=None, compare=False)  # of this one network


def outline_of(model: keras.Model) -> Outline | None:
    """The outline of `model`, or None if it has code or constants of its own, or is not built."""
    has_own_code = model.compiled or hasattr(model, "augment") or hasattr(model, "targets")
    if has_own_code or has_constants(model) or not getattr(model, "outputs", None):
        return None
    parts, hashed = parts_of(model), dropout_layers(model)
    # These can be set after a layer is made, and its description then lacks them.
    penalties = [getattr(part, "activity_regularizer", None) for part in parts]
    penalties += [each for w in model.weights for each in (w.regularizer, w.constraint)]
    is_stock = all(type(each).__module__.startswith("keras.") for each in filter(None, penalties))
    if not is_stock or (config := stock_config(architecture := pack_architecture(model))) is None:
        return None
    is_elastic = all(map(_is_plain, parts)) and all(type(p) in _PLAIN_PENALTIES for p in penalties)
    incidental = SIZES if is_elastic else {"shared_object_id"}

    def essential(entry: dict[str, Any]) -> dict[str, Any]:
        if entry.get("class_name") == "Dropout":
            entry["config"].pop("rate", None)
        return {key: value for key, value in entry.items() if key not in incidental}

    facts = [
        json.loads(config, object_hook=essential),
        [part in hashed or part.rate for part in parts if type(part) is layers.Dropout],
        keras.saving.serialize_keras_object(penalties),
        [(name, weight.trainable) for name, weight in weight_variables(model).items()],
        [output.shape for output in model.outputs],
    ]
    return Outline(json.dumps(facts), is_elastic, architecture)


def activation_name(layer: Any) -> str | None:
    """The name of the layer's activation, which is the same in keras.activations and keras.ops."""
    return getattr(getattr(layer, "activation", keras.activations.linear), "__name__", None)


def _is_plain(part: Any) -> bool:
    if type(part) not in _PLAIN or getattr(part, "axis", -1) != -1:
        return False
    if getattr(part, "noise_shape", None) or getattr(part, "lora_rank", None):
        return False
    if isinstance(part, keras.Model) and part.activity_regularizer:
        return False  # it would penalize what padded units give
    is_transposing = getattr(part, "data_format", None) == "channels_first"
    return not is_transposing and activation_name(part) in _PLAIN_ACTIVATIONS
