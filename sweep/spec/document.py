"""YAML text to plain data, within limits, remembering the line of every key."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from sweep.errors import InputError, Key

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 100_000


@dataclass(frozen=True)
class Document:
    path: Path
    content: bytes
    data: Any
    lines: dict[Key, int]

    def line_of(self, key: Key) -> int:
        """The line of `key`, or of the nearest enclosing key that the file has."""
        while key and key not in self.lines:
            key = key[:-1]
        return self.lines.get(key, 1)


class _Constructor(SafeConstructor):
    """Leaves dates as text, since parameters must survive JSON."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the sweep file: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: a sweep file may be at most {MAX_BYTES // 1024} KiB.")
    try:
        _check_limits(path, content)
        yaml = _parser()
        root = yaml.compose(content)
        lines: dict[Key, int] = {}
        _index_lines(path, root, (), lines)
        data = yaml.constructor.construct_document(root) if root else None
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None
    except MarkedYAMLError as error:
        raise _syntax_error(path, error) from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: not valid YAML: {error}.") from None
    return Document(path, content, data, lines)


def _parser() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def _syntax_error(path: Path, error: MarkedYAMLError) -> InputError:
    cure = "Check the indentation and brackets, and quote text that has a colon or braces."
    if "\\t" in error.problem:
        cure = "Indent with spaces, not tabs."
    context = ""
    if error.context and error.context_mark:
        context = f" ({error.context} from line {error.context_mark.line + 1})"
    line = error.problem_mark.line + 1
    return InputError(f"{path}:{line}: not valid YAML: {error.problem}{context}. {cure}")


def _check_limits(path: Path, content: bytes) -> None:
    """Measures the document as its aliases would expand it, without expanding them."""
    anchors: dict[str, tuple[int, int]] = {}  # values and levels that an alias stands for
    opened: list[tuple[str | None, int]] = []
    deepest: list[int] = [0]
    values = 0
    for event in _parser().parse(content):
        where = f"{path}:{event.start_mark.line + 1}"
        if isinstance(event, events.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise InputError(f"{where}: the alias *{event.anchor} contains itself.")
            size, levels = anchors.get(event.anchor, (1, 0))
            values += size
            deepest[-1] = max(deepest[-1], len(opened) + levels)
        elif isinstance(event, events.ScalarEvent):
            # Long text counts for more, or aliases could multiply it without limit.
            size = 1 + len(event.value) // 100
            values += size
            anchors[event.anchor] = (size, 0)
        elif isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, values))
            deepest.append(len(opened))
            values += 1
        elif isinstance(event, events.CollectionEndEvent):
            (anchor, before), depth = opened.pop(), deepest.pop()
            deepest[-1] = max(deepest[-1], depth)
            if anchor:
                anchors[anchor] = (values - before, depth - len(opened))
        if deepest[-1] > MAX_DEPTH:
            raise InputError(f"{where}: a sweep file may nest at most {MAX_DEPTH} levels deep.")
        if values > MAX_VALUES:
            raise InputError(
                f"{where}: a sweep file may hold at most {MAX_VALUES:,} values, aliases expanded."
            )


def _index_lines(path: Path, node: nodes.Node | None, key: Key, lines: dict[Key, int]) -> None:
    if isinstance(node, nodes.SequenceNode):
        for index, item in enumerate(node.value):
            lines[*key, index] = item.start_mark.line + 1
            _index_lines(path, item, (*key, index), lines)
    elif isinstance(node, nodes.MappingNode):
        for name, value in node.value:
            child, line = (*key, str(name.value)), name.start_mark.line + 1
            if child in lines:
                raise InputError(
                    f"{path}:{line}: {name.value} appears twice, on lines {lines[child]} "
                    f"and {line}. Remove one."
                )
            lines[child] = line
            _index_lines(path, value, child, lines)
