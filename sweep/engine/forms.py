"""Finds out whether an output holds logits or probabilities, by trying the network.

A network's first outputs cannot tell, since small logits look like probabilities, and its layers'
names cannot either. So it is run with other weights, which are the same for every seed and grow
until they push each output to its limits. One value outside 0 to 1 proves that it is no
probability.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import keras
import numpy as np
from keras import ops

from sweep.engine.variables import Tensor

# "softmax" is probabilities that add up to 1, and "sigmoid" any others. "one-sided" is neither
# logits nor probabilities, since it never reaches one of the two answers.
Form = Literal["logits", "softmax", "sigmoid", "one-sided", "always 1"]

_SCALES = (1.0, -1.0, 4.0, -4.0, 16.0, -16.0, 256.0, -256.0)
_SLACK = 0.02  # the rounding of 16-bit numbers


class Probe:
    """The outputs of `model` for the batch `x`, under ever larger weights."""

    def __init__(self, model: keras.Model, x: Any, training: bool = False) -> None:
        self._model, self._x, self._training = model, x, training
        self._outputs: list[list[np.ndarray]] = []

    def form(self, place: int) -> Form:
        """What the output at this `place` among the flattened outputs holds."""
        low, high, adds_up = math.inf, -math.inf, True
        for outputs in self._runs():
            values = outputs[place]
            if np.isfinite(values).all():  # very deep networks overflow
                low, high = min(low, values.min()), max(high, values.max())
                adds_up = adds_up and np.allclose(values.sum(-1), 1, atol=_SLACK)
            if low < -_SLACK and high > _SLACK:
                return "logits"
        if low == high == 1:
            return "always 1"
        if not -_SLACK <= low <= high <= 1 + _SLACK:
            return "one-sided"
        if adds_up and values.ndim > 1 and values.shape[-1] > 1:
            return "softmax"
        return "sigmoid" if low < 0.5 < high else "one-sided"

    def _runs(self) -> Iterator[list[np.ndarray]]:
        for number, scale in enumerate(_SCALES):
            if number == len(self._outputs):
                self._outputs.append(self._run(scale, np.random.default_rng(number // 2)))
            yield self._outputs[number]

    def _run(self, scale: float, generator: np.random.Generator) -> list[np.ndarray]:
        with keras.StatelessScope() as scope:
            for number, weight in enumerate(reversed(self._model.trainable_weights)):
                inputs = math.prod(weight.shape[:-1])
                value = (generator.random(weight.shape, np.float32) - 0.5) * 4 / math.sqrt(inputs)
                # Turning every sign would leave some products as they are.
                value = ops.cast(value * (abs(scale) if number > 1 else scale), weight.dtype)
                scope.add_update((weight, weight.constraint(value) if weight.constraint else value))
            outputs = keras.tree.flatten(self._model(self._x, training=self._training))
        return [np.asarray(ops.cast(output, "float32")) for output in outputs]


class LossProbe:
    """What a stated loss rewards in an `output` like this one. `loss_of(labels, output)` is that
    loss, and `labels` are a batch's, which are `exclusive` if an example has only one.
    """

    def __init__(
        self, loss_of: Callable[..., Tensor], labels: Tensor, output: Tensor, exclusive: bool
    ) -> None:
        self._loss_of = loss_of
        if not exclusive:  # with their opposites, since a small batch may hold only one answer
            cases = [ops.cast(labels, "float32") > 0.5, ops.cast(labels, "float32") <= 0.5]
            pairs = [(ops.cast(case, labels.dtype), case) for case in cases]
        else:
            is_numbered = ops.size(labels) != ops.size(output)
            numbers = ops.cast(labels, "int32") if is_numbered else ops.argmax(labels, -1)
            one_hot = ops.one_hot(numbers, output.shape[-1])
            pairs = [(labels if is_numbered else ops.cast(one_hot, labels.dtype), one_hot)]
        self._pairs = [(y, ops.reshape(ops.cast(p, output.dtype), output.shape)) for y, p in pairs]

    def is_reversed(self) -> bool:
        """Whether a low output is the better one for a right answer, as it is for a distance."""
        return self._loss(0.9, 0.1) > self._loss(0.1, 0.9) + 1e-6

    def takes_logits(self) -> bool:
        """Whether some logits do better than any probabilities. With smoothed labels, the best of
        either are not the most confident.
        """
        best = min(self._loss(1.0, 0.0), self._loss(0.9, 0.1))
        return any(self._loss(size, -size) < best - 1e-6 for size in (2.0, 1.0, 4.0, 0.6))

    def _loss(self, right: float, wrong: float) -> float:
        """The loss if the output is `right` for each true label, and `wrong` for the others."""
        return sum(float(self._loss_of(y, wrong + (right - wrong) * p)) for y, p in self._pairs)
