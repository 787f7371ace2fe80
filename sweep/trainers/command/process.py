"""A running program: its own process group, and one stream for all that it prints."""

import os
import select
import signal
import subprocess
import time
import traceback
import tty
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from sweep.trainers.command.copier import CHUNK_BYTES, Copier
from sweep.worker.lifeline import GroupGuard, descendants_of, kill_tree


class Process:
    def __init__(self, guard: GroupGuard, copier: Copier, terminal: bool) -> None:
        """C and most languages hold their output back from a pipe, but not from a `terminal`."""
        self._guard, self._copier = guard, copier
        source, self._their_end = os.openpty() if terminal else os.pipe()
        if terminal:
            tty.setraw(self._their_end)
        self._output = copier.begin(source)
        self._popen: subprocess.Popen[bytes] | None = None
        self._pid: int | None = None
        self._status: int | None = None
        self._descendants: list[psutil.Process] = []
        self.is_drained = False

    def execute(self, arguments: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> None:
        self._popen = subprocess.Popen(
            arguments,
            cwd=cwd,
            env=environment,
            stdout=self._their_end,
            stderr=self._their_end,
            start_new_session=True,
        )
        self._adopt(self._popen.pid)

    def fork(self, run: Callable[[], NoReturn]) -> None:
        if pid := os.fork():
            self._adopt(pid)
            return
        try:
            os.setsid()
            os.dup2(self._their_end, 1)
            os.dup2(self._their_end, 2)
            run()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    @property
    def status(self) -> int | None:
        """None while it runs, and negative for a signal."""
        if self._popen:
            return self._popen.poll()
        if self._status is None and self._pid:
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status

    @property
    def has_ended(self) -> bool:
        return self.is_drained and self.status is not None

    def read(self, timeout: float) -> bytes:
        """More of what it has printed, which is logged already, or nothing after `timeout`."""
        if self.is_drained:
            time.sleep(timeout / 10)  # it is about to exit, or has closed its output
            return b""
        if not select.select([self._output], [], [], timeout)[0]:
            return b""
        chunk = os.read(self._output, CHUNK_BYTES)
        self.is_drained = not chunk
        return chunk

    def ask_to_stop(self) -> None:
        assert self._pid
        # Noted now: those that left its group cannot be found once it has gone.
        self._descendants = descendants_of(self._pid)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGTERM)

    def close(self) -> None:
        """Ends the program and whatever it left running."""
        if self._pid is None:
            os.close(self._their_end)
        else:
            kill_tree(self._pid, self._descendants)
            while self.status is None:
                time.sleep(0.002)
            self._guard.hold(None)
        self._copier.end(self._output)

    def _adopt(self, pid: int) -> None:
        self._pid = pid
        self._guard.hold(pid)
        os.close(self._their_end)
