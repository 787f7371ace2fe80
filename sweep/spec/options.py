"""The one way to check a mapping of options from a sweep file: a pydantic model.

    class Options(Section):
        interval: Count = 5

    options = parse_options(Options, given, ("scheduler", "pbt"))

A fault becomes an InputError that names its key, so that the user is shown the file's line.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from sweep.errors import InputError, Key, suggest

Count = Annotated[int, Field(gt=0)]
Parsed = TypeVar("Parsed", bound="Section")


class Section(BaseModel):
    """A mapping in a sweep file. A field's `description` says what it expects, in an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)
    other_names: ClassVar[Mapping[str, str]] = {}  # what people write, and the key that they mean

    @model_validator(mode="before")
    @classmethod
    def _know_every_key(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                cure = suggest(cls.other_names.get(name, str(name)), cls.model_fields)
                context = {"name": name, "cure": cure}
                raise PydanticCustomError("unknown_key", "unknown key. {cure}", context)
        return given


def parse_options(kind: type[Parsed], given: Any, key: Key = ()) -> Parsed:
    """Checks `given`, which the sweep file has at `key`, against the model `kind`."""
    try:
        return kind.model_validate(given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
    place = (*key, *_written_part(error["loc"], given))
    if error["type"] == "unknown_key":
        raise InputError(error["msg"].rstrip(), (*place, error["ctx"]["name"]))
    field = kind.model_fields.get(str(error["loc"][0])) if error["loc"] else None
    expected = field.description if field else None
    if error["type"] == "missing":
        raise InputError(f"this needs `{error['loc'][-1]}`, {expected or 'which it lacks'}.", place)
    cause = f"expected {expected}" if expected else _cause(error)
    raise InputError(f"{cause}, got {error['input']!r:.80}.", place)


def parse_arguments(kind: type[Parsed], given: dict[str, Any]) -> Parsed:
    """Checks a Python caller's keyword arguments. No line can be shown, so an error names one."""
    try:
        return parse_options(kind, given)
    except InputError as error:
        raise InputError(f"{error.key[0]}: {error}" if error.key else str(error)) from None


def _cause(error: ErrorDetails) -> str:
    if error["type"] in ("model_type", "dict_type"):
        return "expected a mapping, {key: value}"
    if "[key]" in error["loc"]:
        return "a name must be text, so quote it"
    cause = error["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    return cause.replace("greater than or equal to", "at least").replace(
        "less than or equal to", "at most"
    )


def _written_part(location: tuple[Any, ...], data: Any) -> tuple[Any, ...]:
    """The keys in `location`, without the names of union members that pydantic mixes in."""
    key = []
    for part in location:
        keys = range(len(data)) if isinstance(data, list) else data
        if isinstance(data, dict | list) and part in keys:
            key.append(part)
            data = data[part]
    return tuple(key)
