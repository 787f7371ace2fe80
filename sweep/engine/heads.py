"""The loss and metric that follow from the data, for each of a network's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from sweep.data.arrays import is_finite
from sweep.data.loading import Data
from sweep.data.splits import is_stream
from sweep.engine.backends.tensorflow import operations as backend
from sweep.engine.variables import Tensor
from sweep.errors import InputError
from sweep.internals.keras import layers_of, logits_of, mask_of


@dataclass(frozen=True)
class Head:
    """One output of a network, with what decides its loss and its metric."""

    name: str | None  # None for a network's only output
    kind: str  # a Target's, or "binary" for two classes told apart by one unit
    squashed: str | None  # "softmax" or "sigmoid", where the output is probabilities
    streamed: bool  # so its labels could not all be checked beforehand
    unit: float  # one of y in the user's own units, since a table's target is scaled

    def metric(self, name: str) -> str:
        """The name under which this output's metric `name` is reported."""
        return name if self.name is None else f"{self.name}_{name}"

    def measure(self, y: Tensor, output: Tensor) -> tuple[Tensor, str, Tensor]:
        """The batch's mean loss against the target `y`, and the name and mean of its metric."""
        mask = mask_of(output)
        if self.kind == "numbers":
            output = ops.cast(output, "float32")
            errors = output - _like(y, output)
            distance = _mean(ops.abs(errors), mask) * self.unit
            return _mean(ops.square(errors), mask), "abs_error", distance
        logits = self._logits(output)
        if self.streamed and self.kind in ("classes", "binary"):
            _assert_labels(y, 2 if self.kind == "binary" else logits.shape[-1])
        if self.kind in ("binary", "flags"):
            y = _like(y, logits)
            losses = backend.sigmoid_cross_entropy(y, logits)
            hits = ops.cast((logits > 0) == (y > 0.5), "float32")
        else:
            losses, hits = _cross_entropy(y, logits, self.kind == "one_hot")
        return _mean(losses, mask), "accuracy", _mean(hits, mask)

    def _logits(self, output: Tensor) -> Tensor:
        logits = logits_of(output)
        if logits is not None or self.squashed is None:
            return ops.cast(output if logits is None else logits, "float32")
        clipped = ops.clip(ops.cast(output, "float32"), 1e-7, 1 - 1e-7)
        return ops.log(clipped if self.squashed == "softmax" else clipped / (1 - clipped))


def pair_up(model: keras.Model, y: Any, outputs: Any) -> dict[Any, tuple[Any, Any]]:
    """The target in `y` and the output in `outputs` for each head, by the head's name."""
    flat = keras.tree.flatten(outputs)
    if not isinstance(y, Mapping):
        if len(flat) > 1:
            raise InputError(
                f"the network has {len(flat)} outputs, but y is one array. Make y a dict with the "
                "outputs' names, or give model.compile() a loss."
            )
        return {None: (y, flat[0])}
    if not isinstance(outputs, Mapping):
        names = list(y) if len(y) == len(flat) == 1 else getattr(model, "output_names", ())
        outputs = dict(zip(names, flat, strict=False))
    if set(outputs) != set(y):
        raise InputError(
            f"y has the targets {sorted(y)}, but the network's outputs are {sorted(outputs)}. "
            "Return a dict of outputs with the targets' names."
        )
    return {name: (y[name], outputs[name]) for name in y}


def find_heads(model: keras.Model, data: Data, y: Any, outputs: Any) -> list[Head]:
    """The model's heads, found by checking its `outputs` for a sample against the targets `y`."""
    heads = []
    for name, (labels, output) in pair_up(model, y, outputs).items():
        if hasattr(model, "targets"):
            kind = "numbers" if keras.backend.is_float_dtype(labels.dtype) else "classes"
            classes, unit = output.shape[-1], 1.0
        else:
            target = data.targets[name] if isinstance(data.targets, dict) else data.targets
            kind, classes, unit = target.kind, target.outputs, target.scale
            _check_labels(data, name, kind)
        kind = _fit_shapes(name, kind, classes, tuple(labels.shape[1:]), tuple(output.shape[1:]))
        squashed = None if kind == "numbers" else _squashing(model, np.asarray(output, np.float32))
        heads.append(Head(name, kind, squashed, is_stream(data.train), unit))
    return heads


def check_softmax(model: keras.Model, outputs: Any) -> None:
    """Refuses a softmax over one unit, which is always 1 though its logits would give a loss."""
    flat = keras.tree.flatten(outputs)
    is_always_one = any(np.all(np.asarray(output) == 1) for output in flat)
    if is_always_one and keras.activations.softmax in _activations(model)[-len(flat) :]:
        raise InputError(
            "the network ends in a softmax over one unit, which always predicts 1. "
            "Use sigmoid for two classes, or no activation for amounts."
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
        f"{wanted or (1,)}. {cure}{task}, or give model.compile() a loss."
    )


def _squashing(model: keras.Model, values: np.ndarray) -> str | None:
    """Keras marks a softmax or sigmoid output with its logits, but a later layer drops the mark."""
    if values.min() < 0 or values.max() > 1:
        return None
    if values.shape[-1] > 1 and values.ndim > 1 and np.allclose(values.sum(-1), 1, atol=1e-4):
        return "softmax"
    return "sigmoid" if _activations(model)[-1:] == [keras.activations.sigmoid] else None


def _activations(model: keras.Model) -> list[Any]:
    return [
        keras.activations.softmax if isinstance(layer, keras.layers.Softmax) else layer.activation
        for layer in layers_of(model)
        if isinstance(layer, keras.layers.Softmax) or hasattr(layer, "activation")
    ]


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


def _assert_labels(y: Tensor, classes: int) -> None:
    labels = ops.cast(y, "int32")
    backend.check(
        ops.all((labels >= 0) & (labels < classes)),
        [f"y has a label outside 0 to {classes - 1}. Return `outputs` from load()."],
    )


def _cross_entropy(y: Tensor, logits: Tensor, one_hot: bool) -> tuple[Tensor, Tensor]:
    # Classes go on the first axis: there are often too few of them to fill a vector register.
    classes = logits.shape[-1]
    index = np.arange(classes, dtype=np.int32)[:, None]
    logits = ops.transpose(_rows(logits, classes))
    shifted = logits - ops.max(ops.stop_gradient(logits), 0, keepdims=True)
    if one_hot:
        wanted = ops.transpose(_rows(ops.cast(y, "float32"), classes))
        labels, picked = backend.argmax(wanted, 0, "int32"), wanted * shifted
    else:
        labels = ops.cast(ops.reshape(y, [-1]), "int32")
        picked = ops.where(ops.equal(index, ops.expand_dims(labels, 0)), shifted, 0.0)
    losses = ops.log(ops.sum(ops.exp(shifted), 0)) - ops.sum(picked, 0)
    first_largest = ops.min(ops.where(shifted == 0, index, classes), 0)
    return losses, ops.cast(first_largest == labels, "float32")


def _rows(tensor: Tensor, width: int) -> Tensor:
    return tensor if tensor.ndim == 2 else ops.reshape(tensor, (-1, width))


def _like(y: Tensor, output: Tensor) -> Tensor:
    y = ops.cast(y, "float32")
    return y if y.ndim == output.ndim else ops.reshape(y, backend.shape(output))


def _mean(values: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return ops.mean(values)
    weights = ops.cast(ops.reshape(mask, [-1]), "float32")
    values = ops.mean(ops.reshape(values, (ops.size(weights), -1)), 1)
    return ops.divide_no_nan(ops.sum(values * weights), ops.sum(weights))
