"""The journal: append-only JSON lines, the first of which gives the format.

Only the coordinator writes, always whole lines at the end. A kill can therefore tear only the last
line, which readers ignore and the next coordinator cuts off.
"""

import json
import mmap
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from sweep.errors import InputError, SweepError
from sweep.protocol import Event, RunEvent
from sweep.spec.values import PAIRS, packed, unpacked
from sweep.store.files import replacing
from sweep.store.paths import StudyPaths
from sweep.store.state import State

FORMAT = 2  # which only adds events and fields to format 1
_ENCODER = json.JSONEncoder(separators=(",", ":"))
_PAIRS = f'"{PAIRS}":'.encode()

_HEADER = _ENCODER.encode({"format": FORMAT})


def _parse(line: bytes) -> Any:
    if _PAIRS in line:
        return json.loads(line, object_hook=unpacked)
    try:
        return from_json(line)
    except ValueError:  # the quick parser refuses some that Python writes, such as lone surrogates
        return json.loads(line)


def last_run(path: Path) -> RunEvent | None:
    """The journal's latest `run` event, found without reading the rest."""
    with (
        suppress(OSError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        start = content.rfind(b'\n{"event":"run"', 0, content.rfind(b"\n")) + 1
        return _parse(content[start : content.find(b"\n", start)]) if start else None
    return None


class JournalReader:
    """Folds a journal into `state`. Each `catch_up` reads only what is new."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = State()
        self.offset = 0
        self._lines = 0

    def catch_up(self) -> State:
        """Folds in the lines that have been added, and returns the state."""
        if not self.path.exists():
            return self.state
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                try:
                    self._read(_parse(line))
                except (ValueError, LookupError, TypeError, AttributeError, AssertionError):
                    raise InputError(
                        f"{self.path}:{self._lines + 1}: the journal is damaged at this line, and "
                        "was left untouched. Restore it from a copy, or start again with --fresh."
                    ) from None
                self._lines += 1
                self.offset += len(line)
        return self.state

    def _read(self, event: Any) -> None:
        if self._lines:
            self.state.apply(event)
        elif event["format"] > FORMAT:
            raise InputError(
                f"{self.path} has format {event['format']}, from a newer sweep; this one reads "
                f"format {FORMAT}. It was left untouched. Upgrade sweep."
            )


class Journal:
    """The writer. Events change `state` at once, and reach the file at the next `flush`."""

    def __init__(self, path: Path | None) -> None:
        """With no path it is a rehearsal, and writes nothing."""
        reader = JournalReader(path) if path else None
        self.state = reader.catch_up() if reader else State()
        self._path = path
        self._size = reader.offset if reader else 0
        self._unwritten = [] if self._size else [_HEADER]
        self._descriptor: int | None = None

    def record(self, event: Event) -> None:
        """Applies an event to the state, and queues it for the file."""
        self.state.apply(event)
        is_plain = event["event"] == "epoch" and PAIRS not in event["metrics"]  # nearly all are
        self._unwritten.append(_ENCODER.encode(event if is_plain else packed(event)))

    def flush(self) -> None:
        """Writes the queued events. Raises SweepError if the journal was taken from under it."""
        if not (self._unwritten and self._path):
            return
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            os.ftruncate(self._descriptor, self._size)
            if self._size:  # all that format 1 needs to become this one
                os.pwrite(self._descriptor, _HEADER.encode(), 0)
        is_new = not self._size
        content = ("\n".join(self._unwritten) + "\n").encode()
        self._descriptor = self._reclaim(self._path, self._descriptor, len(content))
        # By position, so that trying again after a full disk completes the same bytes.
        written = 0
        while written < len(content):
            written += os.pwrite(self._descriptor, content[written:], self._size + written)
        self._size += written
        self._unwritten.clear()
        if is_new:  # a power cut must not leave trials' folders with no journal
            os.fsync(self._descriptor)

    def sync(self) -> None:
        """Flushes, and waits until the disk has it all."""
        self.flush()
        if self._descriptor is not None:
            os.fsync(self._descriptor)

    def _reclaim(self, path: Path, descriptor: int, pending: int) -> int:
        """The descriptor to write to. An editor or a sync client may have replaced the file."""
        ours = os.fstat(descriptor)
        is_whole = self._size <= ours.st_size <= self._size + pending
        with suppress(FileNotFoundError):
            if is_whole and os.path.samestat(ours, path.stat()):
                return descriptor
        if not (is_whole and StudyPaths(path.parent).lock.exists()):
            raise SweepError(
                f"{path} was overwritten, or its folder removed, during the run. The run stopped, "
                "since it could not record its results."
            )
        content = os.pread(descriptor, self._size, 0)
        if path.exists() and not content.startswith(other := path.read_bytes()):
            path.with_name(f"{path.name}.replaced-{time.time_ns()}").write_bytes(other)
        with replacing(path) as aside:
            aside.write_bytes(content)
        os.close(descriptor)
        return os.open(path, os.O_RDWR)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
