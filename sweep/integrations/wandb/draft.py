"""The sweep file being written: its keys, and the notes that go above them as comments."""

import io
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter

LINE_WIDTH = 96
_WRAPPER = textwrap.TextWrapper(LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
_PLAIN = re.compile(r"[\w+./-][\w ./+=@{}-]*")

Say = Callable[[str], None]  # adds a note above one key of the sweep file


class Draft:
    """A sweep file under way: its `params`, its other `keys`, and notes on both."""

    def __init__(self) -> None:
        self.keys: dict[str, Any] = {}
        self.params: dict[str, Any] = {}
        self._notes: dict[tuple[str, ...], list[str]] = defaultdict(list)

    def note(self, text: str, *key: str) -> None:
        """Says `text` above `key`, or with no key at the top of the file."""
        self._notes[key].append(text)

    def note_unused(self, section: dict[str, Any], used: Collection[str], *key: str) -> None:
        """Names, above `key`, the keys of a W&B `section` that were not `used`."""
        if rest := [f"{name} ({v!s:.200})" for name, v in section.items() if name not in used]:
            self.note(f"Not carried over: {', '.join(rest)}.", *key)

    def noting(self, *key: str) -> Say:
        """A function that adds notes above `key`."""
        return self._notes[key].append

    def text(self) -> str:
        """The sweep file as YAML, with its notes as comments."""
        root = self._section(self.keys, ())
        root["params"] = self._section(self.params, ("params",))
        if isinstance(command := root["command"], CommentedSeq):
            command.fa.set_block_style()
        yaml = YAML()
        yaml.Representer = _Representer
        yaml.width = 2**20  # one entry, one line
        yaml.indent(sequence=4, offset=2)
        out = io.StringIO()
        out.writelines(f"# {line}\n" for line in _wrap(self._notes[()]))
        out.write("\n")
        yaml.dump(root, out)
        return out.getvalue()

    def _section(self, entries: dict[str, Any], key: tuple[str, ...]) -> CommentedMap:
        section = CommentedMap((name, _inline(value)) for name, value in entries.items())
        for name in entries:
            if lines := _wrap(self._notes[*key, name]):
                section.yaml_set_comment_before_after_key(name, "\n".join(lines), 2 * len(key))
        return section


class _Representer(RoundTripRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        # Left to itself, ruamel.yaml writes [?a] bare and reads it back as a mapping.
        style = None if _PLAIN.fullmatch(text) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_representer(type(None), SafeRepresenter.represent_none)


def _inline(value: Any) -> Any:
    if isinstance(value, list | dict):
        value = CommentedSeq(value) if isinstance(value, list) else CommentedMap(value)
        value.fa.set_flow_style()
    return value


def _wrap(notes: Iterable[str]) -> list[str]:
    # Notes quote the user's text, where a line break would end the comment.
    printable = ("".join(c if c.isprintable() else " " for c in note) for note in notes)
    return [line for note in printable for line in _WRAPPER.wrap(note)]
