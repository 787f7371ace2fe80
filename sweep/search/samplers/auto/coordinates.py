"""Places configurations in the unit cube, where a model can measure how alike they are."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution

from sweep.spec.domains import is_number

Array = NDArray[np.float64]
# For each conditional parameter, parents first: the values of others under which it is active.
Conditions = Mapping[str, Mapping[str, Sequence[Any]]]
# A continuous range often ends at a value that cannot train, such as a share of 0 or a decay of 1.
_INSET = 1e-6


def squared_distances(a: Array, b: Array) -> Array:
    """Between each row of `a` and each of `b`."""
    squares = a @ (-2 * b.T)
    squares += (a * a).sum(1)[:, None]
    squares += (b * b).sum(1)
    return np.abs(squares, out=squares)  # rounding can leave one below 0


class _Listed:
    """Choices, each in the middle of an equal share of the axis. Only numbers have an order."""

    def __init__(self, choices: Sequence[Any]) -> None:
        is_numeric = all(map(is_number, choices))
        self._values = sorted(choices, key=None if is_numeric else repr)
        self._places = {v: (i + 0.5) / len(choices) for i, v in enumerate(self._values)}
        self.unordered = 0 if is_numeric or len(choices) < 3 else len(choices)

    def place(self, value: Any) -> float:
        return self._places[value]

    def value(self, place: float) -> Any:
        return self._values[int(place * len(self._values))]

    def snap(self, places: Array) -> Array:
        count = len(self._values)
        return (np.minimum(np.floor(places * count), count - 1) + 0.5) / count


class _Ranged:
    """A range, which is widened by half a step so that its ends are as likely as the rest."""

    unordered = 0

    def __init__(self, distribution: Any) -> None:
        self._low, self._high, self._step = distribution.low, distribution.high, distribution.step
        self._warp: Any = np.log if distribution.log else np.positive
        self._unwarp: Any = np.exp if distribution.log else np.positive
        margin = (self._step or 0) / 2
        self._start = self._warp(self._low - margin)
        self._span = self._warp(self._high + margin) - self._start or 1

    def place(self, value: Any) -> Any:
        return (self._warp(value * 1.0) - self._start) / self._span

    def value(self, place: float) -> Any:
        return type(self._low)(self._values(place))

    def snap(self, places: Array) -> Array:
        if self._step is None:
            return places.clip(_INSET, 1 - _INSET)
        return self.place(self._values(places))

    def _values(self, places: Any) -> Any:
        values = self._unwarp(self._start + places * self._span)
        if self._step is not None:
            values = self._low + np.rint((values - self._low) / self._step) * self._step
        return np.minimum(np.maximum(values, self._low), self._high)


class Coordinates:
    """A point has one number from 0 to 1 for each parameter, or NaN where that is inactive."""

    def __init__(self, space: Mapping[str, BaseDistribution], conditions: Conditions) -> None:
        self.space = dict(space)
        self._axes = {
            name: _Listed(each.choices)
            if isinstance(each, CategoricalDistribution)
            else _Ranged(each)
            for name, each in sorted(space.items())
        }
        column = {name: index for index, name in enumerate(self._axes)}
        self._conditions = [
            (column[name], column[parent], np.array([self._axes[parent].place(v) for v in values]))
            for name, when in conditions.items()
            for parent, values in when.items()
            if name in column
        ]
        counts = np.array([axis.unordered for axis in self._axes.values()], int)
        self.is_unordered = counts > 0
        # Which parameter each feature describes. An unordered choice has one for each value.
        self.owners = np.repeat(np.arange(len(counts)), np.maximum(counts, 1))
        self._marks = np.array(
            [(i + 0.5) / n if n else np.nan for n in counts for i in range(n or 1)]
        )

    def __len__(self) -> int:
        return len(self._axes)

    def point(self, params: Mapping[str, Any]) -> Array:
        """The point of a configuration, whose values are in Optuna's form."""
        axes = self._axes.items()
        return np.array([axis.place(params[n]) if n in params else math.nan for n, axis in axes])

    def params(self, point: Array) -> dict[str, Any]:
        """The configuration at a point."""
        places = zip(self._axes.items(), point.tolist(), strict=True)
        return {name: axis.value(place) for (name, axis), place in places if not math.isnan(place)}

    def snap(self, points: Array) -> Array:
        """The nearest points that are configurations: on the steps, and obeying the conditions."""
        points = points.clip(0, 1)
        for column, axis in enumerate(self._axes.values()):
            points[:, column] = axis.snap(points[:, column])
        for column, parent, places in self._conditions:
            is_active = (abs(points[:, [parent]] - places) < 1e-12).any(1)
            points[~is_active, column] = math.nan
        return points

    def features(self, points: Array) -> Array:
        """What the model sees: centred on 0, where an inactive parameter also lies."""
        places = points[:, self.owners]
        ordered = np.where(np.isnan(places), 0, places - 0.5)
        return np.where(np.isnan(self._marks), ordered, (places == self._marks) / 2)
