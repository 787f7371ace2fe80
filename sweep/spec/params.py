"""The `params` and `start_with` sections of a sweep file, checked and turned into a Space."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from sweep.errors import InputError, Key, did_you_mean, suggest
from sweep.spec.document import one_line_yaml
from sweep.spec.domains import Choice, Domain, Range, canonical, outline
from sweep.spec.expressions import QUOTE_IT, parse_expression
from sweep.spec.options import Section, parse_options
from sweep.spec.space import Conditions, Derived, Parameter, Params, Space, describe_conditions

_KINDS = ("value", "choice", "float", "int", "expr")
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
    expr: str = Field("", min_length=1, description="an expression, such as 4 * width")
    float: _Bounds = []
    int: _Bounds = []


def parse_space(section: Params, constraints: Sequence[str] = ()) -> Space:
    """The space that `params` and `constraints` describe. Raises InputError at its first fault."""
    forms = {name: _long_forms(entry, ("params", name)) for name, entry in section.items()}
    formulas = {n: form for n, each in forms.items() for form in each.values() if form.expr}
    domains = {
        name: {key: _domain(form, key) for key, form in each.items()}
        for name, each in forms.items()
        if name not in formulas
    }
    # None for those that a condition cannot look at.
    parents = {name: domains.get(name, {}).get(("params", name)) for name in section}
    parameters, derived = {}, {}
    for name, each in forms.items():
        whens = {key: _conditions(form, parents, (*key, "when")) for key, form in each.items()}
        if name in formulas:
            expression = parse_expression(formulas[name].expr, section, ("params", name, "expr"))
            derived[name] = Derived(expression, whens["params", name])
        else:
            cases = [Parameter(name, domains[name][key], whens[key]) for key in each]
            parameters[name] = cases[0] if parents[name] else _with_alternatives(cases)
    graph = {n: {k for case in each.cases for k in case.when} for n, each in parameters.items()}
    graph |= {name: {*each.when, *each.expression.names} for name, each in derived.items()}
    try:
        derived = {n: derived[n] for n in TopologicalSorter(graph).static_order() if n in derived}
    except CycleError as error:
        cycle = error.args[1]
        part = "expr" if cycle[0] in derived else "when"
        raise InputError(
            f"these depend on each other in a circle: {' -> '.join(cycle)}. Remove one `{part}`.",
            ("params", cycle[0], part),
        ) from None
    rules = (parse_expression(t, section, ("constraints", i)) for i, t in enumerate(constraints))
    return Space(parameters, derived, tuple(rules), tuple(section))


def parse_start(start: Params, space: Space, key: Key) -> Params:
    """Checks `start`, the configuration of `start_with` at `key`, and spells it as `space` does."""
    _check_names(start, space.order, key)
    if derived := sorted(start.keys() & space.derived):
        raise InputError("its `expr` gives this a value. Leave it out.", (*key, derived[0]))
    pinned: Params = {}
    for case in space.parents_first:
        name, domain = case.name, case.domain
        if name in start and case.is_active(space.fixed | pinned):
            try:
                pinned[name] = domain.spelling(start[name])
            except LookupError:
                raise InputError(
                    f"{start[name]} lies outside this parameter's values ({domain}). "
                    "Widen them in params.",
                    (*key, name),
                ) from None
    for name in (name for name in start if name not in pinned):
        conditions = (describe_conditions(case.when) for case in space.parameters[name].cases)
        raise InputError(
            f"it is active only when {', or when '.join(conditions)}. "
            "Give that in this configuration too, or leave it out.",
            (*key, name),
        )
    return {name: pinned[name] for name in start}


def is_long_form(item: Any) -> bool:
    """Whether `item` is a mapping that reads as a parameter, and not as one of its values."""
    is_known = isinstance(item, dict) and item.keys() <= _LongForm.model_fields.keys()
    return is_known and len(item.keys() & _KINDS) == 1


def has_alternatives(entry: Any) -> bool:
    """Whether a parameter is written as a list of long forms, each with its own `when`."""
    items = entry if isinstance(entry, list) else []
    return bool(items) and all(is_long_form(item) and "when" in item for item in items)


def _long_forms(entry: Any, key: Key) -> dict[Key, _LongForm]:
    """The parameter's one form, or each of its alternatives, by its place in the file."""
    if not has_alternatives(entry):
        return {key: _long_form(entry, key)}
    forms = {(*key, index): _long_form(item, (*key, index)) for index, item in enumerate(entry)}
    if any(form.expr for form in forms.values()):
        raise InputError("write one `expr` for all, such as `a if opt == 'sgd' else b`.", key)
    return forms


