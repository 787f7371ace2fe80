"""Watches which files a worker's trainer reads, and asks the coordinator about each new one.

It asks before every report, so that no score or checkpoint comes of a file that has changed.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from sweep.protocol import OpenedFile
from sweep.usercode.fingerprints import stamp_of
from sweep.usercode.startup import sitecustomize
from sweep.worker.setup import Setup


@cache
def _notebook(*arguments: str) -> sitecustomize.Notebook:
    """This process's one notebook, since an audit hook cannot be removed. A fork inherits it."""
    notebook = sitecustomize.Notebook(*arguments)
    sys.addaudithook(notebook.audit)
    return notebook


def _arguments(setup: Setup) -> list[str]:
    paths = setup.paths
    places = (setup.base.resolve(), paths.trials)
    return list(map(str, (paths.scratch / "preload", paths.written, *places)))


def observe_preloading(setup: Setup) -> None:
    """Starts noting files in the fork server, where `preload` may import the user's modules."""
    if setup.observes and setup.spec.preload:
        _notebook(*_arguments(setup))


class Observer:
    """The files that this worker, its forks and the Python programs that it starts have read."""

    def __init__(self, setup: Setup) -> None:
        self._seen: set[bytes] = set()
        self._unasked: list[OpenedFile] = []
        self._watched = setup.watched
        self._notebook, self._descriptor = None, -1
        if not setup.observes:
            return
        preloaded, *arguments = _arguments(setup)
        with suppress(FileNotFoundError):
            self._take(Path(preloaded).read_bytes())
        self._notebook = _notebook(preloaded, *arguments)
        self._notebook.reads = reads = str(setup.paths.scratch / os.urandom(8).hex())
        self._descriptor = os.open(reads, os.O_RDWR | os.O_CREAT, 0o666)
        self._unended = b""
        startup = str(Path(sitecustomize.__file__).parent)
        os.environ[sitecustomize.VARIABLE] = "\n".join([reads, *arguments])
        os.environ["PYTHONPATH"] = os.pathsep.join(
            filter(None, [startup, os.environ.get("PYTHONPATH")])
        )

    def has_read_trial_files(self) -> bool:
        """Whether the trainer has read from a trial's folder since this was last asked."""
        if self._notebook is None:
            return False
        has_read, self._notebook.has_read_trial_files = self._notebook.has_read_trial_files, False
        return has_read

    def look_at_watched(self) -> None:
        """Notes the files that are read where Python cannot see it, as they are now."""
        for path in self._watched:
            try:
                stamp = stamp_of(path)
            except OSError:
                stamp = (-1, 0, 0)
            self._note([b"0 %d %d %d " % stamp + os.fsencode(path)])

    def new_files(self) -> list[OpenedFile]:
        """The files that have been read since the last call, in a version not seen before."""
        while self._notebook and (chunk := os.read(self._descriptor, 2**16)):
            self._unended = self._take(self._unended + chunk)
        files, self._unasked = self._unasked, []
        return files

    def forget_notes(self) -> None:
        """Empties the notebook between trials, since each program fills it with the same files."""
        if self._notebook and os.lseek(self._descriptor, 0, os.SEEK_CUR):
            self._unasked = self.new_files()
            os.ftruncate(self._descriptor, 0)
            os.lseek(self._descriptor, 0, os.SEEK_SET)

    def _take(self, content: bytes) -> bytes:
        *lines, unended = content.split(b"\0")
        self._note(lines)
        return unended

    def _note(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            if line not in self._seen:
                self._seen.add(line)
                is_import, size, modified, changed, path = line.split(b" ", 4)
                stamp = (int(size), int(modified), int(changed))
                self._unasked.append(OpenedFile(os.fsdecode(path), stamp, is_import == b"1"))
