"""A server that loads the trainer's libraries once, then forks workers for loky.

It is the standard library's fork server, started our own way: one for each run, with its own
environment and log, and without importing the caller's main module again.
"""

import gc
import io
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from multiprocessing import context, forkserver, popen_forkserver, reduction, resource_tracker, util
from pathlib import Path
from typing import Any, NamedTuple

from sweep.trainers import trainer_module
from sweep.worker.lifeline import guard
from sweep.worker.setup import Setup

_KEY_BYTES = 32
# The collector finds nothing to free during imports, and makes them a third slower.
_BOOT = (
    "import gc, pickle, sys; gc.disable(); sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from sweep.pools.local.forkserver import serve; serve(*pickle.load(sys.stdin.buffer))"
)


class Surroundings(NamedTuple):
    """What workers inherit."""

    environment: dict[str, str]
    folder: Path  # the working directory
    path: list[str]  # sys.path

    @classmethod
    def current(cls) -> "Surroundings":
        path = [os.path.abspath(entry) for entry in sys.path]  # noqa: PTH100
        return cls(dict(os.environ), Path.cwd(), path)


class ForkServer(forkserver.ForkServer):
    def __init__(self, setup: Setup, surroundings: Surroundings) -> None:
        super().__init__()
        _start_quiet_tracker()
        # A socket's path must be short, which TMPDIR need not be.
        self._folder = tempfile.mkdtemp(prefix="sweep-", dir="/tmp")
        self._forkserver_address = f"{self._folder}/fork"
        alive, self._forkserver_alive_fd = os.pipe()
        lifeline, self._lifeline = os.pipe()
        self._forkserver_authkey = os.urandom(_KEY_BYTES)
        with (
            socket.socket(socket.AF_UNIX) as listener,
            setup.paths.workers_log.open("ab") as log,
            tempfile.TemporaryFile() as orders,
        ):
            listener.bind(self._forkserver_address)
            listener.listen()
            descriptors = (listener.fileno(), alive, lifeline)
            pickle.dump(surroundings.path, orders)
            pickle.dump((setup, self._folder, self._forkserver_authkey, *descriptors), orders)
            orders.seek(0)
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", _BOOT],
                stdin=orders,
                stdout=log,
                stderr=log,
                cwd=surroundings.folder,
                env=surroundings.environment,
                pass_fds=descriptors,
                start_new_session=True,
            )
        os.close(alive)
        os.close(lifeline)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def was_terminated(self) -> bool:
        """Whether it got SIGTERM, or does within a moment."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.2)
        return self._process.returncode == -signal.SIGTERM

    def ensure_running(self) -> None:
        """It has been, since it was made."""

    def close(self) -> None:
        os.close(self._lifeline)
        os.close(self._forkserver_alive_fd)
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


class Context(context.ForkServerContext):
    """Lets one loky executor fork from `server`."""

    def __init__(self, server: ForkServer) -> None:
        self._server = server
        self.process: _Process | None = None

    def Process(self, *, target: Any, args: Any) -> "_Process":  # type: ignore[override]
        self.process = _Process(target=target, args=args)
        self.process.server = self._server
        return self.process


class _Process(context.ForkServerProcess):
    server: ForkServer

    @staticmethod
    def _Popen(process_obj: Any) -> "_Popen":
        return _Popen(process_obj)


class _Popen(popen_forkserver.Popen):
    _fds: list[int]

    def _launch(self, process: _Process) -> None:
        server = vars(process).pop("server")
        pickled = io.BytesIO()
        context.set_spawning_popen(self)
        try:
            reduction.dump({}, pickled)  # no preparation, so no second import of __main__
            reduction.dump(process, pickled)
        finally:
            context.set_spawning_popen(None)
        self.sentinel, pipe = server.connect_to_new_process(self._fds)
        self.finalizer = util.Finalize(self, os.close, (self.sentinel,))
        with os.fdopen(pipe, "wb") as file:
            file.write(pickled.getbuffer())
        self.pid = forkserver.read_signed(self.sentinel)


def _start_quiet_tracker() -> None:
    """Python's tracker frees loky's semaphores after a kill. It need not warn that it does."""
    sys.warnoptions.append("ignore:resource_tracker")  # new interpreters inherit these
    resource_tracker.ensure_running()
    sys.warnoptions.pop()


def serve(setup: Setup, folder: str, key: bytes, listener: int, alive: int, lifeline: int) -> None:
    guard(lifeline, remove=Path(folder))
    import sweep.worker.process  # noqa: F401 (so that every fork has it)

    try:
        trainer_module(setup.spec).preload(setup)
    except Exception:
        traceback.print_exc()  # each worker meets the same error, and reports it properly
    gc.freeze()
    gc.enable()
    if sys.version_info >= (3, 14):  # which has each request for a fork prove that it has the key
        reading, writing = os.pipe()
        os.write(writing, key)
        os.close(writing)
        forkserver.main(listener, alive, [], authkey_r=reading)
    else:
        forkserver.main(listener, alive, [])
