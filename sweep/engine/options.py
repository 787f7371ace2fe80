"""The parameters that the engine takes. The coordinator imports this, so it stays light."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from sweep.errors import InputError, did_you_mean, suggest
from sweep.spec.domains import Range, is_number
from sweep.spec.schema import Spec
from sweep.spec.space import Parameter, Space

OPTIMIZERS = ("sgd", "momentum", "adagrad", "rmsprop", "adam", "adamw")
SCHEDULES = ("constant", "staircase", "half_life", "cosine")


class Rule(NamedTuple):
    expected: str
    accepts: Callable[[Any], bool]
    names: tuple[str, ...] = ()


class Option(NamedTuple):
    default: Any  # where this is None, null is a valid value too
    rule: Rule
    needs: tuple[str, tuple[str, ...]] | None = None  # the choices under which it has an effect


def _one_of(names: tuple[str, ...]) -> Rule:
    return Rule(f"one of {', '.join(names)}", lambda value: value in names, names)


_COUNT = Rule("a whole number from 1", lambda value: type(value) is int and value > 0)
_POSITIVE = Rule("a number above 0", lambda value: is_number(value) and value > 0)
_NOT_NEGATIVE = Rule("a number from 0 up", lambda value: is_number(value) and value >= 0)
_FRACTION = Rule("a number from 0 to 1", lambda value: is_number(value) and 0 <= value <= 1)

_OPTIONS = {
    "optimizer": Option("adam", _one_of(OPTIMIZERS)),
    "lr": Option(0.001, _NOT_NEGATIVE),
    "momentum": Option(None, _FRACTION, ("optimizer", ("sgd", "momentum", "rmsprop"))),
    "weight_decay": Option(0.004, _NOT_NEGATIVE, ("optimizer", ("adamw",))),
    "l2": Option(0.0, _NOT_NEGATIVE),
    "clip_norm": Option(None, _POSITIVE),
    "batch_size": Option(32, _COUNT),
    "steps_per_epoch": Option(None, _COUNT),
    "patience": Option(None, _COUNT),
    "schedule": Option("constant", _one_of(SCHEDULES)),
    "decay_epochs": Option(10, _POSITIVE, ("schedule", SCHEDULES[1:])),
    "decay_rate": Option(0.5, _FRACTION, ("schedule", ("staircase",))),
    "final_lr": Option(0.0, _NOT_NEGATIVE, ("schedule", ("half_life", "cosine"))),
}

DEFAULTS: dict[str, Any] = {name: option.default for name, option in _OPTIONS.items()}
MAY_DIFFER_IN_STACK = frozenset(DEFAULTS) - {"optimizer", "batch_size", "steps_per_epoch"}
MUTABLE = (MAY_DIFFER_IN_STACK - {"schedule", "patience"}) | {"batch_size"}
_NETWORK_SETTINGS = ("l2", "weight_decay", "momentum")  # layers have a use for these names too
_DIRECTIONS = {"loss": "minimize", "abs_error": "minimize", "accuracy": "maximize"}
_OTHER_NAMES = {
    "learning_rate": "Did you mean lr?",
    "epochs": "Set `epochs` at the top. Each trial is scored at its best epoch.",
    "seed": "Set `seed` at the top, and `repeats` for several seeds.",
}


def settings_of(params: Mapping[str, Any], own: Collection[str] = ()) -> dict[str, Any]:
    """Every engine parameter of one trial. Those that `build` takes as its `own` are left to it."""
    filled = DEFAULTS | {k: v for k, v in params.items() if k in DEFAULTS and k not in own}
    if filled["momentum"] is None:
        filled["momentum"] = 0.9 if filled["optimizer"] == "momentum" else 0.0
    return filled


def check_names(spec: Spec, own: Collection[str], takes_any: bool) -> None:
    """Each parameter must reach something that can apply it. `own` are `build`'s arguments."""
    for name in DEFAULTS:
        if name in own and name not in _NETWORK_SETTINGS:
            raise InputError(
                f"{spec.model} takes `{name}`, but only the engine can apply that. Remove the "
                "argument and set it under `params`, or rename it if it means something else.",
                ("params", name) if name in spec.params else ("model",),
            )
    known = {*own, *DEFAULTS}
    for name in spec.params:
        if name not in known and not takes_any:
            cure = _OTHER_NAMES.get(name) or suggest(name, known)
            raise InputError(
                f"neither {spec.model} nor the engine takes this parameter. {cure}",
                ("params", name),
            )


