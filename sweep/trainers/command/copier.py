"""A small process that logs what a worker's programs print, and only then passes it to the worker.

A program may print an epoch and save it while its worker lags behind. If the worker were the one
to write the log, its death would lose those lines. The copier outlives it, and a resume reads them
from the log. It runs as a script, on the standard library alone, since each worker starts one.
"""

import os
import select
import socket
import sys
import time
from contextlib import suppress

CHUNK_BYTES = 64 * 1024
_LAST_SECONDS = 5.0  # that it goes on for a process which has escaped being ended


class Copier:
    """The worker's end. It says `begin` and `end` for one program at a time."""

    def __init__(self) -> None:
        from sweep.worker.lifeline import start_detached

        self._control, theirs = socket.socketpair()
        start_detached('"$python" -I -S "$3" <&3 &', "sweep-copier", [__file__], theirs.detach())

    def begin(self, source: int) -> int:
        """Takes over `source`, and copies it to this process's output. Returns a pipe of it."""
        ours, theirs = os.pipe()
        socket.send_fds(self._control, [b"b"], [source, 1, theirs])
        os.close(source)
        os.close(theirs)
        return ours

    def end(self, pipe: int) -> None:
        """Closes `pipe`, and waits for the log to be whole. Raises OSError if it could not be."""
        os.close(pipe)
        self._control.sendall(b"e")
        if not (answer := self._control.recv(1)):
            raise ConnectionError("the process that writes the log has gone")
        if answer[0]:
            raise OSError(answer[0], os.strerror(answer[0]))


def _copy(source: int, log: int, onward: int, control: socket.socket) -> None:
    """Copies until `source` ends, or has no more once the worker has ended the program."""
    watched, timeout, deadline = [source, control.fileno()], None, float("inf")
    # Not `poll`, which macOS does not support for a terminal.
    while (ready := select.select(watched, [], [], timeout)[0]) and time.monotonic() < deadline:
        if control.fileno() in ready:
            watched, timeout, deadline = [source], 0.0, time.monotonic() + _LAST_SECONDS
            if not control.recv(1, socket.MSG_PEEK):  # the worker died, and its program soon will
                timeout = _LAST_SECONDS
            continue
        try:
            chunk = os.read(source, CHUNK_BYTES)
        except OSError:  # how a terminal says that it has ended
            return
        if not chunk:
            return
        write_all(log, chunk)
        with suppress(BrokenPipeError):
            write_all(onward, chunk)


def write_all(descriptor: int, content: bytes) -> None:
    """Writes `content`, in as many pieces as that takes."""
    while content:
        content = content[os.write(descriptor, content) :]


def _serve(control: socket.socket) -> None:
    while descriptors := socket.recv_fds(control, 1, 3)[1]:
        source, log, onward = descriptors
        fault = 0
        try:
            _copy(source, log, onward, control)
        except OSError as error:
            fault = error.errno or 0
        for descriptor in descriptors:
            os.close(descriptor)
        if control.recv(1):
            control.sendall(bytes([fault]))


if __name__ == "__main__":
    _serve(socket.socket(fileno=sys.stdin.fileno()))
