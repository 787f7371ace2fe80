"""Lets networks that differ in their Dense layers' widths train as one, of the largest widths.

The extra weights are zero and get no gradient. So whatever an extra unit computes reaches nothing,
and each network trains as it would alone.
"""

from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from sweep.engine.network import Network
from sweep.engine.outline import activation_name
from sweep.engine.variables import Tensor
from sweep.internals.keras import layers_of, overridden

# The pieces of an axis in order: the number of the Dense layer that gives each its size, or minus
# that size if none does.
Axis = tuple[int, ...]
Units = tuple[int, ...]  # of each Dense layer


def units_of(network: Network) -> Units:
    """The widths of the network's Dense layers."""
    return tuple(layer.units for layer in layers_of(network.model, layers.Dense))


class Padding:
    """Which Dense layers size each axis of `network`, found by following a batch through it. Its
    layers must all be of the plain kinds that outline.py lists.
    """

    def __init__(self, network: Network) -> None:
        model = network.model
        self._dense = layers_of(model, layers.Dense)
        self._inputs: dict[Any, Axis] = {}  # by layer
        self._tensors: dict[int, tuple[Tensor, Axis]] = {}  # each is kept, so that its id is too
        self._mixed: set[int] = set()  # whose extra units would change the others' results
        leaves = [layer for layer in layers_of(model) if not isinstance(layer, keras.Model)]
        with (
            overridden(leaves, "call", self._following),
            overridden(layers_of(model), "autocast", lambda _: False),  # a cast is a new tensor
            keras.StatelessScope(),
        ):
            outputs = model(network.prepare(network.sample).x)
        self._mixed.update(*map(self._axis_of, keras.tree.flatten(outputs)))
        axes: dict[int, tuple[Axis, ...]] = {}
        for layer, axis in self._inputs.items():
            own = (self._dense.index(layer),) if layer in self._dense else axis
            axes |= {id(w): (axis, own)[2 - w.ndim :] for w in layer.weights}
        self._axes = {name: axes[id(weight)] for name, weight in network.weights.items()}
        self._tensors.clear()

    def room_for(self, networks: Iterable[Network]) -> Units:
        """Widths that hold all these `networks`. They are powers of two, so that few will do."""
        widest = np.max([units_of(network) for network in networks], 0).tolist()
        return tuple(
            units if number in self._mixed else 1 << (units - 1).bit_length()
            for number, units in enumerate(widest)
        )

    def exact_units(self, network: Network) -> Units:
        """Those of the network's widths that cannot be padded."""
        return tuple(units for n, units in enumerate(units_of(network)) if n in self._mixed)

    def padded(self, name: str, array: np.ndarray, units: Units, room: Units) -> np.ndarray:
        """The state's `array` called `name`, of a network with these `units`, filled with zeros."""
        if not (axes := self._axes_of(name)):
            return array
        whole = np.zeros([sum(_sizes(axis, room)) for axis in axes], array.dtype)
        whole[_real_part(axes, units, room)] = array
        return whole

    def trimmed(self, name: str, array: np.ndarray, units: Units, room: Units) -> np.ndarray:
        """The state's `array` called `name`, without the zeros that `padded` added."""
        return array[_real_part(axes, units, room)] if (axes := self._axes_of(name)) else array

    def masked(self, name: str, gradient: Tensor, units: Tensor, room: Units) -> Tensor:
        """The padded weight's `gradient`, with zeros for the padding."""
        for after, axis in enumerate(reversed(self._axes[name])):
            real = _is_real(axis, units, room)[(..., *[None] * after)]
            gradient = ops.where(real, gradient, 0)
        return gradient

    def real_inputs(self, of: list[Any], units: Tensor, room: Units) -> dict[Any, Tensor]:
        """For each of these layers whose input is padded, a mask of the real units in it."""
        padded = set(range(len(self._dense))) - self._mixed
        inputs = {layer: self._inputs[layer] for layer in of}
        return {k: _is_real(axis, units, room) for k, axis in inputs.items() if padded & set(axis)}

    def _axes_of(self, name: str) -> tuple[Axis, ...]:
        """The axes of a weight, or of an optimizer's slot, whose name ends in its weight's."""
        return self._axes.get(name[max(name.find("weights/"), 0) :], ())

    def _axis_of(self, tensor: Tensor) -> Axis:
        return self._tensors.get(id(tensor), (None, (-tensor.shape[-1],)))[1]

    def _following(self, layer: Any) -> Callable[..., Tensor]:
        original = layer.call

        def call(x: Any, *args: Any, **keys: Any) -> Tensor:
            output = original(x, *args, **keys)
            given = sum(map(self._axis_of, keras.tree.flatten(x)), ())
            if self._inputs.setdefault(layer, given) != given:  # it is used in two places
                self._mixed.update(given, self._inputs[layer])
            axis = (self._dense.index(layer),) if layer in self._dense else given
            if isinstance(layer, layers.Flatten):
                axis *= output.shape[-1] // x.shape[-1]
            if activation_name(layer) == "softmax" or layer.activity_regularizer:
                self._mixed.update(axis)
            self._tensors[id(output)] = output, axis
            return output

        return call


def _sizes(axis: Axis, units: Any) -> list[Any]:
    return [units[piece] if piece >= 0 else -piece for piece in axis]


def _is_real(axis: Axis, units: Any, room: Units) -> Tensor:
    pieces = zip(_sizes(axis, units), _sizes(axis, room), strict=True)
    return ops.concatenate([ops.arange(whole) < real for real, whole in pieces])


def _real_part(axes: tuple[Axis, ...], units: Units, room: Units) -> tuple[Any, ...]:
    """An index of what is not padding. Only a kernel's first axis can have several pieces."""

    def index(axis: Axis) -> Any:
        real, whole = _sizes(axis, units), _sizes(axis, room)
        if len(axis) == 1:
            return slice(real[0])
        return np.concatenate([np.arange(size) < n for n, size in zip(real, whole, strict=True)])

    return tuple(map(index, axes))
