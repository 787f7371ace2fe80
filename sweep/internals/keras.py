"""Keras's private names. Importing this module imports Keras."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import keras
from keras.src.backend import random as backend_random
from keras.src.backend.common import global_state, masking
from keras.src.layers.preprocessing.index_lookup import IndexLookup
from keras.src.models import Functional as Functional
from keras.src.random.seed_generator import global_seed_generator as global_seed_generator
from keras.src.saving.serialization_lib import ObjectSharingScope
from keras.src.trainers.data_adapters import array_data_adapter, array_slicing
from keras.src.utils.python_utils import pythonify_logs as pythonify_logs

train_validation_split = array_slicing.train_validation_split


def layers_of(model: keras.Model, *kinds: type) -> list[Any]:
    """The model and its layers at any depth, or only those of exactly these classes."""
    return [layer for layer in model._flatten_layers() if not kinds or type(layer) in kinds]


def logits_of(output: Any) -> Any:
    """The input of the softmax or sigmoid that has just made `output`, or else None."""
    return getattr(output, "_keras_logits", None)


def mask_of(output: Any) -> Any:
    """The mask that a layer has put on `output`, or else None."""
    return masking.get_keras_mask(output)


def set_mask(output: Any, mask: Any) -> None:
    """Puts `mask`, which may be None, on `output`."""
    masking.set_keras_mask(output, mask)


def output_loss_trackers(model: keras.Model) -> list[keras.Metric]:
    """The means of each output's loss, which `compile` adds to a model with several outputs."""
    return list(model._compile_loss.metrics) if model.compiled and model._compile_loss else []


def stated_loss_weights(model: keras.Model) -> Any:
    """The `loss_weights` that `compile` was given, or else None."""
    return model._compile_config.config["loss_weights"] if model.compiled else None


def wrapped_function(metric: keras.metrics.MeanMetricWrapper) -> tuple[Any, dict[str, Any]]:
    """The function whose mean a metric is, and the keyword arguments that it is given."""
    return metric._fn, metric._fn_kwargs


@contextmanager
def seeded_by(generator: keras.random.SeedGenerator) -> Iterator[None]:
    """Within the block, keras.random draws from `generator` when it is given no seed."""
    before = global_state.get_global_attribute("global_seed_generator")
    global_state.set_global_attribute("global_seed_generator", generator)
    try:
        yield
    finally:
        global_state.set_global_attribute("global_seed_generator", before)


def is_profiling(callback: keras.callbacks.TensorBoard) -> bool:
    """Whether the callback was given a `profile_batch`."""
    return callback._should_trace


def name_counts() -> Any:
    """How often Keras has used each automatic name, such as `dense`, or None before the first."""
    return global_state.get_global_attribute("object_name_uids")


def set_name_counts(counts: Any) -> None:
    """Makes Keras's automatic names go on from `counts`, a copy of what `name_counts` gave."""
    global_state.set_global_attribute("object_name_uids", counts)


def adapt_arrays(data: Any, batch_size: Any, steps: Any, class_weight: Any) -> tuple[Any, int]:
    """The arrays and the batch size that `model.fit` makes of these arguments, once it has checked
    them. `data` is (x, y, sample_weight).
    """
    adapter = array_data_adapter.ArrayDataAdapter(*data, batch_size, steps, False, class_weight)
    return array_slicing.convert_to_sliceable(adapter._inputs, "tensorflow"), adapter.batch_size


@contextmanager
def overridden(layers: list[Any], name: str, value: Callable[[Any], Any]) -> Iterator[None]:
    """Gives each of these layers the attribute `name`, as `value(layer)`, within the block.

    It goes straight into the layer's `__dict__`, where Keras's tracking does not see it.
    """
    with ExitStack() as undo:
        for layer in layers:
            attributes = vars(layer)
            if name in attributes:
                undo.callback(attributes.update, {name: attributes[name]})
            attributes[name] = value(layer)
            undo.callback(attributes.pop, name)
        yield


def keeping_losses(model: keras.Model) -> AbstractContextManager[None]:
    """Within the block, a call to the model keeps the losses that earlier calls have added."""
    return overridden(layers_of(model), "_clear_losses", lambda _: lambda: None)


def naming_lambdas(model: keras.Model, name: Callable[[Any], str]) -> AbstractContextManager[None]:
    """Within the block, Keras describes the function of a Lambda layer as `name(function)`."""
    layers = layers_of(model, keras.layers.Lambda)
    return overridden(layers, "_serialize_function_to_config", lambda _: name)


def sharing_objects() -> AbstractContextManager[Any]:
    """Within the block, a layer that is described or loaded twice stays one layer."""
    return ObjectSharingScope()


@contextmanager
def own_session() -> Iterator[None]:
    """The block has Keras's settings, but a fresh global seed generator and fresh name counts.
    Whatever it does to them is undone, even by `clear_session`.
    """
    before, policy = global_state.GLOBAL_STATE_TRACKER, keras.config.dtype_policy()
    global_state.GLOBAL_STATE_TRACKER = type(before)()
    try:
        keras.config.set_dtype_policy(policy)
        yield
    finally:
        global_state.GLOBAL_STATE_TRACKER = before


def lookup_of(layer: Any) -> Any:
    """The layer that holds this one's vocabulary, which may be itself, or else None."""
    if isinstance(layer, keras.layers.TextVectorization):
        return layer._lookup_layer
    return layer if isinstance(layer, IndexLookup) else None


def finalize_averages(callback: keras.callbacks.SwapEMAWeights) -> None:
    """What the callback does after the last epoch: the averages replace the weights for good."""
    if callback._ema_weights_in_model:
        callback._finalize_ema_values()


@contextmanager
def taking_any_shape(model: keras.Model) -> Iterator[None]:
    """Within the block, no layer checks its input against the shape that it was built for, and nor
    does a weight that a layer assigns to.
    """
    with (
        overridden(layers_of(model), "_assert_input_compatibility", lambda _: lambda x: None),
        overridden(model.non_trainable_weights, "_shape", lambda weight: (None,) * weight.ndim),
    ):
        yield


@contextmanager
def drawing_with(draws: dict[str, Callable[..., Any]]) -> Iterator[None]:
    """Within the block, each named function of keras.random calls the one in `draws` instead. That
    is given the original, and then every argument by name.
    """

    def instead(draw: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(original)

        @functools.wraps(original)
        def call(*args: Any, **keys: Any) -> Any:
            (bound := signature.bind(*args, **keys)).apply_defaults()
            return draw(original, **bound.arguments)

        return call

    with ExitStack() as undo:
        for name, draw in draws.items():
            undo.callback(setattr, backend_random, name, original := getattr(backend_random, name))
            setattr(backend_random, name, instead(draw, original))
        yield
