"""Whether two models give the same outputs. Finding out changes no state in the process."""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np

from sweep.engine.adapted import adaptable_layers, learned_by
from sweep.engine.backends.chosen import native
from sweep.engine.variables import (
    GENERATOR,
    NATIVE,
    RANDOM,
    STATES,
    model_variables,
    values_of,
    within,
)
from sweep.internals.keras import layers_of, own_session

_SEED, _ROWS = 20_240_229, 4
_INCIDENTAL = re.compile(r"_|(name|built|compiled|(unrolled_)?steps_per_execution)$|stop_")


@contextmanager
def undisturbed() -> Iterator[None]:
    """The block starts from fixed seeds, and leaves every global generator and Keras's name counts
    as they were.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        random.seed(_SEED)
        np.random.seed(_SEED)
        with own_session(), native.own_seeds(_SEED):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def describe_inputs(x: Any) -> Any:
    """The shapes and types in the batch `x`, but none of its values, in a form for JSON."""

    def described(part: Any) -> Any:
        dtype = getattr(part.dtype, "name", part.dtype)
        is_text = dtype.startswith(("str", "object", "bytes"))
        return keras.KerasTensor(tuple(part.shape), "string" if is_text else dtype)

    with suppress(AttributeError, TypeError, ValueError):  # not every input is a tensor
        return keras.saving.serialize_keras_object(keras.tree.map_structure(described, x))
    return None


def made_up_inputs(model: keras.Model, described: Any = None) -> Any:
    """A batch like the one that was `described`, or else like those that the model declares. It is
    None if neither is known.
    """
    if described is not None:
        specs = keras.saving.deserialize_keras_object(described)
    elif getattr(model, "inputs", None):
        specs = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    elif shape := (model.get_build_config() or {}).get("input_shape"):
        specs = keras.tree.map_shape_structure(keras.KerasTensor, shape)
    else:
        return None
    learned = map(learned_by, adaptable_layers(model))
    words = [word for each in learned for word in each.get("tokens", ())[-_ROWS:]]
    words = [word for word in words if isinstance(word, str)] or ["a"]
    generator = np.random.default_rng(_SEED)

    def made_up(spec: Any) -> Any:
        # 32 is wide enough for most stacks of pooling layers.
        shape = [size or (32 if axis else _ROWS) for axis, size in enumerate(spec.shape)]
        if spec.dtype == "string":
            return native.as_tensor(generator.choice(np.array(words, object), shape))
        # As indices these are 0 and 1, which any embedding has.
        return keras.ops.cast(generator.uniform(0, 1.99, shape), spec.dtype)

    return keras.tree.map_structure(made_up, specs)


def difference(model: keras.Model, copy: keras.Model, x: Any) -> str | None:
    """How `copy` differs from `model` on the batch `x`, as a sentence, or None if it does not.

    Of a model that cannot be called on `x`, such as a GAN, the parts are compared.
    """
    for ours, theirs in zip(_passing_state(model), _passing_state(copy), strict=False):
        theirs.assign(ours)
    if x is None or not model.built:  # a first call might make new weights
        return _inner_difference(model, copy)
    try:
        expected = _outputs(model, x)
    except Exception:
        return _inner_difference(model, copy)
    tolerance = 2e-2 if is_half_precision(model) else 1e-4
    try:
        if _are_close(expected, _outputs(copy, x), tolerance):
            return None
        with suppress(Exception):  # tf.random's noise can be repeated only in a graph
            if _are_close(_outputs(model, x, True), _outputs(copy, x, True), tolerance):
                return None
    except Exception as error:
        return f"Once loaded, it fails: {cause_of(error)}"
    return "Once loaded, it gives other outputs."


def is_half_precision(model: keras.Model) -> bool:
    """Whether any layer computes in 16 bits, where a sum depends on the order of its terms."""
    return any("16" in str(layer.dtype_policy.compute_dtype) for layer in layers_of(model))


def cause_of(error: BaseException) -> str:
    """The first fault behind one of Keras's errors, which quote whole configurations, in a line."""
    while error.__context__ and not error.__suppress_context__:
        error = error.__context__
    text = str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").partition("Example:")[0]
    return " ".join(text.split())[:240].rstrip(".") + "."


def _inner_difference(model: keras.Model, copy: keras.Model) -> str | None:
    if len(model.layers) != len(copy.layers):
        return "Once loaded, it has other layers."
    for part, other in zip((model, *model.layers), (copy, *copy.layers), strict=True):
        if part is not model and isinstance(part, keras.Model):
            if found := difference(part, other, made_up_inputs(part)):
                return found
            continue
        for name, value in vars(part).items():
            is_setting = isinstance(value, str | int | float) and not _INCIDENTAL.match(name)
            if is_setting and vars(other).get(name, value) != value:
                return f"Once loaded, {part.name} has another {name}."
    return None


def _passing_state(model: keras.Model) -> list[Any]:
    """The variables that outputs depend on, but that a loaded model starts afresh."""
    named = model_variables(model).items()
    return [
        state
        for name, state in named
        if name.startswith((RANDOM, STATES)) or name.endswith(GENERATOR)
    ]


def _outputs(model: keras.Model, x: Any, as_graph: bool = False) -> list[np.ndarray]:
    def call() -> Any:
        with keras.StatelessScope():  # which drops the updates of Keras's own variables
            return model(keras.tree.map_structure(native.as_tensor, x), training=False)

    variables = within(NATIVE, model_variables(model))
    before = values_of(variables)
    try:
        with undisturbed():
            outputs = native.run_as_graph(call) if as_graph else call()
            return [native.as_array(part) for part in keras.tree.flatten(outputs)]
    finally:
        for name, variable in variables.items():
            variable.assign(before[name])


def _are_close(expected: list[np.ndarray], found: list[np.ndarray], tolerance: float) -> bool:
    if [part.shape for part in expected] != [part.shape for part in found]:
        return False
    for ours, theirs in zip(expected, found, strict=True):
        if "float" in ours.dtype.name:
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
            scale = np.abs(ours[np.isfinite(ours)]).max(initial=0)
            if not np.allclose(ours, theirs, 0, tolerance * scale, equal_nan=True):
                return False
        elif not np.array_equal(ours, theirs):
            return False
    return True
