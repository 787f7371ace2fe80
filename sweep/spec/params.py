"""The `params` and `start_with` sections of a sweep file, checked and turned into a Space."""

import math
from collections.abc import Collection
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from sweep.errors import InputError, Key, did_you_mean, suggest
from sweep.spec.document import one_line_yaml
from sweep.spec.domains import Choice, Domain, Range, canonical
from sweep.spec.options import Section, parse_options
from sweep.spec.space import Parameter, Params, Space

_KINDS = ("value", "choice", "float", "int")
_FOREIGN_BOUNDS = (("min", "max"), ("low", "high"))  # as other tools write a range
_A_CHOICE = "a list of at least one value (a fixed list is written {value: [...]})"
_LARGEST_INTEGER = 2**53  # Optuna keeps numbers as floats

_Number = int | FiniteFloat
_Bounds = Annotated[
    list[_Number], Field(min_length=2, max_length=2, description="two finite numbers, [low, high]")
]


class _LongForm(Section):
    """One parameter as a mapping. A bare value or list is short for `value` or `choice`."""

    log: bool = Field(False, description="true or false")
    step: _Number | None = Field(None, gt=0, description="a number above 0")
    when: Params = Field({}, description="{parameter: value} or {parameter: [values]}")
    value: Any = None
    choice: list[Any] = Field([], min_length=1, description=_A_CHOICE)
    float: _Bounds = []
    int: _Bounds = []


def parse_space(section: Params) -> Space:
    """The space that the `params` section describes. Raises InputError at its first fault."""
    forms = {name: _long_form(entry, ("params", name)) for name, entry in section.items()}
    domains = {name: _domain(form, ("params", name)) for name, form in forms.items()}
    parameters = {
        name: Parameter(name, domains[name], _conditions(form, domains, ("params", name, "when")))
        for name, form in forms.items()
    }
    try:
        TopologicalSorter({name: p.when for name, p in parameters.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise InputError(
            f"these conditions form a circle: {' -> '.join(cycle)}. Remove one `when`.",
            ("params", cycle[0], "when"),
        ) from None
    return Space(parameters)


def parse_start(start: Params, space: Space, key: Key) -> Params:
    """Checks `start`, the configuration of `start_with` at `key`, and spells it as `space` does."""
    _check_names(start, space.parameters, key)
    pinned = {}
    for name, value in start.items():
        domain = space.parameters[name].domain
        try:
            pinned[name] = domain.spelling(value)
        except LookupError:
            raise InputError(
                f"{value} lies outside this parameter's values ({domain}). Widen them in params.",
                (*key, name),
            ) from None
    for name in pinned:
        parameter = space.parameters[name]
        if not parameter.is_active(space.fixed | pinned):
            raise InputError(
                f"it is active only when {describe_conditions(parameter)}. "
                "Give that in this configuration too, or leave it out.",
                (*key, name),
            )
    return pinned


def describe_conditions(parameter: Parameter) -> str:
    """When the parameter is active, in words: "optimizer is sgd or momentum"."""
    return " and ".join(
        f"{name} is {' or '.join(map(str, values))}" for name, values in parameter.when.items()
    )


def _check_names(given: Params, parameters: Collection[str], key: Key) -> None:
    for name in given:
        if name not in parameters:
            raise InputError(f"no such parameter. {suggest(name, parameters)}", (*key, name))


def _long_form(entry: Any, key: Key) -> _LongForm:
    if not isinstance(entry, dict) or (entry and not any(isinstance(k, str) for k in entry)):
        entry = {"choice" if isinstance(entry, list) else "value": entry}
    if bounds := next((ends for ends in _FOREIGN_BOUNDS if entry.keys() >= set(ends)), None):
        low, high = (entry[end] for end in bounds)
        kind = "int" if type(low) is type(high) is int and high > 1 else "float"
        raise InputError(f"a range is written {{{kind}: [{low}, {high}]}}.", key)
    for name in entry:
        if name not in _LongForm.model_fields:
            cure = f"A fixed mapping is written {{value: {one_line_yaml(entry):.200}}}."
            cure = f"{suggest(str(name), _LongForm.model_fields)} {cure}"
            raise InputError(f"unknown key. {cure}", (*key, str(name)))
    if len(entry.keys() & _KINDS) != 1:
        raise InputError("give exactly one of value, choice, float and int.", key)
    return parse_options(_LongForm, entry, key)


def _domain(form: _LongForm, key: Key) -> Domain:
    if form.float or form.int:
        return _range(form, key)
    if form.model_fields_set & {"log", "step"}:
        raise InputError("log and step belong to a float or int range. Remove them here.", key)
    return Choice({canonical(value): value for value in form.choice or [form.value]})


def _range(form: _LongForm, key: Key) -> Range:
    bounds, log, step, integer = form.int or form.float, form.log, form.step, bool(form.int)
    low, high = bounds
    if low > high:
        raise InputError(f"a range goes from low to high, got {bounds}. Try {[high, low]}.", key)
    if log and low <= 0:
        start = "1" if integer else "1e-5"
        raise InputError(
            f"a log range must start above 0, got {low}. Try [{start}, {max(high, 1)}].", key
        )
    if log and step is not None:
        raise InputError("a range takes log or step, not both. List the values instead.", key)
    if not integer:
        return Range(float(low), float(high), False, log, step)
    if any(n != int(n) or abs(n) > _LARGEST_INTEGER for n in (low, high, step or 1)):
        raise InputError("an int range takes whole numbers up to 2^53. Try float instead.", key)
    return Range(int(low), int(high), True, log, int(step or 1))


def _conditions(form: _LongForm, domains: dict[str, Domain], key: Key) -> dict[str, list[Any]]:
    _check_names(form.when, domains, key)
    return {name: _named_values(v, domains[name], (*key, name)) for name, v in form.when.items()}


def _named_values(wanted: Any, domain: Domain, key: Key) -> list[Any]:
    """The values of `domain` that a condition names, as one value or as a list of them."""
    if domain.size == math.inf:
        raise InputError("a condition needs a choice or a stepped range to look at.", key)
    with suppress(LookupError):
        return [domain.spelling(wanted)]  # a list may itself be one choice
    texts = [str(value) for value in domain.values()] if isinstance(domain, Choice) else []
    found = []
    for value in wanted if isinstance(wanted, list) else [wanted]:
        try:
            found.append(domain.spelling(value))
        except LookupError:
            # A choice that was edited away is harmless, but a misspelt one is not.
            if isinstance(value, str) and (cure := did_you_mean(value, texts)):
                raise InputError(f"it is never {value}. {cure}", key) from None
    if not found:
        raise InputError(f"it is never {wanted}. Its values are {domain}.", key)
    return found
