"""The part of a trial that an Optuna objective uses to ask for its parameters."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

from sweep.errors import RefusedError
from sweep.protocol import AssignedTrial, Attributed, Suggested
from sweep.spec.domains import Choice, Domain, Range, canonical
from sweep.spec.drawing import value_at
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.spec.suggested import stored_domain
from sweep.worker.channel import Channel

T = TypeVar("T")


class StudyFacts:
    """What `trial.study` gives: the directions, which Optuna's pruning callbacks check."""

    def __init__(self, spec: Spec) -> None:
        from optuna.study import StudyDirection

        self.directions = [StudyDirection[each.direction.upper()] for each in spec.as_written]
        self.direction = self.directions[0]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"trial.study has only `direction` and `directions`, not `{name}`. "
            "sweep.load(FOLDER) reads the other trials."
        )


class Suggesting:
    """The base of `Trial`. sweep/spec/suggested.py explains where the values come from."""

    given: Params  # `params`, for sweep's own use, which does not count as reading them
    user_attrs: dict[str, Any]
    _spec: Spec
    _assigned: AssignedTrial
    _channel: Channel
    _began_at: int
    _asked: set[str]  # the names of all its calls to `suggest_*`
    _has_read_all = False

    @property
    def params(self) -> Params:
        """The value of each active parameter."""
        self._has_read_all = True  # it must be a plain dict, which cannot tell which keys are read
        return self.given

    @params.setter
    def params(self, params: Params) -> None:
        self.given = params

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        """This trial's value of `name`: a number from `low` to `high`, as in Optuna."""
        return self._suggest(name, _range(name, float, low, high, step, log))

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> int:
        """This trial's value of `name`: a whole number from `low` to `high`, as in Optuna."""
        return self._suggest(name, _range(name, int, low, high, step, log))

    def suggest_categorical(self, name: str, choices: Iterable[T]) -> T:
        """This trial's value of `name`: one of `choices`, which may be any objects."""
        labels: dict[str, Any] = {}
        objects: dict[str, T] = {}
        for index, choice in enumerate(choices):
            label = _plain(choice)
            if canonical(label) in objects and objects[canonical(label)] is not choice:
                label = label if label == choice else f"{label}-{index}"
            labels[canonical(label)], objects[canonical(label)] = label, choice
        if not labels:
            raise ValueError(f"{name} needs at least one choice")
        value = self._suggest(name, Choice(labels))
        return objects.get(canonical(value), value)

    def suggest_uniform(self, name: str, low: float, high: float) -> float:
        """Optuna's older name for `suggest_float`."""
        return self.suggest_float(name, low, high)

    def suggest_loguniform(self, name: str, low: float, high: float) -> float:
        """Optuna's older name for `suggest_float` with `log=True`."""
        return self.suggest_float(name, low, high, log=True)

    def suggest_discrete_uniform(self, name: str, low: float, high: float, q: float) -> float:
        """Optuna's older name for `suggest_float` with `step=q`."""
        return self.suggest_float(name, low, high, step=q)

    def set_constraint(self, key: str, value: float) -> None:
        """As in Optuna, where a value above 0 rules the trial out. `require` must say so too."""
        if key not in self._spec.required_names:
            name = key if key.isidentifier() else f"`{key}`"
            cure = f'Add "{name} <= 0" to `require`, so that what breaks it is never the best.'
            raise RefusedError(f"it sets the constraint {key}. {cure}", ("function",))
        self.set_user_attr(key, float(value))

    def set_user_attr(self, key: str, value: Any) -> None:
        """Records a fact about this trial, which becomes a column of the results."""
        self.user_attrs[key] = value
        self._channel.send(Attributed(self._assigned.number, str(key), _plain(value, repr)))

    @property
    def study(self) -> StudyFacts:
        """The study's `direction` and `directions`, in Optuna's terms."""
        return StudyFacts(self._spec)

    def _required_attrs(self) -> dict[str, Any]:
        """The user attributes that `require` names, which are metrics as well."""
        return {k: v for k, v in self.user_attrs.items() if k in self._spec.required_names}

    def _declared_and_read(self) -> list[str] | None:
        """The declared parameters that the function has read. None if it never suggests."""
        if not (self._asked and (declared := self._assigned.params)):
            return None
        return [name for name in declared if self._has_read_all or name in self._asked]

    def _suggest(self, name: str, domain: Domain) -> Any:
        self._asked.add(name)
        if name in self.given:  # declared, or asked for before
            return self.given[name]
        self._check_may_suggest(name)
        value, earlier = value_at(domain, self._assigned.draw.place(name)), self._assigned.suggested
        if earlier and name in earlier:
            # A checkpoint needs the value that made it, even if the code's range has changed since.
            with suppress(LookupError):
                value = earlier[name] if self._began_at else domain.spelling(earlier[name])
        # So does a mean over seeds or folds.
        self.given[name] = value = (self._assigned.draw.settled or {}).get(name, value)
        self._channel.send(Suggested(self._assigned.number, name, value, stored_domain(domain)))
        return value

    def _check_may_suggest(self, name: str) -> None:
        spec = self._spec
        if not isinstance(name, str):
            raise TypeError(f"a parameter's name must be text, got {name!r}")
        if name in spec.params:
            message = "the function asked for this in a trial where its `when` does not hold."
            raise RefusedError(message, ("params", name))
        for key, chosen in (("sampler", spec.sampler_name), ("scheduler", spec.scheduler_name)):
            if chosen in ("grid", "pbt") or ":" in (chosen or ""):
                raise RefusedError(
                    f"{chosen} must know every parameter ahead, but the function asked for {name}. "
                    f"Declare that under `params`, or choose another {key}.",
                    (key,),
                )


def _range(name: str, kind: type, low: float, high: float, step: float | None, log: bool) -> Range:
    if not low <= high:
        raise ValueError(f"{name}'s low, {low}, is above its high, {high}")
    if step is not None and not step > 0:
        raise ValueError(f"{name}'s step must be above 0, got {step}")
    if log and (low <= 0 or step != (1 if kind is int else None)):
        raise ValueError(f"{name} has log=True, so it needs a low above 0 and no step")
    return Range(kind(low), kind(high), kind is int, bool(log), step and kind(step))


def _name_of(value: Any) -> str:
    """Text that is the same in every process, as a `repr` need not be."""
    return getattr(value, "__name__", type(value).__name__)


def _plain(value: Any, describe: Any = _name_of) -> Any:
    """`value` as JSON holds it. `describe` gives text for any part that JSON cannot."""

    def convert(part: Any) -> Any:
        return (
            part.tolist() if hasattr(part, "tolist") and type(part) is not type else describe(part)
        )

    try:
        return json.loads(json.dumps(value, default=convert))
    except (TypeError, ValueError):  # odd keys, or a circle
        return describe(value)
