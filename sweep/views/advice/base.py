"""A piece of advice, and the lines of a sweep file that it proposes."""

from dataclasses import dataclass
from typing import Any

from sweep.spec.document import one_line_yaml
from sweep.spec.schema import Spec
from sweep.spec.space import Parameter


@dataclass(frozen=True)
class Advice:
    """What the trials show, what to do about it, and the edit that does it."""

    kind: str  # edge, epochs, divergence or seeds
    finding: str
    action: str
    edit: str  # a line for the sweep file


def written_bounds(spec: Spec, case: Parameter) -> list[float]:
    """The bounds of a range as the file has them, so that 1 does not become 1.0."""
    written = _written(spec, case)
    return written.get("int") or written["float"]


def parameter_line(spec: Spec, case: Parameter, values: list[Any]) -> str:
    """The file's line for a parameter, with `values` as the bounds or choices of its `case`."""
    edited: Any = values
    if isinstance(written := _written(spec, case), dict):
        edited = written | dict.fromkeys(written.keys() & {"float", "int", "choice"}, values)
    if case.is_alternative:
        edited = [edited if item is written else item for item in spec.params[case.name]]
    return one_line_yaml({case.name: edited})[1:-1]


def _written(spec: Spec, case: Parameter) -> Any:
    entry, alternatives = spec.params[case.name], spec.space.parameters[case.name].alternatives
    return entry[alternatives.index(case)] if alternatives else entry


def rounded(value: float, digits: int) -> float:
    """`value` to that many significant `digits`, as an integer if it is a small whole number."""
    value = float(f"{value:.{digits}g}")
    return int(value) if value.is_integer() and abs(value) < 1e6 else value
