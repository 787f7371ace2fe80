"""W&B's `parameters` as `params`."""

from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sweep.errors import InputError, Key
from sweep.integrations.wandb.distributions import NUMERIC, translate_numeric
from sweep.integrations.wandb.draft import Draft, Say
from sweep.integrations.wandb.source import mapping, one_of
from sweep.spec.domains import canonical, is_number
from sweep.spec.mistakes import FOREIGN_RANGE, MAY_BE_FORMULA
from sweep.spec.params import is_long_form, parse_space
from sweep.spec.values import Value

_LISTED = {
    "constant": ("value",),
    "categorical": ("values", "probabilities"),
    "categorical_w_probabilities": ("values", "probabilities"),
}
_DISTRIBUTIONS = _LISTED | NUMERIC
_ENTRY = "{value: 1}, {values: [1, 2]}, {min: 0.0, max: 1.0} or {parameters: {...}}"
_JSON: TypeAdapter[Any] = TypeAdapter(Value)


def add_parameters(source: dict[str, Any], draft: Draft) -> None:
    """Adds `params` to the draft, from `source`, the W&B file's keys."""
    grid = source.get("method") == "grid"
    groups = set()
    for name, entry, key in _flatten(source, ()):
        if name in draft.params:
            raise InputError(f"a nested and a dotted name both give {name}. Rename one.", key)

        say = draft.noting("params", name)
        if (group := key[1]) != name and group not in groups:
            groups.add(group)
            say(
                f"Not exact: W&B passed the nested `{group}` to the program as one mapping. "
                "Here each of its parameters is passed alone, under its dotted name."
            )
        distribution = entry.get("distribution") or _implied_distribution(entry, key)
        one_of(distribution, _DISTRIBUTIONS, (*key, "distribution"))
        draft.note_unused(entry, ("distribution", *_DISTRIBUTIONS[distribution]), "params", name)
        draft.params[name] = _translate(distribution, entry, grid, key, say)
        _check(draft.params[name], key)


def _flatten(group: dict[str, Any], key: Key) -> Iterator[tuple[str, dict[str, Any], Key]]:
    """Each parameter's dotted name, its entry, and its place in the file."""
    key = (*key, "parameters")
    for name, entry in mapping(group.get("parameters"), "{lr: {value: 0.1}}", key).items():
        place = (*key, str(name))
        if "parameters" not in mapping(entry, _ENTRY, place):
            yield ".".join(map(str, place[1::2])), entry, place
        elif len(entry) > 1:
            raise InputError("a group takes `parameters` and no other key. Remove them.", place)
        else:
            yield from _flatten(entry, place)


def _translate(name: str, entry: dict[str, Any], grid: bool, key: Key, say: Say) -> Any:
    """The sweep file's form of a parameter whose `entry` has the distribution `name`."""
    if name in NUMERIC:
        return translate_numeric(name, entry, grid, key, say)
    if name != "constant":
        choices = _as_passed(_choices(entry, key, say), say)
        return {"choice": choices} if any(map(_needs_long_form, choices)) else choices
    if "value" not in entry:
        raise InputError("a constant needs `value`. Add it.", key)
    [value] = _as_passed([entry["value"]], say)
    return {"value": value} if isinstance(value, list | dict) or _needs_long_form(value) else value


def _needs_long_form(value: Any) -> bool:
    """Whether a sweep file would question `value` as a likely mistake, if it stood bare."""
    if isinstance(value, str):
        return bool(MAY_BE_FORMULA.search(value) or FOREIGN_RANGE.fullmatch(value))
    return is_long_form(value)


def _implied_distribution(entry: dict[str, Any], key: Key) -> str:
    if "values" in entry:
        return "categorical"
    if "value" in entry:
        return "constant"
    if not entry.keys() & {"min", "max"}:
        raise InputError(f"expected {_ENTRY}, got {entry!r:.80}.", key)
    return "int_uniform" if type(entry.get("min")) is type(entry.get("max")) is int else "uniform"


def _choices(entry: dict[str, Any], key: Key, say: Say) -> list[Any]:
    values = entry.get("values")
    if not (isinstance(values, list) and values):
        raise InputError(
            f"expected a list such as [1, 2], got {values!r:.80}. One value is written `value`.",
            (*key, "values"),
        )
    _check_json(values, key)
    if "probabilities" in entry:
        values = _possible(values, entry["probabilities"], (*key, "probabilities"), say)
    distinct: dict[str, Any] = {}
    for value in values:
        distinct.setdefault(canonical(int(value) if _is_whole_float(value) else value), value)
    if len(distinct) < len(values):
        say(f"A repeated choice counts once. W&B's list was {canonical(values):.200}.")
    return list(distinct.values())


def _possible(values: list[Any], weights: Any, key: Key, say: Say) -> list[Any]:
    is_list = isinstance(weights, list) and len(weights) == len(values)
    if not (is_list and all(is_number(w) and w >= 0 for w in weights) and any(weights)):
        raise InputError(f"expected a probability for each of the {len(values)} values.", key)
    if len(set(weights)) > 1:
        say(
            f"Not exact: W&B drew {canonical(values)} with probabilities {weights}. Here those "
            "above 0 are equally likely."
        )
    return [value for value, weight in zip(values, weights, strict=True) if weight]


def _as_passed(values: list[Any], say: Say) -> list[Any]:
    """The values as a program gets them: W&B passes 1e6 as 1000000, an integer."""
    floats = [value for value in values if isinstance(value, float)]
    if not (floats and all(map(_is_whole_float, floats))):
        return values
    say(f"W&B passes {floats[0]} as {int(floats[0])}, so this file does too.")
    return [int(value) if isinstance(value, float) else value for value in values]


def _is_whole_float(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer() and abs(value) < 2**53


def _check(translated: Any, key: Key) -> None:
    """Refuses what `run` would, while the line of the W&B file is known."""
    _check_json(translated, key)
    try:
        parse_space({"": translated})
    except InputError as error:
        raise InputError(str(error), key) from None


def _check_json(value: Any, key: Key) -> None:
    try:
        _JSON.validate_python(value, strict=True)
    except ValidationError:
        raise InputError("a value must fit JSON. Quote its keys and drop any tags.", key) from None
