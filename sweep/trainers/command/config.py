"""The sweep file's `config`: a YAML or JSON file, copied for each trial with its parameters in it.

The copy is made from YAML's nodes, not from loaded data. So whatever no parameter replaces keeps
its spelling, quotes and tags, and means to the program's own parser what it meant before.
"""

import copy
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from sweep.errors import InputError, did_you_mean
from sweep.spec.credentials import holds_credential
from sweep.spec.document import yaml_parser
from sweep.spec.space import Params
from sweep.spec.values import json_text, nested, with_point

_TAG = "tag:yaml.org,2002:"
_KEY = ("config",)


class Config:
    """The file at `name`, relative to `base`. With no `name` it is empty, and takes any name."""

    def __init__(self, base: Path, name: str | None) -> None:
        self._name = name
        self.path = base / Path(name).expanduser() if name else None
        self.suffix = ".json" if name and name.lower().endswith(".json") else ".yaml"
        self._root = self._read(self.path) if self.path else _node({})

    def has(self, name: str) -> bool:
        """Whether the file has a place for the parameter `name`."""
        return self.path is None or _path_to(self._root, name) is not None

    def missing(self, name: str) -> InputError:
        """The error for a parameter that has no place in the file."""
        cure = did_you_mean(name, (dotted for dotted, _ in _entries(self._root, "", set())))
        return InputError(
            f"{self._name} has no {name}, so the program may never read it. {cure}".rstrip()
            + " If it does, add the key there, with any value.",
            ("params", name),
        )

    def check_credentials(self) -> None:
        """Raises InputError if the copies would spread a credential."""
        for name, node in _entries(self._root, "", set()):
            if node.tag == f"{_TAG}str" and holds_credential(name.rpartition(".")[2], node.value):
                raise InputError(
                    f"{name} in {self._name} holds a credential, which would be copied into every "
                    "trial's folder. Pass {env.NAME} in the command instead, and set that "
                    "variable. If it is no secret, rename it.",
                    _KEY,
                )

    def text(self, params: Params) -> str:
        """The copy for a trial. A parameter that has no place in the file is left out."""
        settings = nested(params)  # which also refuses names that clash
        root = self._root if self.path else _node(settings)
        for name in sorted(params, key=lambda name: name.count(".")) if self.path else ():
            if (path := _path_to(root, name)) is not None:
                root = _replaced(root, path, params[name])
        yaml, text = yaml_parser(), io.StringIO()
        if self.suffix == ".json":
            data = yaml.constructor.construct_document(root)
            return json_text(data, indent=2, ensure_ascii=False) + "\n"
        yaml.width = 2**30  # a folded line can read differently
        yaml.serialize(root, text)
        return text.getvalue()

    def _read(self, path: Path) -> Node:
        try:
            content = path.read_bytes()
            is_json = self.suffix == ".json"
            root = _node(json.loads(content)) if is_json else yaml_parser().compose(content)
        except OSError as error:
            cause = f"cannot read {self._name}: {error.strerror}."
            raise InputError(f"{cause} Paths are relative to the sweep file.", _KEY) from None
        except (YAMLError, ValueError, RecursionError) as error:
            cause = " ".join(str(error).replace('"<byte string>"', "it").split())
            raise InputError(f"{self._name} is not YAML or JSON: {cause:.300}.", _KEY) from None
        if not isinstance(root, MappingNode):
            raise InputError(f"{self._name} must be a YAML or JSON mapping of settings.", _KEY)
        return root


def _children(node: Node) -> dict[str, Node]:
    """A list's items by their place, or a mapping's values, with those that `<<` brings in."""
    if isinstance(node, SequenceNode):
        return {str(index): item for index, item in enumerate(node.value)}
    own: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, value in node.value if isinstance(node, MappingNode) else ():
        if key.tag != f"{_TAG}merge":
            own[str(key.value)] = value
            continue
        for source in value.value if isinstance(value, SequenceNode) else [value]:
            merged = _children(source) | merged
    return merged | own


def _entries(node: Node, prefix: str, seen: set[int]) -> Iterator[tuple[str, Node]]:
    """Each dotted name with its node. An alias is not followed again."""
    for name, child in _children(node).items():
        yield prefix + name, child
        if id(child) not in seen:
            seen.add(id(child))
            yield from _entries(child, f"{prefix}{name}.", seen)


def _path_to(node: Node, name: str) -> list[str] | None:
    """The keys that lead to a dotted name. A key may itself have dots."""
    children = _children(node)
    if name in children:
        return [name]
    for key, child in children.items():
        if name.startswith(f"{key}.") and (rest := _path_to(child, name[len(key) + 1 :])):
            return [key, *rest]
    return None


def _replaced(node: Node | None, path: list[Any], value: Any) -> Node:
    """A copy of `node` with `value` at `path`. Aliases elsewhere keep what they had."""
    if not path and not (value and isinstance(value, dict) and isinstance(node, MappingNode)):
        return _node(value)
    assert node
    if not path:
        for key, item in value.items():
            node = _replaced(node, [key], item)
        return node
    name, changed = str(path[0]), copy.copy(node)
    child = _replaced(_children(node).get(name), path[1:], value)
    changed.anchor, changed.value = None, list(node.value)
    if isinstance(node, SequenceNode):
        changed.value[int(name)] = child
    elif places := [i for i, (key, _) in enumerate(node.value) if str(key.value) == name]:
        changed.value[places[-1]] = (node.value[places[-1]][0], child)
    else:
        changed.value.append((_node(path[0]), child))
    return changed


def _node(value: Any) -> Node:
    """`value`, written so that YAML 1.1 and 1.2 read it alike."""
    if isinstance(value, dict):
        return MappingNode(f"{_TAG}map", [(_node(k), _node(v)) for k, v in value.items()])
    if isinstance(value, list):
        return SequenceNode(f"{_TAG}seq", list(map(_node, value)), flow_style=True)
    if isinstance(value, str):
        return ScalarNode(f"{_TAG}str", value, style='"')
    text = with_point(json.dumps(value)).replace("Infinity", ".inf").replace("NaN", ".nan")
    return ScalarNode(_TAG + ("null" if value is None else type(value).__name__), text)
