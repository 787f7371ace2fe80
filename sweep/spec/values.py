"""A parameter's value: what JSON can hold, except that a mapping may also have integer keys."""

import copy
import json
import re
from collections.abc import Container, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from sweep.errors import RefusedError

PAIRS = "$pairs"  # the only key of a JSON object that stands for a mapping with integer keys
_TEXT_OR_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*"|[\d.]+e')


def _checked(value: Any) -> Any:
    if isinstance(value, dict):
        if not all(isinstance(key, str | int) for key in value):
            raise ValueError("a mapping's keys must be text or whole numbers, so quote the others")
        return {key: _checked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_checked, value))
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError("expected a number, text, true, false, null, a list or a mapping")


Value = Annotated[Any, AfterValidator(_checked)]


def has_integer_key(value: Any) -> bool:
    """Whether JSON would turn a key somewhere in `value` into text."""
    if isinstance(value, dict):
        return any(isinstance(key, int) or has_integer_key(item) for key, item in value.items())
    return isinstance(value, list) and any(map(has_integer_key, value))


def packed(value: Any) -> Any:
    """`value` in a form that JSON keeps whole: `{0: 1}` becomes `{"$pairs": [[0, 1]]}`."""
    if isinstance(value, list):
        return list(map(packed, value))
    if not isinstance(value, dict):
        return value
    if PAIRS in value or any(isinstance(key, int) for key in value):
        return {PAIRS: [[key, packed(item)] for key, item in value.items()]}
    return {key: packed(item) for key, item in value.items()}


def unpacked(mapping: dict[str, Any]) -> dict[Any, Any]:
    """Undoes `packed`, as the `object_hook` of `json.loads`."""
    return dict(mapping[PAIRS]) if PAIRS in mapping else mapping


def owner_of(name: str, parameters: Container[str]) -> str | None:
    """The parameter that is called `name`, or that holds it, as `pair` holds `pair.n`."""
    while name and name not in parameters:
        name = name.rpartition(".")[0]
    return name or None


def look_up(name: str, params: Mapping[str, Any]) -> Any:
    """The value of a parameter, or of a part of one, such as `pair.n`. Raises KeyError."""
    if name in params:
        return params[name]
    owner = owner_of(name, params) or name
    value = params[owner]
    for part in name.removeprefix(f"{owner}.").split("."):
        items = enumerate(value) if isinstance(value, list) else ()
        value = {str(k): v for k, v in (value.items() if isinstance(value, dict) else items)}[part]
    return value


def nested(params: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `params` in which `optimizer.lr` is `lr` within `optimizer`."""
    root: dict[str, Any] = {}
    for name in sorted(params, key=lambda name: name.count(".")):
        *parents, last = name.split(".")
        section = root
        for parent in parents:
            if not isinstance(section := section.setdefault(parent, {}), dict):
                owner = owner_of(".".join(parents), params)
                raise RefusedError(
                    f"this cannot nest within {owner}, which is a value of its own. Rename that "
                    f"one, say to {owner}.name.",
                    ("params", name),
                )
        section[last] = copy.deepcopy(params[name])
    return root


def with_point(number: str) -> str:
    """`1e-08` as `1.0e-08`, since PyYAML takes a number without a point for text."""
    return re.sub(r"^(-?\d+)e", r"\1.0e", number)


def json_text(value: Any, **options: Any) -> str:
    """As `json.dumps`, with numbers that a YAML parser reads as numbers too."""
    return _TEXT_OR_NUMBER.sub(lambda match: with_point(match[0]), json.dumps(value, **options))
