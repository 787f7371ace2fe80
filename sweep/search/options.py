"""Checks a sampler's or scheduler's options against the signature of the class that takes them."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from sweep.errors import InputError, Key, suggest
from sweep.spec.domains import canonical, is_number

Built = TypeVar("Built")

# What a sweep file can give, by the annotation that asks for it.
_KINDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "int": ("a whole number", lambda value: type(value) is int),
    "float": ("a number", is_number),
    "bool": ("true or false", lambda value: isinstance(value, bool)),
    "str": ("text", lambda value: isinstance(value, str)),
    "list[str]": ("a list of names", lambda value: isinstance(value, list)),
}
# Optuna accepts smaller values, and then fails in the middle of a study.
_LEAST = {
    "interval": 1,
    "max_resource": 1,
    "min_resource": 1,
    "n_ei_candidates": 1,
    "n_startup_trials": 0,
    "popsize": 2,
    "prior_weight": 1e-9,
    "reduction_factor": 2,
    "sigma0": 1e-9,
}


def build(kind: Callable[..., Built], options: Mapping[str, Any], key: Key, **ours: Any) -> Built:
    """`kind(**options)`, or an InputError at `key`. `ours` are arguments that are not options."""
    parameters = {n: p for n, p in inspect.signature(kind).parameters.items() if n not in ours}
    for name, value in options.items():
        if name == "seed":
            raise InputError("the study's seed is used. Set `seed` at the top.", (*key, name))
        if name not in parameters:
            known = [name for name, parameter in parameters.items() if _kinds(parameter)]
            raise InputError(f"{key[-1]} has no such option. {suggest(name, known)}", (*key, name))
        _check_value(parameters[name], value, (*key, name))
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in options:
            example = f"{{{key[-1]}: {{{name}: 5}}}}"
            raise InputError(f"this needs the option {name}, as in `{example}`.", key)
    try:
        with warnings.catch_warnings(action="ignore"):
            return kind(**options, **ours)
    except (TypeError, ValueError) as error:
        raise InputError(f"Optuna refused these options: {error}", key) from None


def _kinds(parameter: inspect.Parameter) -> list[tuple[str, Callable[[Any], bool]]]:
    annotation = parameter.annotation
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return [_KINDS[name] for name in text.split(" | ") if name in _KINDS]


def _check_value(parameter: inspect.Parameter, value: Any, key: Key) -> None:
    if value is None and parameter.default is None:
        return
    if not (kinds := _kinds(parameter)):
        raise InputError("this takes a Python object, which a file cannot give. Remove it.", key)
    if not any(accepts(value) for _, accepts in kinds):
        expected = " or ".join(name for name, _ in kinds)
        raise InputError(f"expected {expected}, got {canonical(value)}.", key)
    if is_number(value) and value < (least := _LEAST.get(parameter.name, value)):
        raise InputError(f"expected at least {least}, got {value}.", key)
