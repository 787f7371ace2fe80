"""Keras's update rules with their default constants, as pure element-wise functions.

Keras's own keep their state in variables and take no tensor for momentum, so they cannot give each
trial of a stack its own settings. Tests hold each rule to its original.
"""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from sweep.engine.variables import Tensor, Tensors

_EPSILON = 1e-7

# (weight, gradient, its slots, settings) -> (weight, slots). The settings are lr, momentum,
# weight_decay and steps, which counts this one.
Update = Callable[[Tensor, Tensor, Tensors, Tensors], tuple[Tensor, Tensors]]


class Optimizer(NamedTuple):
    """An update rule, and the arrays that it keeps for each weight, which are its slots."""

    update: Update
    slots: dict[str, float]  # each with its initial value


def optimizer_for(name: str, with_momentum: bool) -> Optimizer:
    """The optimizer called `name`. It keeps a velocity only `with_momentum`."""
    velocity = {"velocity": 0.0} if with_momentum else {}
    return {
        "sgd": Optimizer(_sgd, velocity),
        "momentum": Optimizer(_sgd, velocity),
        "adagrad": Optimizer(_adagrad, {"squares": 0.1}),
        "rmsprop": Optimizer(_rmsprop, {"squares": 0.0, **velocity}),
        "adam": Optimizer(_adam, {"mean": 0.0, "squares": 0.0}),
        "adamw": Optimizer(_adamw, {"mean": 0.0, "squares": 0.0}),
    }[name]


def _move(w: Tensor, change: Tensor, slots: Tensors, s: Tensors) -> tuple[Tensor, Tensors]:
    if "velocity" not in slots:
        return w - change, {}
    velocity = s["momentum"] * slots["velocity"] + change
    return w - velocity, {"velocity": velocity}


def _sgd(w: Tensor, g: Tensor, slots: Tensors, s: Tensors) -> tuple[Tensor, Tensors]:
    return _move(w, s["lr"] * g, slots, s)


def _adagrad(w: Tensor, g: Tensor, slots: Tensors, s: Tensors) -> tuple[Tensor, Tensors]:
    squares = slots["squares"] + g * g
    return w - s["lr"] * g / ops.sqrt(squares + _EPSILON), {"squares": squares}


def _rmsprop(w: Tensor, g: Tensor, slots: Tensors, s: Tensors) -> tuple[Tensor, Tensors]:
    squares = 0.9 * slots["squares"] + 0.1 * (g * g)
    w, moved = _move(w, s["lr"] * g / ops.sqrt(squares + _EPSILON), slots, s)
    return w, {"squares": squares, **moved}


def _adam(w: Tensor, g: Tensor, slots: Tensors, s: Tensors) -> tuple[Tensor, Tensors]:
    mean = slots["mean"] + (g - slots["mean"]) * 0.1
    squares = slots["squares"] + (g * g - slots["squares"]) * 0.001
    if "corrected" not in s:  # traced once, and shared by the weights that share these settings
        s["corrected"] = s["lr"] * ops.sqrt(1 - 0.999 ** s["steps"]) / (1 - 0.9 ** s["steps"])
    w -= mean * s["corrected"] / (ops.sqrt(squares) + _EPSILON)
    return w, {"mean": mean, "squares": squares}


def _adamw(w: Tensor, g: Tensor, slots: Tensors, s: Tensors) -> tuple[Tensor, Tensors]:
    return _adam(w - w * (s["weight_decay"] * s["lr"]), g, slots, s)


def one_of(optimizers: list[Optimizer]) -> Optimizer:
    """An optimizer that acts as the one of these whose number is the setting `optimizer`."""

    def update(w: Tensor, g: Tensor, slots: Tensors, s: Tensors) -> tuple[Tensor, Tensors]:
        chosen = slots | {"": w}
        for number, rule in enumerate(optimizers):
            weight, own = rule.update(w, g, {name: slots[name] for name in rule.slots}, s)
            for name, value in (own | {"": weight}).items():
                chosen[name] = ops.where(s["optimizer"] == number, value, chosen[name])
        return chosen.pop(""), chosen

    slots = {name: value for rule in optimizers for name, value in rule.slots.items()}
    return Optimizer(update, slots) if optimizers[1:] else optimizers[0]
