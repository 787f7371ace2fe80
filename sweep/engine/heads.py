"""The loss and metric that follow from the data, for each of a network's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from sweep.data.arrays import is_finite
from sweep.data.loading import Data
from sweep.data.splits import is_stream
from sweep.errors import InputError

KEY = ("model",)


@dataclass(frozen=True)
class Head:
    name: str | None  # None for a network's only output
    kind: str  # a Target's, or "binary" for two classes told apart by one unit
    squashed: str | None  # "softmax" or "sigmoid", where the output is probabilities
    streamed: bool  # so its labels could not all be checked beforehand
    unit: float  # one of y in the user's own units, since a table's target is scaled

    def metric(self, name: str) -> str:
        return name if self.name is None else f"{self.name}_{name}"

    def measure(self, y: tf.Tensor, output: tf.Tensor) -> tuple[tf.Tensor, str, tf.Tensor]:
        """The batch's mean loss, and the name and mean of the figure that people judge it by."""
        mask = getattr(output, "_keras_mask", None)
        if self.kind == "numbers":
            output = tf.cast(output, tf.float32)
            errors = output - _like(y, output)
            distance = _mean(tf.abs(errors), mask) * self.unit
            return _mean(tf.square(errors), mask), "abs_error", distance
        logits = self._logits(output)
        if self.streamed and self.kind in ("classes", "binary"):
            _assert_labels(y, 2 if self.kind == "binary" else logits.shape[-1])
        if self.kind in ("binary", "flags"):
            y = _like(y, logits)
            losses = tf.nn.sigmoid_cross_entropy_with_logits(y, logits)
            hits = tf.cast((logits > 0) == (y > 0.5), tf.float32)
        else:
            losses, hits = _cross_entropy(y, logits, self.kind == "one_hot")
        return _mean(losses, mask), "accuracy", _mean(hits, mask)

    def _logits(self, output: tf.Tensor) -> tf.Tensor:
        logits = tf.cast(getattr(output, "_keras_logits", output), tf.float32)
        if self.squashed is None or hasattr(output, "_keras_logits"):
            return logits
        clipped = tf.clip_by_value(logits, 1e-7, 1 - 1e-7)
        return tf.math.log(clipped if self.squashed == "softmax" else clipped / (1 - clipped))


def pair_up(model: keras.Model, y: Any, outputs: Any) -> dict[Any, tuple[Any, Any]]:
    """Each head's target and output."""
    flat = tf.nest.flatten(outputs)
    if not isinstance(y, Mapping):
        if len(flat) > 1:
            raise InputError(
                f"the network has {len(flat)} outputs, but y is one array. Make y a dict with the "
                "outputs' names, or give model.compile() a loss.",
                KEY,
            )
        return {None: (y, flat[0])}
    if not isinstance(outputs, Mapping):
        names = list(y) if len(y) == len(flat) == 1 else getattr(model, "output_names", ())
        outputs = dict(zip(names, flat, strict=False))
    if set(outputs) != set(y):
        raise InputError(
            f"y has the targets {sorted(y)}, but the network's outputs are {sorted(outputs)}. "
            "Return a dict of outputs with the targets' names.",
            KEY,
        )
    return {name: (y[name], outputs[name]) for name in y}


def find_heads(model: keras.Model, data: Data, y: Any, outputs: Any) -> list[Head]:
    """Checks a sample's outputs against its targets."""
    heads = []
    for name, (labels, output) in pair_up(model, y, outputs).items():
        if hasattr(model, "targets"):
            kind, classes = "numbers" if labels.dtype.is_floating else "classes", output.shape[-1]
            unit = 1.0
        else:
            target = data.targets[name] if isinstance(data.targets, dict) else data.targets
            kind, classes, unit = target.kind, target.outputs, target.scale
            _check_labels(data, name, kind)
        kind = _fit_shapes(name, kind, classes, tuple(labels.shape[1:]), tuple(output.shape[1:]))
        squashed = None if kind == "numbers" else _squashing(model, np.asarray(output, np.float32))
        heads.append(Head(name, kind, squashed, is_stream(data.train), unit))
    return heads


def check_softmax(model: keras.Model, outputs: Any) -> None:
    """Over one unit it is always 1, yet a loss would be taken from its hidden logits."""
    flat = tf.nest.flatten(outputs)
    activations = [
        keras.activations.softmax if isinstance(layer, keras.layers.Softmax) else layer.activation
        for layer in model._flatten_layers()
        if isinstance(layer, keras.layers.Softmax) or hasattr(layer, "activation")
    ]
    if keras.activations.softmax in activations[-len(flat) :] and any(
        np.all(np.asarray(output) == 1) for output in flat
    ):
        raise InputError(
            "the network ends in a softmax over one unit, which always predicts 1. "
            "Use sigmoid for two classes, or no activation for amounts.",
            KEY,
        )


