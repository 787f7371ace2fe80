"""YAML text to plain data, within limits, remembering the line of every key."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, nodes
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from sweep.errors import InputError, Key

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 100_000
_TOO_DEEP = f"a sweep file may nest at most {MAX_DEPTH} levels deep."
_TOO_MANY = f"a sweep file may hold at most {MAX_VALUES:,} values, aliases expanded."


@dataclass(frozen=True)
class Document:
    """A YAML file: its bytes, the `data` that they hold, and the line of each key."""

    path: Path
    content: bytes
    data: Any
    lines: dict[Key, int]
    numbers: dict[Key, str]  # as each is written

    def line_of(self, key: Key) -> int:
        """The line of `key`, or of the nearest enclosing key that the file has."""
        while key and key not in self.lines:
            key = key[:-1]
        return self.lines.get(key, 1)


class _Constructor(SafeConstructor):
    """Leaves dates as text, since parameters must survive JSON."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_document(path: Path) -> Document:
    """Reads a YAML file. Raises InputError if it is not valid, or is over a limit."""
    if path.suffix == ".py" or os.path.isdir(path):  # noqa: PTH112 (never raises)
        raise InputError(
            f"{path} is not a sweep file, which is YAML. `sweep run --help` shows one."
        )
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the sweep file: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: a sweep file may be at most {MAX_BYTES // 1024} KiB.")
    try:
        yaml = yaml_parser()
        root = yaml.compose(content)
        lines, numbers = _index(path, root) if root else ({}, {})
        data = yaml.constructor.construct_document(root) if root else None
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None
    except MarkedYAMLError as error:
        raise _syntax_error(path, error) from None
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: not valid YAML: {error}.") from None
    return Document(path, content, data, lines, numbers)


def yaml_parser() -> YAML:
    """A parser that makes only plain data, and leaves dates as text."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def one_line_yaml(mapping: dict[Any, Any]) -> str:
    """`mapping` as a user could write it in a sweep file."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, MAX_BYTES
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(mapping, text)
    return text.getvalue().strip()


def _syntax_error(path: Path, error: MarkedYAMLError) -> InputError:
    cure = "Check the indentation and brackets, and quote text that has a colon or braces."
    if "\\t" in error.problem:
        cure = "Indent with spaces, not tabs."
    context = ""
    if error.context and error.context_mark:
        context = f" ({error.context} from line {error.context_mark.line + 1})"
    line = error.problem_mark.line + 1
    return InputError(f"{path}:{line}: not valid YAML: {error.problem}{context}. {cure}")


def _index(path: Path, root: nodes.Node) -> tuple[dict[Key, int], dict[Key, str]]:
    """A Document's `lines` and `numbers`. The walk follows aliases, so it stops at any limit."""
    numbers: dict[Key, str] = {}
    lines: dict[Key, int] = {}
    values = 0

    def visit(node: nodes.Node, key: Key, ancestors: list[nodes.Node]) -> None:
        nonlocal values
        where = f"{path}:{node.start_mark.line + 1}"
        is_scalar = isinstance(node, nodes.ScalarNode)
        # Long text counts for more, or aliases could multiply it without limit.
        values += 1 + (len(node.value) // 100 if is_scalar else 0)
        if values > MAX_VALUES:
            raise InputError(f"{where}: {_TOO_MANY}")
        if is_scalar:
            if str(node.tag).endswith((":int", ":float")):
                numbers.setdefault(key, node.value)
            return
        if node in ancestors:
            raise InputError(f"{where}: the alias *{node.anchor} contains itself.")
        if len(ancestors) == MAX_DEPTH:
            raise InputError(f"{where}: {_TOO_DEEP}")
        name: str | int
        for index, entry in enumerate(node.value):
            if isinstance(node, nodes.MappingNode):
                written, value = entry
                visit(written, key, [*ancestors, node])  # a key counts, and may be an alias
                name, line = str(written.value), written.start_mark.line + 1
            else:
                name, line, value = index, entry.start_mark.line + 1, entry
            if (*key, name) in lines:
                raise InputError(
                    f"{path}:{line}: {name} appears twice, on lines {lines[*key, name]} "
                    f"and {line}. Remove one."
                )
            lines[*key, name] = line
            visit(value, (*key, name), [*ancestors, node])

    visit(root, (), [])
    return lines, numbers
