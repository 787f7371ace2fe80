"""The formats of log files: CSV, JSON lines and TensorBoard events, read as they grow."""

import csv
import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any, Protocol

from sweep.trainers.command.lines import NUMBER

Record = dict[str, Any]

_EVENT_HEAD = struct.Struct("<Q4x")  # a length and its checksum
_EVENT_TAIL = 4  # the event's checksum
_PREFIXES = {"val": "val_", "valid": "val_", "validation": "val_", "eval": "eval_", "test": "test_"}
_KERAS_FOLDERS = ("train", "validation")


class Parser(Protocol):
    """Turns one file's bytes, from its start, into records."""

    def feed(self, data: bytes, is_last: bool) -> Iterator[Record]:
        """The records that `data` completes. Half of one is kept until the rest comes."""


def parser_for(name: PurePath, head: bytes) -> Parser | None:
    """The parser for the file `name` that begins with `head`, or None if it is not a log."""
    if is_events(name):
        return _Events(name.parent.name)
    return None if b"\0" in head else _Text()


def is_events(name: PurePath) -> bool:
    """Whether TensorBoard would read a file of this name."""
    return "tfevents" in name.name


class _Text:
    """JSON lines, or a table under a header."""

    def __init__(self) -> None:
        self._unended = b""
        self._header: list[str] = []
        self._delimiter = ","

    def feed(self, data: bytes, is_last: bool) -> Iterator[Record]:
        *lines, self._unended = (self._unended + data + b"\n" * is_last).split(b"\n")
        for line in lines:
            text = line.decode("utf-8-sig", errors="replace").strip("\r ")
            with suppress(ValueError, RecursionError, csv.Error):  # a line that a kill cut short
                if record := json.loads(text) if text.startswith("{") else self._row(text):
                    yield record

    def _row(self, text: str) -> Record:
        if not self._header:
            self._delimiter = max(",\t;", key=text.count)
        cells = [cell.strip() for cell in next(csv.reader([text], delimiter=self._delimiter), [])]
        # A program that resumes may write its header again, as timm does.
        if any(cells) and not any(re.fullmatch(NUMBER, cell, re.I) for cell in cells):
            if not self._header or not set(self._header).isdisjoint(filter(None, cells)):
                self._header = cells
            return {}
        return {name: cell for name, cell in zip(self._header, cells, strict=True) if name and cell}


class _Events:
    """The scalars of one step make a record, whose epoch is the scalar `epoch` if there is one."""

    def __init__(self, folder: str) -> None:
        # Loggers write the same tags in train/ and validation/, or in loss_train/ and loss_val/.
        self._prefix = _PREFIXES.get(folder.rpartition("_")[2].lower(), "")
        self._may_be_keras = folder in _KERAS_FOLDERS
        self._unended = b""
        self._step = -1
        self._epoch: Record = {}  # of that step, once it is known
        self._scalars: Record = {}

    def feed(self, data: bytes, is_last: bool) -> Iterator[Record]:
        for step, tag, value in self._read(data):
            if self._may_be_keras and tag.startswith("epoch_"):  # whose step is its epoch
                yield {"epoch": step, self._name(tag.removeprefix("epoch_")): value}
                continue
            if step != self._step or self._name(tag) in self._scalars:
                yield from self._flush()
                self._step, self._epoch = step, {}
            if tag.rpartition("/")[2] == "epoch":
                self._epoch = {"epoch": value}
                yield from self._flush()
            else:
                self._scalars[self._name(tag)] = value
        if is_last:
            yield from self._flush()

    def _name(self, tag: str) -> str:
        return tag if tag.startswith(self._prefix[:-1]) else self._prefix + tag

    def _flush(self) -> Iterator[Record]:
        scalars, self._scalars = self._scalars, {}
        if scalars:
            yield {"step": self._step} | self._epoch | scalars

    def _read(self, data: bytes) -> Iterator[tuple[int, str, float]]:
        from google.protobuf.message import DecodeError
        from tensorboard.compat.proto.event_pb2 import Event

        data, start = self._unended + data, 0
        while (body := start + _EVENT_HEAD.size) <= len(data):
            end = body + _EVENT_HEAD.unpack_from(data, start)[0]
            if end + _EVENT_TAIL > len(data):
                break
            start = end + _EVENT_TAIL
            with suppress(DecodeError):
                event = Event.FromString(data[body:end])
                for value in event.summary.value:
                    if (number := _scalar(value)) is not None:
                        yield event.step, value.tag, number
        self._unended = data[start:]


def _scalar(value: Any) -> float | None:
    """The number in one of an event's values, unless that is a picture, a histogram or the like."""
    if value.HasField("simple_value"):
        return value.simple_value
    if value.metadata.plugin_data.plugin_name != "scalars":
        return None
    from tensorboard.util.tensor_util import make_ndarray

    return make_ndarray(value.tensor).item()
