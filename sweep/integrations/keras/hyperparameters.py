"""The `hp` that a KerasTuner `build(hp)` takes, on `trial.suggest_*`. It needs no KerasTuner."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sweep.worker.trial import Trial

_REVERSE_LOG_VALUES = 64  # that stand for a continuous range


def hyperparameters(trial: Trial) -> "HyperParameters":
    """The trial's values, in the form that a KerasTuner `build(hp)` asks for them.

    model = build(sweep.keras.hyperparameters(trial))
    """
    return HyperParameters(trial)


class HyperParameters:
    """Has the methods of KerasTuner's class that a `build` uses. `values` holds the active ones.

    As there, an inactive parameter is None. A `default` has no effect.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial, self._prefix, self._is_active = trial, "", True
        self.values: dict[str, Any] = {}

    def Choice(
        self,
        name: str,
        values: Iterable[Any],
        ordered: bool | None = None,
        default: Any = None,
        parent_name: str | None = None,
        parent_values: Any = None,
    ) -> Any:
        """One of `values`."""
        return self._ask(self._trial.suggest_categorical, name, parent_name, parent_values, values)

    def Int(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """A whole number. The other arguments are those of `_number`."""
        return self._number(int, name, *args, **kwargs)

    def Float(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """A number. The other arguments are those of `_number`."""
        return self._number(float, name, *args, **kwargs)

    def Boolean(self, name: str, default: bool = False, *args: Any, **kwargs: Any) -> Any:
        """True or false."""
        return self.Choice(name, (False, True), None, default, *args, **kwargs)

    def Fixed(self, name: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        """`value`, unless the sweep file declares `name`."""
        return self.Choice(name, [value], None, None, *args, **kwargs)

    def get(self, name: str) -> Any:
        """The value of an active parameter that was asked for before."""
        return self.values[self._prefix + name]

    __getitem__ = get

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self.values

    @contextmanager
    def name_scope(self, name: str) -> Iterator[None]:
        """Within this block, names begin with `name` and a slash."""
        outer, self._prefix = self._prefix, f"{self._prefix}{name}/"
        try:
            yield
        finally:
            self._prefix = outer

    @contextmanager
    def conditional_scope(self, parent_name: str, parent_values: Any) -> Iterator[None]:
        """Within this block, parameters are active only if the parent has one of those values."""
        outer, self._is_active = self._is_active, self._holds(parent_name, parent_values)
        try:
            yield
        finally:
            self._is_active = outer

    def _number(
        self,
        kind: type,
        name: str,
        min_value: float,
        max_value: float,
        step: float | None = None,
        sampling: str | None = "linear",
        default: Any = None,
        parent_name: str | None = None,
        parent_values: Any = None,
    ) -> Any:
        if sampling not in (None, "linear", "log", "reverse_log"):
            raise ValueError(f"{name}'s sampling must be linear, log or reverse_log")
        if sampling == "reverse_log" or (sampling == "log" and step):
            values = _by_factor(name, min_value, max_value, step)
            if sampling == "reverse_log":
                values = [max_value + min_value - value for value in values]
            values = [kind(float(f"{value:.12g}")) for value in values]
            return self.Choice(name, values, None, None, parent_name, parent_values)
        suggest: Any = self._trial.suggest_int if kind is int else self._trial.suggest_float
        options = {"log": sampling == "log"} | ({"step": step} if step else {})
        return self._ask(suggest, name, parent_name, parent_values, min_value, max_value, **options)

    def _holds(self, parent: str | None, values: Any) -> bool:
        listed = values if isinstance(values, list | tuple) else [values]
        return self._is_active and (parent is None or (parent in self and self[parent] in listed))

    def _ask(
        self,
        suggest: Callable[..., Any],
        name: str,
        parent: str | None,
        parent_values: Any,
        *domain: Any,
        **options: Any,
    ) -> Any:
        if not self._holds(parent, parent_values):
            return None
        self.values[self._prefix + name] = suggest(self._prefix + name, *domain, **options)
        return self[name]


def _by_factor(name: str, low: float, high: float, factor: float | None) -> list[float]:
    """On a log scale KerasTuner's `step` multiplies."""
    if not 0 < low <= high or (factor is not None and factor <= 1):
        raise ValueError(
            f"{name} is on a log scale, so it needs a range above 0 and a step above 1"
        )
    if low == high:
        return [low]
    factor = factor or (high / low) ** (1 / (_REVERSE_LOG_VALUES - 1))
    return [low * factor**power for power in range(int(math.log(high / low, factor) + 1e-8) + 1)]
