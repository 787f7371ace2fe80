"""A piece of advice, and the lines of a sweep file that it proposes."""

import io
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML

from sweep.spec.schema import Spec


@dataclass(frozen=True)
class Advice:
    """What the trials show, what to do about it, and the edit that does it."""

    kind: str  # edge, epochs, divergence or seeds
    finding: str
    action: str
    edit: str  # a line for the sweep file


def written_bounds(spec: Spec, name: str) -> list[float]:
    """The bounds of the range `name` as the file has them, so that 1 does not become 1.0."""
    written: Any = spec.params[name]
    return written.get("int") or written["float"]


def parameter_line(spec: Spec, name: str, values: list[Any]) -> str:
    """The file's line for the parameter `name`, with `values` as its bounds or choices."""
    edited: Any = values
    if isinstance(written := spec.params[name], dict):
        edited = written | dict.fromkeys(written.keys() & {"float", "int", "choice"}, values)
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 10**6
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({name: edited}, text)
    return text.getvalue().strip()[1:-1]


def rounded(value: float, digits: int) -> float:
    """`value` to that many significant `digits`, as an integer if it is a small whole number."""
    value = float(f"{value:.{digits}g}")
    return int(value) if value.is_integer() and abs(value) < 1e6 else value
