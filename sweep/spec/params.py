"""The `params` and `start_with` sections of a sweep file, checked and turned into a Space."""

import math
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from sweep.errors import InputError, Key, did_you_mean, suggest
from sweep.spec.domains import Choice, Domain, Range, canonical, is_number
from sweep.spec.space import Parameter, Params, Space

_KINDS = ("value", "choice", "float", "int")
_KEYS = (*_KINDS, "log", "step", "when")
_FOREIGN_BOUNDS = (("min", "max"), ("low", "high"))  # as other tools write a range
_LARGEST_INTEGER = 2**53  # Optuna keeps numbers as floats


def parse_space(section: Params) -> Space:
    domains = {name: _domain(entry, ("params", name)) for name, entry in section.items()}
    parameters = {
        name: Parameter(name, domains[name], _conditions(entry, domains, ("params", name, "when")))
        for name, entry in section.items()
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


def parse_start(point: Params, space: Space, key: Key) -> Params:
    """A point of `start_with`, in the space's own spelling."""
    pinned = {}
    for name, value in point.items():
        if name not in space.parameters:
            raise InputError(f"no such parameter. {suggest(name, space.parameters)}", (*key, name))
        domain = space.parameters[name].domain
        try:
            pinned[name] = domain.spelling(value)
        except LookupError:
            raise InputError(
                f"{value} lies outside this parameter's values ({domain}). Widen them in params.",
                (*key, name),
            ) from None
    fixed = {n: next(p.domain.values()) for n, p in space.parameters.items() if not p.swept}
    for name in pinned:
        parameter = space.parameters[name]
        if not parameter.is_active(fixed | pinned):
            raise InputError(
                f"it is active only when {describe_conditions(parameter)}. "
                "Give that in this point too, or leave it out.",
                (*key, name),
            )
    return pinned


def describe_conditions(parameter: Parameter) -> str:
    return " and ".join(
        f"{name} is {' or '.join(map(str, values))}" for name, values in parameter.when.items()
    )


def _domain(entry: Any, key: Key) -> Domain:
    if not isinstance(entry, dict):
        return _choice(entry if isinstance(entry, list) else [entry], key)
    if bounds := next((ends for ends in _FOREIGN_BOUNDS if entry.keys() >= set(ends)), None):
        low, high = (entry[end] for end in bounds)
        kind = "int" if type(low) is type(high) is int and high > 1 else "float"
        raise InputError(f"a range is written {{{kind}: [{low}, {high}]}}.", key)
    for name in entry:
        if name not in _KEYS:
            raise InputError(
                f"unknown key. {suggest(name, _KEYS)} A fixed mapping is written {{value: ...}}.",
                (*key, name),
            )
    kinds = [kind for kind in _KINDS if kind in entry]
    if len(kinds) != 1:
        raise InputError("give exactly one of value, choice, float and int.", key)
    kind = kinds[0]
    if kind in ("float", "int"):
        return _range(entry, kind, key)
    if "log" in entry or "step" in entry:
        raise InputError(f"log and step belong to a float or int range, not to a {kind}.", key)
    return _choice([entry["value"]] if kind == "value" else entry["choice"], key)


def _choice(values: Any, key: Key) -> Choice:
    if not isinstance(values, list) or not values:
        raise InputError(
            "a choice needs a list of at least one value. A fixed list is written {value: [...]}.",
            key,
        )
    return Choice({canonical(value): value for value in values})


def _range(entry: Params, kind: str, key: Key) -> Range:
    bounds, log, step = entry[kind], entry.get("log", False), entry.get("step")
    integer = kind == "int"
    if not (isinstance(bounds, list) and len(bounds) == 2 and all(map(_is_finite, bounds))):
        raise InputError(f"a range is two finite numbers, [low, high], got {bounds}.", key)
    low, high = bounds
    if low > high:
        raise InputError(f"a range goes from low to high, got {bounds}. Try {[high, low]}.", key)
    if not isinstance(log, bool):
        raise InputError(f"log is true or false, got {log}.", key)
    if log and low <= 0:
        start = "1" if integer else "1e-5"
        raise InputError(
            f"a log range must start above 0, got {low}. Try [{start}, {max(high, 1)}].", key
        )
    if step is not None and not (_is_finite(step) and step > 0):
        raise InputError(f"step must be a number above 0, got {step}.", key)
    if log and step is not None:
        raise InputError("a range takes log or step, not both. List the values instead.", key)
    if not integer:
        return Range(float(low), float(high), False, log, step)
    if any(n != int(n) or abs(n) > _LARGEST_INTEGER for n in (low, high, step or 1)):
        raise InputError("an int range takes whole numbers up to 2^53. Try float instead.", key)
    return Range(int(low), int(high), True, log, int(step or 1))


def _is_finite(value: Any) -> bool:
    return is_number(value) and -math.inf < value < math.inf


def _conditions(entry: Any, domains: dict[str, Domain], key: Key) -> dict[str, list[Any]]:
    when = entry.get("when", {}) if isinstance(entry, dict) else {}
    if not isinstance(when, dict):
        raise InputError("write a condition as {parameter: value} or {parameter: [values]}.", key)
    for name in when:
        if name not in domains:
            raise InputError(f"no such parameter. {suggest(name, domains)}", (*key, name))
    return {name: _named_values(when[name], domains[name], (*key, name)) for name in when}


def _named_values(wanted: Any, domain: Domain, key: Key) -> list[Any]:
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
