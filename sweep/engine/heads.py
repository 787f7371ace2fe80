"""The loss and metric that follow from the data, for one of a network's outputs."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import keras
import numpy as np
from keras import ops

from sweep.engine.backends.chosen import backend
from sweep.engine.variables import Tensor
from sweep.internals.keras import logits_of, mask_of, set_mask
from sweep.store.weights import Arrays

# A Target's kinds, and "binary" for two classes that one unit tells apart.
Kind = Literal["classes", "one_hot", "binary", "flags", "numbers"]
_EPSILON = 1e-7
SEEN = "seen/"  # in a validation loop's state: what the last batch gave, flattened


class Figure(NamedTuple):
    """A batch's mean of a metric, and what that batch counts for in the epoch's mean."""

    mean: Tensor
    weight: Tensor | None = None  # None for its number of examples


@dataclass(frozen=True)
class Head:
    """One output of a network, with what decides its loss and its metric."""

    name: str | None  # None for a network's only output
    place: int  # among the network's flattened outputs
    kind: Kind
    width: int  # of the output's last axis, or 1 for a binary one
    gives_logits: bool  # as opposed to probabilities or numbers
    trains_on_logits: bool  # though it gives probabilities when it is not training
    adds_up: bool  # whether its probabilities are a softmax's, and not each a sigmoid's
    streamed: bool  # whether the data is a stream, whose labels were not all checked beforehand
    unit: float  # what 1 in y is in the user's own units, since a table's target is scaled

    @property
    def is_exclusive(self) -> bool:
        """Whether the output's last axis holds classes of which exactly one is right."""
        return self.kind in ("classes", "one_hot")

    @property
    def figure(self) -> str:
        """The name of the metric that `measure` gives."""
        return self.metric("abs_error" if self.kind == "numbers" else "accuracy")

    def metric(self, name: str) -> str:
        """The name under which this output's metric `name` is reported."""
        return name if self.name is None else f"{self.name}_{name}"

    def measure(
        self, y: Tensor, output: Tensor, weights: Tensor, loss_weights: Tensor, plain: bool
    ) -> tuple[Tensor, Figure]:
        """The batch's loss against the target `y`, and its metric. Either weights may be None.

        If `plain`, Keras's own functions do the arithmetic.
        """
        mask = mask_of(output)
        if self.kind == "numbers":
            output = ops.cast(output, "float32")
            errors = output - _like(y, output)
            losses, figures = ops.square(errors), ops.abs(errors) * self.unit
        else:
            logits = self.logits(output)
            is_soft = self.is_exclusive and y.ndim == logits.ndim and y.shape[-1] != 1
            if self.streamed and self.kind in ("classes", "binary") and not is_soft:
                _assert_labels(y, 2 if self.kind == "binary" else logits.shape[-1])
            if self.is_exclusive:
                losses, figures = (_keras_classes if plain else _classes)(y, logits, is_soft)
            else:
                losses, figures = _yes_or_no(_like(y, logits), logits, plain)
        return _loss(losses, loss_weights, mask), _figure(figures, combined(weights, mask))

    def seen(self, y: Tensor, output: Tensor, weights: Tensor | None) -> dict[str, Tensor]:
        """A batch's labels and weights, as entries of the state that `rows` reads."""
        weights = combined(weights, mask_of(output))
        weights = ops.ones(1) if weights is None else weights
        return {f"{SEEN}{self.place}/y": y, f"{SEEN}{self.place}/weights": weights}

    def rows(self, seen: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A batch's labels, outputs and weights, with a row for each example or step."""
        y, output, weights = (seen[f"{SEEN}{self.place}{end}"] for end in ("/y", "", "/weights"))
        count = max(len(output) // self.width, len(weights))  # a mask may run along the last axis
        return (
            y.reshape(count, -1),
            output.reshape(count, -1),
            weights.repeat(count // len(weights)),
        )

    def logits(self, output: Tensor) -> Tensor:
        """The logits behind `output`. Keras notes them on a softmax or sigmoid that ends it."""
        logits = output if self.gives_logits else logits_of(output)
        if logits is not None:
            return ops.cast(logits, "float32")
        clipped = ops.clip(ops.cast(output, "float32"), _EPSILON, 1 - _EPSILON)
        return ops.log(clipped if self.adds_up else clipped / (1 - clipped))

    def as_in_validation(self, output: Tensor) -> Tensor:
        """An `output` of training, in the form that it has otherwise."""
        if not self.trains_on_logits:
            return output
        activation = keras.activations.softmax if self.is_exclusive else keras.activations.sigmoid
        set_mask(activated := activation(output), mask_of(output))
        return activated

    def probabilities(self, output: Tensor) -> Tensor:
        """`output` as probabilities."""
        if not self.gives_logits:
            return output
        return (ops.softmax if self.is_exclusive else ops.sigmoid)(ops.cast(output, "float32"))


def combined(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """The product of two weights or masks, each for whole examples or for their steps."""
    given = [ops.cast(part, "float32") for part in (first, second) if part is not None]
    if len(given) < 2:
        return given[0] if given else None
    shorter, longer = sorted(given, key=lambda part: part.ndim)
    return longer * shorter[(..., *[None] * (longer.ndim - shorter.ndim))]


def _loss(losses: Tensor, weights: Tensor | None, mask: Tensor | None) -> Tensor:
    """The mean loss. As in Keras, weights scale it, and only a mask changes its divisor."""
    if (scale := combined(weights, mask)) is None:
        return ops.mean(losses)
    mean = _scaled_mean(losses, scale)
    return mean if mask is None else ops.divide_no_nan(mean, ops.mean(ops.cast(mask, "float32")))


def _figure(values: Tensor, scale: Tensor | None) -> Figure:
    if scale is None:
        return Figure(ops.mean(values))
    return Figure(ops.divide_no_nan(_scaled_mean(values, scale), ops.mean(scale)), ops.sum(scale))


def _scaled_mean(values: Tensor, scale: Tensor) -> Tensor:
    scale = ops.reshape(scale, [-1])
    return ops.mean(ops.mean(ops.reshape(values, (ops.size(scale), -1)), 1) * scale)


def _yes_or_no(y: Tensor, logits: Tensor, plain: bool) -> tuple[Tensor, Tensor]:
    if plain:
        losses = keras.losses.binary_crossentropy(y[..., None], logits[..., None], True)
    else:
        losses = backend.sigmoid_cross_entropy(y, logits)
    return losses, ops.cast((logits > 0) == (y > 0.5), "float32")


def _keras_classes(y: Tensor, logits: Tensor, is_soft: bool) -> tuple[Tensor, Tensor]:
    logits = _rows(logits, logits.shape[-1])
    if is_soft:
        y = _rows(ops.cast(y, "float32"), logits.shape[-1])
        losses = keras.losses.categorical_crossentropy(y, logits, from_logits=True)
        return losses, keras.metrics.categorical_accuracy(y, logits)
    y = ops.reshape(y, [-1])
    losses = keras.losses.sparse_categorical_crossentropy(y, logits, from_logits=True)
    return losses, keras.metrics.sparse_categorical_accuracy(y, logits)


def _classes(y: Tensor, logits: Tensor, is_soft: bool) -> tuple[Tensor, Tensor]:
    # Classes go on the first axis: there are often too few of them to fill a vector register.
    classes = logits.shape[-1]
    index = np.arange(classes, dtype=np.float32)[:, None]  # a GPU leaves int32 work to the host
    logits = ops.transpose(_rows(logits, classes))
    shifted = logits - ops.max(ops.stop_gradient(logits), 0, keepdims=True)
    normalizer = ops.log(ops.sum(ops.exp(shifted), 0))
    if is_soft:
        wanted = ops.transpose(_rows(ops.cast(y, "float32"), classes))
        labels, picked = ops.cast(backend.argmax(wanted, 0, "int64"), "float32"), wanted * shifted
        normalizer *= ops.sum(wanted, 0)
    else:
        labels = ops.reshape(ops.cast(y, "float32"), [-1])
        picked = ops.where(ops.equal(index, ops.expand_dims(labels, 0)), shifted, 0.0)
    first_largest = ops.min(ops.where(shifted == 0, index, float(classes)), 0)
    return normalizer - ops.sum(picked, 0), ops.cast(first_largest == labels, "float32")


def _assert_labels(y: Tensor, classes: int) -> None:
    labels = ops.cast(y, "int32")
    backend.check(
        ops.all((labels >= 0) & (labels < classes)),
        [f"y has a label outside 0 to {classes - 1}. Return `outputs` from load()."],
    )


def _rows(tensor: Tensor, width: int) -> Tensor:
    return tensor if tensor.ndim == 2 else ops.reshape(tensor, (-1, width))


def _like(y: Tensor, output: Tensor) -> Tensor:
    y = ops.cast(y, "float32")
    return y if y.ndim == output.ndim else ops.reshape(y, backend.shape(output))
