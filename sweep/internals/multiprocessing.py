"""The private names of multiprocessing, which let a run have a fork server of its own.

The public one is shared by the whole process, takes the caller's environment and output, and
imports the caller's main module again in every fork.
"""

import io
import os
import sys
from multiprocessing import context, forkserver, popen_forkserver, reduction, resource_tracker, util
from multiprocessing import process as processes
from typing import Any


def serve_forks(listener: int, alive: int, key: bytes) -> None:
    """Forks this process for each request on the socket `listener`, until the pipe `alive` closes.

    From Python 3.14 on, a request must prove that it has `key`, which is the ForkClient's.
    """
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        options["authkey_r"], writing = os.pipe()
        os.write(writing, key)
        os.close(writing)
    forkserver.main(listener, alive, [], **options)


class ForkClient(forkserver.ForkServer):
    """Asks `serve_forks` for forks, at the socket `address`. `alive` is its pipe's other end."""

    def __init__(self, address: str, alive: int) -> None:
        super().__init__()
        self._forkserver_address, self._forkserver_alive_fd = address, alive
        self.key = self._forkserver_authkey = os.urandom(32)  # the length that Python demands

    def ensure_running(self) -> None:
        """Does nothing, since whoever made this client has started the server."""


class ForkContext(context.ForkServerContext):
    """A multiprocessing context whose processes `client` forks. `process` is the latest one."""

    def __init__(self, client: ForkClient) -> None:
        self._client = client
        self.process: context.ForkServerProcess | None = None

    def Process(self, **options: Any) -> context.ForkServerProcess:  # type: ignore[override]
        self.process = context.ForkServerProcess(**options)
        vars(self.process).update(_Popen=_Popen, _client=self._client)
        return self.process


class _Popen(popen_forkserver.Popen):
    _fds: list[int]

    def _launch(self, process: context.ForkServerProcess) -> None:
        client, pickled = vars(process).pop("_client"), io.BytesIO()
        context.set_spawning_popen(self)
        try:
            reduction.dump({}, pickled)  # no preparation, so no second import of __main__
            reduction.dump(process, pickled)
        finally:
            context.set_spawning_popen(None)
        self.sentinel, pipe = client.connect_to_new_process(self._fds)
        self.finalizer = util.Finalize(self, os.close, (self.sentinel,))
        with os.fdopen(pipe, "wb") as file:
            file.write(pickled.getbuffer())
        self.pid = forkserver.read_signed(self.sentinel)


def start_quiet_tracker() -> None:
    """Starts the process that frees semaphores after a kill, without its warning that it does."""
    sys.warnoptions.append("ignore:resource_tracker")  # new interpreters inherit these
    resource_tracker.ensure_running()
    sys.warnoptions.pop()


def become_main_process() -> None:
    """Makes multiprocessing take this fork for a program's first process, with its own tracker."""
    vars(processes)["_parent_process"] = None
    vars(processes.current_process()).update(_name="MainProcess", _identity=(), _parent_pid=None)
    resource_tracker._resource_tracker.__init__()  # type: ignore[misc]