def _with_alternatives(cases: list[Parameter]) -> Parameter:
    name = cases[0].name
    for (first, a), (second, b) in combinations(enumerate(cases), 2):
        if not any(
            set(map(canonical, a.when[parent])).isdisjoint(map(canonical, b.when[parent]))
            for parent in a.when.keys() & b.when.keys()
        ):
            raise InputError(
                f"this and item {first + 1} can apply to the same trial. Make their `when` name "
                "different values of one parameter.",
                ("params", name, second, "when"),
            )
    alternatives = tuple(replace(case, is_alternative=True) for case in cases)
    return Parameter(name, outline([case.domain for case in cases]), {}, alternatives)


def _check_names(given: Params, parameters: Collection[str], key: Key) -> None:
    for name in given:
        if name not in parameters:
            cure = suggest(name, parameters) or "Declare it in `params`, even if it is suggested."
            raise InputError(f"no such parameter. {cure}", (*key, name))


def _long_form(entry: Any, key: Key) -> _LongForm:
    if not isinstance(entry, dict) or (entry and not any(isinstance(k, str) for k in entry)):
        entry = {"choice" if isinstance(entry, list) else "value": entry}
    if bounds := next((ends for ends in _FOREIGN_BOUNDS if entry.keys() >= set(ends)), None):
        low, high = (entry[end] for end in bounds)
        kind = "int" if type(low) is type(high) is int and high > 1 else "float"
        raise InputError(f"a range is written {{{kind}: [{low}, {high}]}}.", key)
    if (
        isinstance(text := entry.get("expr"), str)
        and text.count("(") > text.count(")")
        and None in entry.values()
    ):
        raise InputError(f"cannot read {text!r:.80}. {QUOTE_IT}", (*key, "expr"))
    if isinstance(ends := entry.get("int", entry.get("float")), list) and any(
        isinstance(end, str) and end.isidentifier() for end in ends
    ):
        raise InputError(
            f"expected two finite numbers, [low, high], got {ends!r:.80}. For a bound "
            "that depends on another parameter, give the widest range, and add to `constraints`.",
            key,
        )
    for name in entry:
        if name not in _LongForm.model_fields:
            cure = f"A fixed mapping is written {{value: {one_line_yaml(entry):.200}}}."
            cure = f"{suggest(str(name), _LongForm.model_fields)} {cure}"
            raise InputError(f"unknown key. {cure}", (*key, str(name)))
    if len(entry.keys() & _KINDS) != 1:
        raise InputError("give exactly one of value, choice, float, int and expr.", key)
    form = parse_options(_LongForm, entry, key)
    if entry.keys() & {"log", "step"} and not (form.float or form.int):
        raise InputError("log and step belong to a float or int range. Remove them here.", key)
    return form


def _domain(form: _LongForm, key: Key) -> Domain:
    if form.float or form.int:
        return _range(form, key)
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


def _conditions(form: _LongForm, domains: dict[str, Domain | None], key: Key) -> Conditions:
    _check_names(form.when, domains, key)
    return {name: _named_values(v, domains[name], (*key, name)) for name, v in form.when.items()}


def _named_values(wanted: Any, domain: Domain | None, key: Key) -> list[Any]:
    """The values of `domain` that a condition names, as one value or as a list of them."""
    if domain is None:
        raise InputError(
            "a condition cannot look at an `expr`, or at a parameter with a `when` on each of its "
            "items. Name the parameters that this one depends on.",
            key,
        )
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
