"""Makes an Optuna sampler or pruner from the options that a sweep file gives it."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar, Union

from pydantic import Field, create_model

from sweep.errors import InputError, Key
from sweep.spec.options import Section, parse_options

Built = TypeVar("Built")

# The types that a sweep file can give, by their names in Optuna's annotations.
_TYPES = {"int": int, "float": float, "bool": bool, "str": str}
_WORDS = {"int": "a whole number", "float": "a number", "bool": "true or false", "str": "text"}
# Optuna accepts smaller values, and then fails in the middle of a study.
_LEAST: dict[str, float] = {"n_startup_trials": 0, "prior_weight": 1e-9, "sigma0": 1e-9}
_LEAST |= {"n_ei_candidates": 1, "min_resource": 1, "max_resource": 1}
_LEAST |= {"popsize": 2, "reduction_factor": 2}


def build(kind: Callable[..., Built], options: Mapping[str, Any], key: Key, **ours: Any) -> Built:
    """Checks `options` against the signature of the class `kind`, and calls it with them.

    `key` is their place in the sweep file. `ours` are the arguments that a user may not give.
    """
    parameters = inspect.signature(kind).parameters
    fields = {n: field for n, p in parameters.items() if n not in ours and (field := _field(p))}
    for name in options.keys() & (parameters.keys() - fields.keys()):
        if name == "seed":
            raise InputError("the study's seed is used. Set `seed` at the top.", (*key, name))
        message = "this takes a Python object, which a file cannot give. Remove it."
        raise InputError(message, (*key, name))
    parse_options(create_model("Options", __base__=Section, **fields), options, key)
    try:
        with warnings.catch_warnings(action="ignore"):
            return kind(**options, **ours)
    except (TypeError, ValueError) as error:
        raise InputError(f"Optuna refused these options: {error}", key) from None


def _field(parameter: inspect.Parameter) -> Any:
    """The type and pydantic field of an option, or None if a sweep file cannot give its value."""
    written = getattr(parameter.annotation, "__name__", str(parameter.annotation))
    if not (names := [name for name in written.split(" | ") if name in _TYPES]):
        return None
    least = _LEAST.get(parameter.name)
    types = [str if n == "str" else Annotated[_TYPES[n], Field(ge=least)] for n in names]
    words = " or ".join(map(_WORDS.__getitem__, names))
    default = ... if parameter.default is parameter.empty else parameter.default
    field = Field(default, description=words if least is None else f"{words} of at least {least}")
    return Union[*types, None] if default is None else Union[*types], field
