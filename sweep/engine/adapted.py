"""What `adapt` teaches a network beside its weights: vocabularies, their idf weights, and bins."""

import json
from typing import Any

import keras
import numpy as np

from sweep.errors import SweepError
from sweep.internals.keras import layers_of, lookup_of
from sweep.store.weights import Arrays

ADAPTED = "architecture/adapted"

Learned = dict[str, Any]  # what one layer has learned, and its name


def adaptable_layers(model: keras.Model) -> list[Any]:
    """The layers that have a vocabulary or bins, in order."""
    layers = layers_of(model)
    inner = {id(lookup_of(layer)) for layer in layers if lookup_of(layer) is not layer}
    return [
        layer
        for layer in layers
        if id(layer) not in inner
        and (lookup_of(layer) or isinstance(layer, keras.layers.Discretization))
    ]


def has_constants(model: keras.Model) -> bool:
    """Whether a trace of the model would keep something that `restore_adapted` sets."""
    return bool(adaptable_layers(model) or layers_of(model, keras.layers.Normalization))


def learned_by(layer: Any) -> Learned:
    """What one of the `adaptable_layers` knows, in a form that JSON can hold."""
    if not (lookup := lookup_of(layer)):
        return {"name": layer.name, "bins": np.asarray(layer.bin_boundaries).tolist()}
    tokens = [] if is_empty(layer) else lookup.get_vocabulary()
    tokens = [token.item() if isinstance(token, np.generic) else token for token in tokens]
    has_idf = tokens and lookup.output_mode == "tf_idf"
    idf = np.asarray(lookup.idf_weights_const)[: len(tokens)].tolist() if has_idf else None
    return {"name": layer.name, "tokens": tokens, "idf": idf}


def is_empty(layer: Any) -> bool:
    """Whether one of the `adaptable_layers` has learned nothing."""
    lookup = lookup_of(layer)
    return not int(lookup.lookup_table.size()) if lookup else layer.bin_boundaries is None


def teach(layer: Any, learned: Learned) -> None:
    """Gives a layer what `learned_by` took from another."""
    if learned | {"name": layer.name} == learned_by(layer):
        return  # a new table would be unknown to the graphs that are traced already
    if not (lookup := lookup_of(layer)):
        layer.bin_boundaries = learned["bins"]
    elif learned["tokens"]:
        lookup.set_vocabulary(learned["tokens"], learned["idf"])
        if lookup.input_vocabulary is not None:  # which is what Keras describes it with
            vars(lookup).update(as_arguments(learned))


def as_arguments(learned: Learned) -> dict[str, Any]:
    """The attributes of a lookup layer that was made with this vocabulary, and not adapted."""
    return {"input_vocabulary": learned["tokens"], "input_idf_weights": learned["idf"]}


def pack_adapted(model: keras.Model) -> Arrays:
    """What the model's layers have learned, as arrays for a checkpoint."""
    learned = [learned_by(layer) for layer in adaptable_layers(model)]
    return {ADAPTED: np.frombuffer(json.dumps(learned).encode(), np.uint8)} if learned else {}


def unpack_adapted(arrays: Arrays) -> list[Learned]:
    """What `pack_adapted` put in `arrays`, for each layer in order."""
    return json.loads(arrays[ADAPTED].tobytes()) if ADAPTED in arrays else []


def restore_adapted(model: keras.Model, arrays: Arrays) -> None:
    """Gives the model what it had learned, from a checkpoint's `arrays`, after its weights."""
    layers = adaptable_layers(model)
    if saved := unpack_adapted(arrays):
        if len(saved) != len(layers):
            raise SweepError(
                f"the checkpoint has {len(saved)} adapted layers, but the model has {len(layers)}."
            )
        for layer, learned in zip(layers, saved, strict=True):
            teach(layer, learned)
    refresh_statistics(model)


def refresh_statistics(model: keras.Model) -> None:
    """Makes Normalization layers use weights that were just set, and not their copies of them."""
    for layer in layers_of(model):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()
