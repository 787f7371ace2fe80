"""A W&B file's values as W&B reads them, which is by the older rules of YAML 1.1."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML, nodes

from sweep.errors import InputError, Key, suggest
from sweep.integrations.wandb.draft import Draft
from sweep.spec.document import Document, yaml_parser
from sweep.spec.domains import canonical, is_number

# Booleans, octal and base 60. Both W&B and sweep read 5e-4 as a number.
_OLD_SPELLING = re.compile(
    r"[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF|[-+]?0[0-7]+|[-+]?[1-9]\d*(:[0-5]?\d)+"
)
_TAG = "tag:yaml.org,2002:"


def read_source(document: Document, draft: Draft) -> dict[str, Any]:
    """The W&B file's keys. Each value that YAML 1.1 reads differently is noted in `draft`."""
    if not (isinstance(document.data, dict) and "parameters" in document.data):
        raise InputError(_not_a_sweep(document.data), ())
    yaml = yaml_parser()
    root = yaml.compose(document.content)
    for node in _plain_scalars(root):
        if _OLD_SPELLING.fullmatch(node.value):
            value = YAML(typ="safe", pure=True).load(f"%YAML 1.1\n---\n{node.value}")
            draft.note(
                f"W&B reads the unquoted `{node.value}` on line {node.start_mark.line + 1} as "
                f"{canonical(value)}, so this file does too."
            )
            node.tag, node.value = _TAG + type(value).__name__, canonical(value)
    source = yaml.constructor.construct_document(root)
    return {key: value for key, value in source.items() if value is not None}


def mapping(value: Any, example: str, key: Key) -> dict[str, Any]:
    """Checks that the `value` at `key` is a mapping. An error shows the `example`."""
    if not isinstance(value, dict):
        raise InputError(f"expected a mapping such as {example}, got {value!r:.80}.", key)
    return value


def one_of(value: Any, known: Iterable[str], key: Key) -> str:
    """Checks that the `value` at `key` is one of the `known` names."""
    if not isinstance(value, str) or value not in known:
        cause = "missing" if value is None else f"W&B has no {value!r:.80} here"
        raise InputError(f"{cause}. {suggest(str(value or ''), known)}", key)
    return value


def number(
    section: dict[str, Any], name: str, key: Key, default: Any = None, above: float = -math.inf
) -> float:
    """The finite number over `above` that the `section` at `key` has under `name`, or `default`."""
    value = section.get(name, default)
    with suppress(ValueError, OverflowError):
        # Tools that write YAML 1.1 may quote 1e-4.
        value = float(value) if isinstance(value, str) else value
        if is_number(value) and math.isfinite(value) and value > above:
            return value
    wanted = "a number" if above == -math.inf else f"a number above {above}"
    cause = f"missing: add {wanted}" if value is None else f"expected {wanted}, got {value!r:.80}"
    raise InputError(f"{cause}.", (*key, name))


def count(section: dict[str, Any], name: str, key: Key) -> int:
    """The whole number from 1 that the `section` at `key` has under `name`."""
    value = number(section, name, key)
    if value < 1 or value != int(value):
        raise InputError(f"expected a whole number from 1, got {value}.", (*key, name))
    return int(value)


def _not_a_sweep(data: Any) -> str:
    if isinstance(data, dict):
        if "params" in data:
            return "this is a sweep file already. Run it with `sweep run FILE`."
        for name, value in data.items():
            if isinstance(value, dict) and "parameters" in value:
                return f"the W&B sweep lies under `{name}`. Move its keys to the top level."
    return "this is not a W&B sweep, which has the keys `method` and `parameters`."


def _plain_scalars(node: nodes.Node) -> Iterator[nodes.ScalarNode]:
    """Unquoted values, but not keys: a parameter may be called `on`."""
    if isinstance(node, nodes.ScalarNode):
        if node.style is None:
            yield node
        return
    for child in node.value:
        yield from _plain_scalars(child[1] if isinstance(node, nodes.MappingNode) else child)
