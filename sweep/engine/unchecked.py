"""Loading a checkpoint of release 0.2.0, which kept no vocabularies and checked nothing."""

import warnings
from contextlib import suppress

import keras

from sweep.engine.adapted import adaptable_layers, is_empty, refresh_statistics
from sweep.engine.architecture import stock_config
from sweep.engine.probing import undisturbed
from sweep.engine.saving import Rebuild, model_from
from sweep.engine.variables import restore, weight_variables
from sweep.errors import SweepError
from sweep.internals.keras import layers_of
from sweep.store.weights import Arrays


def unchecked_model_from(arrays: Arrays, rebuild: Rebuild | None, is_warm: bool) -> keras.Model:
    """The model in `arrays`, from `rebuild` wherever its description may mislead. `is_warm` says
    whether its study has `init_from`.
    """
    try:
        model = _described(arrays, is_warm)
    except SweepError as problem:
        if not rebuild:
            raise SweepError(f"{problem} Build it yourself, and give it weights().") from None
        try:
            return _rebuilt(arrays, rebuild, is_warm)
        except SweepError as error:
            raise SweepError(f"{problem} So `build` must run again. {error}") from None
    if not stock_config(arrays):
        if rebuild:
            with suppress(SweepError):  # the data may be gone
                return _rebuilt(arrays, rebuild, is_warm)
        warnings.warn(
            "This checkpoint is older than the check that a network loads rightly. It lacks any "
            "tf.Variable, and any argument that a get_config of yours leaves out.",
            stacklevel=2,
        )
    return model


def _described(arrays: Arrays, is_warm: bool) -> keras.Model:
    model = model_from(arrays)
    if lost := [*filter(is_empty, adaptable_layers(model)), *_own_statistics(model, is_warm)]:
        raise SweepError(f"This checkpoint is too old to hold what {lost[0].name} was adapted to.")
    return model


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
