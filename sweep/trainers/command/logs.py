"""Following the log files that `metrics: {file: GLOB}` names, within a trial's folder."""

import itertools
import math
import os
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from sweep.store.checkpoints import own_files
from sweep.store.paths import TrialPaths
from sweep.trainers.command.formats import Parser, is_events, parser_for
from sweep.trainers.command.lines import Doubt, Line, read_record, spellings

# For each file, how many rows have been taken, and the checksum of the last of them.
Marks = dict[str, tuple[int, int]]

_EDGE_BYTES = 4096


class _Entry(NamedTuple):
    line: Line
    position: float  # its epoch or else its step, by which several files are kept level
    mark: tuple[int, int]


class _Log:
    """One file, which may grow, be rewritten with more columns, or be replaced."""

    def __init__(self, root: Path, name: PurePath, objectives: list[str]) -> None:
        self.name, self._path = name, root / name
        self._objective, self._spellings = objectives[0], spellings(objectives)
        self.waiting: deque[_Entry] = deque()
        self.has_objective = self.is_numbered = False
        self.changed_at = 0
        self._parser: Parser | None = None
        self._size, self._edges = 0, (b"", b"")
        self._checksums: list[int] = []  # of each row so far
        self._row = 0  # how many rows `_parser` has given

    def read(self, is_last: bool) -> None:
        """Adds the file's new rows to `waiting`."""
        with suppress(FileNotFoundError, PermissionError):
            data = self._new_bytes()
            for record in self._parser.feed(data, is_last) if self._parser else ():
                checksum = zlib.crc32(ascii(sorted(record.items())).encode())
                row, self._row = self._row, self._row + 1
                if self._checksums[row : row + 1] != [checksum]:
                    self._checksums[row:] = [checksum]
                    line = read_record(record, self._spellings)
                    self._keep(line, record.get("step"), (self._row, checksum))

    def skip_to(self, mark: tuple[int, int]) -> None:
        """Drops the rows up to `mark`, unless the file has been replaced since that was made."""
        if self._checksums[mark[0] - 1 : mark[0]] == [mark[1]]:
            self.waiting = deque(entry for entry in self.waiting if entry.mark[0] > mark[0])

    def _keep(self, line: Line, step: object, mark: tuple[int, int]) -> None:
        is_scored = self._objective in line.metrics
        self.has_objective |= is_scored
        self.is_numbered |= line.label is not None
        # Such as Lightning's rows of learning rates, which could belong to either of two epochs.
        if line.label is None and self.is_numbered and not is_scored:
            return
        position = step if line.label is None else line.label
        self.waiting.append(
            _Entry(line, position if isinstance(position, int | float) else 0, mark)
        )

    def _new_bytes(self) -> bytes:
        status = self._path.stat()
        if (status.st_mtime_ns, status.st_size) == (self.changed_at, self._size):
            return b""
        self.changed_at = status.st_mtime_ns
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._size)
            data = file.read() if self._parser else b""
            # Looked at second, so that a rewrite in the meantime is noticed.
            head, tail = self._edges
            was_kept = (head, tail) == (
                os.pread(file.fileno(), len(head), 0),
                os.pread(file.fileno(), len(tail), self._size - len(tail)),
            )
            if not (self._parser and was_kept):
                self._parser = parser_for(self.name, os.pread(file.fileno(), _EDGE_BYTES, 0))
                self._size = self._row = file.seek(0)
                head = tail = b""
                data = file.read() if self._parser else b""
        self._size += len(data)
        self._edges = ((head + data[:_EDGE_BYTES])[:_EDGE_BYTES], (tail + data)[-_EDGE_BYTES:])
        return data


class Logs:
    """The files in the trial's folder `root` that match `glob`, as one series of lines.

    `marks` says which rows have been taken, for a checkpoint to hold.
    """

    def __init__(self, root: Path, glob: str, objectives: list[str]) -> None:
        self._root, self.glob, self._objectives = root, glob, objectives
        self._logs: dict[PurePath, _Log] = {}
        self._latest: tuple[PurePath, float] | None = None  # the objective's source and position
        self.marks: Marks = {}

    @property
    def names(self) -> list[str]:
        """The files that have been found."""
        return [str(name) for name in self._logs]

    def new_lines(self, is_last: bool = False) -> Iterator[Line]:
        """The rows written since the last call. `is_last` says that the program has ended."""
        logs = self._read(is_last)
        # Other files, such as train/ beside validation/, wait for the objective's to catch up.
        others = [log for log in logs if not log.has_objective]
        for log in (log for log in logs if log.has_objective):
            while log.waiting:
                yield from self._level(others, log.waiting[0].position)
                self._check_source(log)
                yield from self._take(log)
        if is_last or self._latest:
            yield from self._level(
                others, self._latest[1] if self._latest and not is_last else math.inf
            )

    def lines_after(self, marks: Marks | None) -> Iterator[Line]:
        """What earlier attempts wrote after `marks`. With None, all of it is passed over."""
        self.marks |= marks or {}
        for log in self._read(is_last=False):
            if mark := self.marks.get(str(log.name)):
                log.skip_to(mark)
            while log.waiting:
                yield from (line for line in self._take(log) if marks is not None)

    def set_aside(self) -> None:
        """Moves away the logs of earlier attempts, which a new one might add to or repeat."""
        logs = [log for log in self._read(is_last=True) if log.waiting]
        move_aside(self._root, [self._root / log.name for log in logs])
        self._logs = {}

    def _read(self, is_last: bool) -> list[_Log]:
        for path in matching_files(self._root, self.glob):
            name = path.relative_to(self._root)
            if name not in self._logs and path.is_file():
                self._logs[name] = _Log(self._root, name, self._objectives)
        for log in self._logs.values():
            log.read(is_last)
        return sorted(self._logs.values(), key=lambda log: (log.changed_at, log.name))

    def _level(self, logs: list[_Log], position: float) -> Iterator[Line]:
        """The rows of `logs` up to `position`, in order. Those of past epochs come too late."""
        while due := [log for log in logs if log.waiting and log.waiting[0].position <= position]:
            log = min(due, key=lambda log: log.waiting[0].position)
            is_late = self._latest is not None and log.waiting[0].position < self._latest[1]
            yield from (line for line in self._take(log) if not is_late)

    def _take(self, log: _Log) -> Iterator[Line]:
        entry = log.waiting.popleft()
        yield entry.line
        self.marks[str(log.name)] = entry.mark

    def _check_source(self, log: _Log) -> None:
        line, position, _ = log.waiting[0]
        if self._objectives[0] not in line.metrics:
            return
        source = log.name.parent if is_events(log.name) else log.name
        if self._latest and self._latest[0] != source and position <= self._latest[1]:
            raise Doubt(f"logged {self._objectives[0]} both in {self._latest[0]} and in {source}")
        self._latest = (source, position)


def matching_files(root: Path, glob: str) -> list[Path]:
    """What matches `glob` in the trial's folder `root`, and was put there by the program."""
    found: list[Path] = []
    with suppress(FileNotFoundError):  # a folder went while it was being listed
        found += root.glob(glob)
    own = set(own_files(TrialPaths(root)))
    return [path for path in found if path in own or not own.isdisjoint(path.parents)]


def move_aside(root: Path, paths: Iterable[Path]) -> None:
    """Moves `paths` into a new folder under `superseded`, in the trial's folder `root`."""
    folders = (TrialPaths(root).superseded / str(number) for number in itertools.count(1))
    aside = next(folder for folder in folders if not folder.exists())
    for path in paths:
        target = aside / path.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
