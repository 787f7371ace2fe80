"""The journal: append-only JSON lines, the first of which gives the format.

Only the coordinator writes, always whole lines at the end. A kill can therefore tear only the last
line, which readers ignore and the next coordinator cuts off.
"""

import json
import os
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from sweep.errors import InputError
from sweep.protocol import Event
from sweep.store.state import State

FORMAT = 1
_ENCODER = json.JSONEncoder(separators=(",", ":"))


class JournalReader:
    """Folds a journal into `state`. Each `catch_up` reads only what is new."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = State()
        self.offset = 0
        self._lines = 0

    def catch_up(self) -> State:
        if not self.path.exists():
            return self.state
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                try:
                    self._read(from_json(line))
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
        self._unwritten = [] if self._size else [_ENCODER.encode({"format": FORMAT})]
        self._descriptor: int | None = None

    def record(self, event: Event) -> None:
        self.state.apply(event)
        self._unwritten.append(_ENCODER.encode(event))

    def flush(self) -> None:
        if not (self._unwritten and self._path):
            return
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
            os.ftruncate(self._descriptor, self._size)
        content = ("\n".join(self._unwritten) + "\n").encode()
        # By position, so that trying again after a full disk completes the same bytes.
        written = 0
        while written < len(content):
            written += os.pwrite(self._descriptor, content[written:], self._size + written)
        self._size += written
        self._unwritten.clear()

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
