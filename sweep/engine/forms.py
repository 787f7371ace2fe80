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

    def __init__(self, model: keras.Model, x: Any) -> None:
        self._model, self._x = model, x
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
            outputs = keras.tree.flatten(self._model(self._x, training=False))
        return [np.asarray(ops.cast(output, "float32")) for output in outputs]


def rewards_logits(loss_of: Callable[[Tensor], Tensor], perfect: Tensor) -> bool:
    """Whether a loss takes logits. `perfect` is an output of 0s and 1s that is all right.

    No probability can do better than that, whereas logits do as they grow.
    """
    return bool(loss_of(8 * perfect - 4) < loss_of(perfect) - 1e-6)
