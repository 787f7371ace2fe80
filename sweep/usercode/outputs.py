"""What a study knows about which of the project's files its trials write."""

import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from sweep.usercode.startup.sitecustomize import MOST_FILES


class FileList:
    """The labels in the file `path`, to which any process of a run may append."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._labels: set[str] = set()
        self._offset = 0

    def __contains__(self, label: str) -> bool:
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset)
            *lines, unended = file.read().split(b"\0")
            self._offset = file.tell() - len(unended)
            self._labels.update(map(os.fsdecode, lines))
        return label in self._labels

    def add(self, label: str) -> None:
        """Appends `label`, unless it is there."""
        if label not in self:
            with self._path.open("ab") as file:
                file.write(os.fsencode(label) + b"\0")


class Listing:
    """The names that are in `folder` now. Of a very large one, it has those nearest the top."""

    def __init__(self, folder: Path) -> None:
        self._names: dict[Path, set[str]] = {}
        waiting, room = deque([folder]), MOST_FILES
        while waiting and room > 0:
            here = waiting.popleft()
            with suppress(OSError), os.scandir(here) as scan:
                entries = [entry for _, entry in zip(range(room), scan, strict=False)]
                room -= len(entries)
                if room:
                    self._names[here] = {entry.name for entry in entries}
                waiting += (Path(e) for e in entries if e.is_dir(follow_symlinks=False))

    def lacks(self, path: Path) -> bool:
        """Whether the file is known not to have been there."""
        listed = (each for each in (path, *path.parents) if each.parent in self._names)
        return any(each.name not in self._names[each.parent] for each in listed if each.name)
