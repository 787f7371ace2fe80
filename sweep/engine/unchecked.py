"""Loading a checkpoint of release 0.2.0, which kept no vocabularies and checked nothing."""

import warnings
from contextlib import suppress
from functools import partial

import keras

from sweep.engine.adapted import adaptable_layers, is_empty, refresh_statistics
from sweep.engine.architecture import stock_config
from sweep.engine.probing import undisturbed
from sweep.engine.saving import Rebuild, described_or_rebuilt, model_from
from sweep.engine.variables import restore, weight_variables
from sweep.errors import SweepError
from sweep.internals.keras import layers_of
from sweep.store.weights import Arrays


def unchecked_model_from(arrays: Arrays, rebuild: Rebuild | None, is_warm: bool) -> keras.Model:
    """The model in `arrays`, from `rebuild` wherever its description may mislead. `is_warm` says
    whether its study has `init_from`.
    """
    rebuilt = rebuild and partial(_rebuilt, arrays, rebuild, is_warm)

    def described() -> keras.Model:
        model = model_from(arrays)
        if lost := [*filter(is_empty, adaptable_layers(model)), *_own_statistics(model, is_warm)]:
            name = lost[0].name
            raise SweepError(f"This checkpoint is too old to hold what {name} was adapted to.")
        if stock_config(arrays):
            return model
        if rebuilt:
            with suppress(SweepError):  # the data may be gone
                return rebuilt()
        warnings.warn(
            "This checkpoint is older than the check that a network loads rightly. It lacks any "
            "tf.Variable, and any argument that a get_config of yours leaves out.",
            stacklevel=2,
        )
        return model

    return described_or_rebuilt(described, rebuilt)


def _rebuilt(arrays: Arrays, rebuild: Rebuild, is_warm: bool) -> keras.Model:
    with undisturbed():
        model = rebuild()
    adapted = [(layer, layer.get_weights()) for layer in _own_statistics(model, is_warm)]
    restore(weight_variables(model), arrays)
    for layer, weights in adapted:
        layer.set_weights(weights)
    refresh_statistics(model)
    return model


def _own_statistics(model: keras.Model, is_warm: bool) -> list[keras.Layer]:
    """The layers that trained with their own data's statistics, but saved those of `init_from`."""
    return layers_of(model, keras.layers.Normalization) if is_warm else []
