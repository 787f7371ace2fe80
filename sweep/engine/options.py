"""The parameters that the engine takes. The coordinator imports this, so it stays light."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from random import Random
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from sweep.errors import InputError, did_you_mean, suggest
from sweep.spec.domains import Range
from sweep.spec.drawing import draw_allowed
from sweep.spec.options import Section, parse_options
from sweep.spec.schema import Spec
from sweep.spec.space import Parameter, Space

# Raise this when a fix changes some network's scores. Stored studies are then scored again.
REVISION = 2

_DRAWN = 8  # configurations, whose derived values are checked
_COUNT = Field(gt=0, description="a whole number from 1")
_POSITIVE = Field(gt=0, description="a number above 0")
_NOT_NEGATIVE = Field(ge=0, description="a number from 0 up")
_FRACTION = Field(ge=0, le=1, description="a number from 0 to 1")


class _Settings(Section):
    optimizer: Literal["sgd", "momentum", "adagrad", "rmsprop", "adam", "adamw"] = "adam"
    lr: Annotated[float, _NOT_NEGATIVE] = 0.001
    momentum: Annotated[float | None, _FRACTION] = None
    weight_decay: Annotated[float, _NOT_NEGATIVE] = 0.004
    l2: Annotated[float, _NOT_NEGATIVE] = 0.0
    clip_norm: Annotated[float | None, _POSITIVE] = None
    class_weight: Annotated[
        Literal["balanced"] | dict[Any, Annotated[float, Field(ge=0)]] | None,
        Field(description="balanced, or a mapping of classes to weights from 0 up"),
    ] = None
    batch_size: Annotated[int, _COUNT] = 32
    steps_per_epoch: Annotated[int | None, _COUNT] = None
    patience: Annotated[int | None, _COUNT] = None
    schedule: Literal["constant", "staircase", "half_life", "cosine"] = "constant"
    decay_epochs: Annotated[float, _POSITIVE] = 10
    decay_rate: Annotated[float, _FRACTION] = 0.5
    final_lr: Annotated[float, _NOT_NEGATIVE] = 0.0


# The parameters that have an effect only beside certain choices of another.
_NEEDS = {
    "momentum": ("optimizer", ("sgd", "momentum", "rmsprop")),
    "weight_decay": ("optimizer", ("adamw",)),
    "decay_epochs": ("schedule", ("staircase", "half_life", "cosine")),
    "decay_rate": ("schedule", ("staircase",)),
    "final_lr": ("schedule", ("half_life", "cosine")),
}
DEFAULTS: dict[str, Any] = dict(_Settings())
SHARED_IN_STACK = ("batch_size", "steps_per_epoch", "class_weight")
MAY_DIFFER_IN_STACK = frozenset(DEFAULTS) - {"optimizer", *SHARED_IN_STACK}
MUTABLE = (MAY_DIFFER_IN_STACK - {"schedule", "patience"}) | {"batch_size"}
# Layers and losses have a use for these names too.
_NETWORK_SETTINGS = ("l2", "weight_decay", "momentum", "class_weight")
_OTHER_NAMES = {
    "learning_rate": "Did you mean lr?",
    "epochs": "Set `epochs` at the top. Each trial is scored at its best epoch.",
    "seed": "Set `seed` at the top, and `repeats` for several seeds.",
}


def settings_of(params: Mapping[str, Any], own: Collection[str] = ()) -> dict[str, Any]:
    """Every engine parameter of the trial with these `params`, with the defaults filled in. Those
    that `build` takes as its `own` are left to it.
    """
    filled = DEFAULTS | {k: v for k, v in params.items() if k in DEFAULTS and k not in own}
    if filled["momentum"] is None:
        filled["momentum"] = 0.9 if filled["optimizer"] == "momentum" else 0.0
    return filled


def check_names(spec: Spec, own: Collection[str], takes_any: bool) -> None:
    """Refuses a parameter that reaches nothing that can apply it. `own` are `build`'s arguments,
    and `takes_any` says whether it has `**kwargs`.
    """
    for name in DEFAULTS:
        if name in own and name not in _NETWORK_SETTINGS:
            raise InputError(
                f"{spec.model} takes `{name}`, but only the engine can apply that. Remove the "
                "argument and set it under `params`, or rename it if it means something else.",
                ("params", name) if name in spec.params else ("model",),
            )
    known = {*own, *DEFAULTS}
    known |= {name for each in spec.space.derived.values() for name in each.expression.names}
    for name in spec.params:
        if name not in known and not takes_any:
            cure = _OTHER_NAMES.get(name) or suggest(name, known)
            raise InputError(
                f"neither {spec.model} nor the engine takes this parameter. {cure}",
                ("params", name),
            )


def check(spec: Spec, own: Collection[str] = ()) -> None:
    """Refuses engine parameters with bad values or no effect. It skips `build`'s `own` ones."""
    parameters = [p for p in spec.space.parameters.values() if p.name in DEFAULTS.keys() - set(own)]
    for case in (case for parameter in parameters for case in parameter.cases):
        _check_values(case)
    for name in spec.space.derived.keys() & DEFAULTS.keys() - set(own):
        drawn = (draw_allowed(spec.space, Random(seed), {}) or {} for seed in range(_DRAWN))
        for value in (params[name] for params in drawn if name in params):
            parse_options(_Settings, {name: value}, ("params",))
    for parameter in parameters:
        if needs := _NEEDS.get(parameter.name):
            _check_effect(parameter, spec.space, *needs)


def extremes(parameter: Parameter) -> list[Any]:
    """The values of a parameter that are worth checking: a range's ends, or every choice."""
    domain = parameter.domain
    if isinstance(domain, Range):
        return [domain.nearest(end) for end in (domain.low, domain.high)]
    return list(domain.values())


def _check_values(parameter: Parameter) -> None:
    choices = get_args(_Settings.model_fields[parameter.name].annotation)
    for value in extremes(parameter):
        try:
            parse_options(_Settings, {parameter.name: value}, ("params",))
        except InputError as error:
            cure = did_you_mean(str(value).lower(), [c for c in choices if isinstance(c, str)])
            raise InputError(f"{error} {cure}".rstrip(), error.key) from None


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
    if chooser in space.derived:
        return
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
        active = space.configuration(lambda other: chosen.get(other.name))  # noqa: B023 (called at once)
        if parameter.name in active:
            yield active.get(chooser, DEFAULTS[chooser])