def check_objectives(spec: Spec) -> None:
    """The engine knows which way its own metrics improve."""
    for objective in spec.objectives:
        right = _DIRECTIONS.get(objective.metric.removeprefix("val_"), objective.direction)
        if right != objective.direction:
            raise InputError(
                f"this would pick the worst trial. Write `{right}: {objective.metric}`.",
                (objective.direction,),
            )


def check(spec: Spec, own: Collection[str] = ()) -> None:
    """Refuses bad values, and parameters that would have no effect."""
    parameters = [p for p in spec.space.parameters.values() if p.name in DEFAULTS.keys() - set(own)]
    for parameter in parameters:
        _check_values(parameter)
    for parameter in parameters:
        if needs := _OPTIONS[parameter.name].needs:
            _check_effect(parameter, spec.space, *needs)


def extremes(parameter: Parameter) -> list[Any]:
    """A range's two ends, or all of a list of choices."""
    domain = parameter.domain
    if isinstance(domain, Range):
        return [domain.nearest(end) for end in (domain.low, domain.high)]
    return list(domain.values())


def _check_values(parameter: Parameter) -> None:
    default, rule, _ = _OPTIONS[parameter.name]
    for value in extremes(parameter):
        if not (rule.accepts(value) or (value is None and default is None)):
            cure = did_you_mean(str(value).lower(), rule.names)
            raise InputError(
                f"expected {rule.expected}, got {value!r}. {cure}".rstrip(),
                ("params", parameter.name),
            )


def _check_effect(parameter: Parameter, space: Space, chooser: str, users: tuple[str, ...]) -> None:
    beside = set(_choices_beside(parameter, space, chooser))
    # A fixed optimizer setting may outlive a change of optimizer. A schedule's setting with no
    # schedule is nearly always a forgotten `schedule`.
    if beside and not beside & set(users) and (parameter.swept or chooser == "schedule"):
        raise InputError(
            f"this has no effect with {chooser} {' or '.join(sorted(beside))}. "
            f"Remove it, or set {chooser} to {' or '.join(users)}.",
            ("params", parameter.name),
        )
    if parameter.swept and (idle := beside - set(users)):
        kept = ", ".join(user for user in users if user in beside)
        raise InputError(
            f"this has no effect with {chooser} {' or '.join(sorted(idle))}, so those trials would "
            f"repeat each other. Add `when: {{{chooser}: [{kept}]}}`.",
            ("params", parameter.name),
        )


def _choices_beside(parameter: Parameter, space: Space, chooser: str) -> Iterator[str]:
    """The values that `chooser` can have in a trial where `parameter` is active."""
    if chooser not in space.parameters:
        yield DEFAULTS[chooser]
        return
    candidates = {chooser: extremes(space.parameters[chooser])}
    waiting = [parameter, space.parameters[chooser]]
    while waiting:
        for name, named in waiting.pop().when.items():
            candidates[name] = [*candidates.get(name, extremes(space.parameters[name])), *named]
            waiting.append(space.parameters[name])
    for values in product(*candidates.values()):
        chosen = dict(zip(candidates, values, strict=True))
        point = space.configuration(lambda other: chosen.get(other.name))  # noqa: B023 (called at once)
        if parameter.name in point:
            yield point.get(chooser, DEFAULTS[chooser])
