"""A parameter's value: what JSON can hold, except that a mapping may also have integer keys."""

from typing import Annotated, Any

from pydantic import AfterValidator

PAIRS = "$pairs"  # the only key of a JSON object that stands for a mapping with integer keys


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