def _fit_shapes(
    name: str | None, kind: str, classes: int, wanted: tuple[int, ...], got: tuple[int, ...]
) -> str:
    if kind == "classes":
        wanted = (*(wanted[:-1] if wanted[-1:] == (1,) else wanted), classes)
        if classes <= 2 and got in ((*wanted[:-1], 1), wanted[:-1]):
            return "binary"
        if got[:-1] == wanted[:-1] and got[-1:] >= wanted[-1:]:
            return kind
    elif got in (wanted, (*wanted, 1)) or wanted == (*got, 1):
        return kind
    cure = "Add a Flatten layer" if len(got) > max(len(wanted), 1) else "End with that many units"
    task = ', return "task": "classify" if y is classes' if kind == "numbers" and not wanted else ""
    raise InputError(
        f"the network's {name or 'output'} has shape {got} for an example, but the data needs "
        f"{wanted or (1,)}. {cure}{task}, or give model.compile() a loss.",
        KEY,
    )


def _squashing(model: keras.Model, values: np.ndarray) -> str | None:
    """Keras marks a softmax or sigmoid output with its logits, but a later layer drops the mark."""
    if values.min() < 0 or values.max() > 1:
        return None
    if values.shape[-1] > 1 and values.ndim > 1 and np.allclose(values.sum(-1), 1, atol=1e-4):
        return "softmax"
    layers = [layer for layer in model._flatten_layers() if hasattr(layer, "activation")]
    return "sigmoid" if layers and layers[-1].activation is keras.activations.sigmoid else None


def _check_labels(data: Data, name: str | None, kind: str) -> None:
    for part in (data.train, data.validation):
        if not is_stream(part):
            y = part[1] if name is None else part[1][name]
            if not is_finite(y):
                raise InputError("y has NaN or infinite values. Drop those examples.", ("data",))
            if kind == "classes" and y.min() < 0:
                raise InputError(
                    f"y has the label {y.min()}, but classes are numbered from 0. Renumber them, "
                    'or return "task": "regress".',
                    ("data",),
                )


def _assert_labels(y: tf.Tensor, classes: int) -> None:
    labels = tf.cast(y, tf.int32)
    tf.debugging.Assert(
        tf.reduce_all((labels >= 0) & (labels < classes)),
        [f"y has a label outside 0 to {classes - 1}. Return `outputs` from load()."],
    )


def _cross_entropy(y: tf.Tensor, logits: tf.Tensor, one_hot: bool) -> tuple[tf.Tensor, tf.Tensor]:
    # Classes go on the first axis: there are often too few of them to fill a vector register.
    classes = logits.shape[-1]
    index = np.arange(classes, dtype=np.int32)[:, None]
    logits = tf.transpose(_rows(logits, classes))
    shifted = logits - tf.reduce_max(tf.stop_gradient(logits), 0, keepdims=True)
    if one_hot:
        wanted = tf.transpose(_rows(tf.cast(y, tf.float32), classes))
        labels, picked = tf.argmax(wanted, 0, tf.int32), wanted * shifted
    else:
        labels = tf.cast(tf.reshape(y, [-1]), tf.int32)
        picked = tf.where(tf.equal(index, tf.expand_dims(labels, 0)), shifted, 0.0)
    losses = tf.math.log(tf.reduce_sum(tf.exp(shifted), 0)) - tf.reduce_sum(picked, 0)
    first_largest = tf.reduce_min(tf.where(shifted == 0, index, classes), 0)
    return losses, tf.cast(first_largest == labels, tf.float32)


def _rows(tensor: tf.Tensor, width: int) -> tf.Tensor:
    return tensor if tensor.shape.rank == 2 else tf.reshape(tensor, (-1, width))


def _like(y: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
    y = tf.cast(y, tf.float32)
    return y if y.shape.rank == output.shape.rank else tf.reshape(y, tf.shape(output))


def _mean(values: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    if mask is None:
        return tf.reduce_mean(values)
    weights = tf.cast(tf.reshape(mask, [-1]), tf.float32)
    values = tf.reduce_mean(tf.reshape(values, (tf.size(weights), -1)), 1)
    return tf.math.divide_no_nan(tf.reduce_sum(values * weights), tf.reduce_sum(weights))
