"""A server that loads the trainer's libraries once, then forks workers for loky.

It is the standard library's fork server, started our own way: one for each run, with its own
environment and log, and without importing the caller's main module again.
"""

import gc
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
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sweep.internals.multiprocessing import ForkClient, serve_forks, start_quiet_tracker
from sweep.pools.resources import Resources
from sweep.store.paths import WORKERS_LOG_HEADING
from sweep.trainers import trainer_module
from sweep.worker.lifeline import guard
from sweep.worker.observer import observe_preloading
from sweep.worker.setup import Setup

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
        """The surroundings of this process."""
        path = [os.path.abspath(entry) for entry in sys.path]  # noqa: PTH100
        return cls(dict(os.environ), Path.cwd(), path)


class ForkServer:
    """Starts a server for the workers that `resources` plans. Its `client` asks it for forks."""

    def __init__(self, setup: Setup, resources: Resources, surroundings: Surroundings) -> None:
        self.setup, self.resources = replace(setup, gpus=resources.gpus_each), resources
        # GPUs that are hidden are hidden from what the server preloads too.
        hiding = {} if resources.gpus_each else resources.worker_variables(0)
        start_quiet_tracker()
        # A socket's path must be short, which TMPDIR need not be.
        self._folder = tempfile.mkdtemp(prefix="sweep-", dir="/tmp")
        address = f"{self._folder}/fork"
        alive, self._alive = os.pipe()
        lifeline, self._lifeline = os.pipe()
        self.client = ForkClient(address, self._alive)
        with (
            socket.socket(socket.AF_UNIX) as listener,
            setup.paths.workers_log.open("ab") as log,
            tempfile.TemporaryFile() as orders,
        ):
            log.write(b"" if log.tell() else WORKERS_LOG_HEADING)
            log.flush()
            listener.bind(address)
            listener.listen()
            descriptors = (listener.fileno(), alive, lifeline)
            pickle.dump(surroundings.path, orders)
            pickle.dump((self.setup, self._folder, self.client.key, *descriptors), orders)
            orders.seek(0)
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", _BOOT],
                stdin=orders,
                stdout=log,
                stderr=log,
                cwd=surroundings.folder,
                env=resources.defaults(setup.spec.nodes) | surroundings.environment | hiding,
                pass_fds=descriptors,
                start_new_session=True,
            )
        os.close(alive)
        os.close(lifeline)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def was_terminated(self) -> bool:
        """Whether the server got SIGTERM, or does within a moment."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.2)
        return self._process.returncode == -signal.SIGTERM

    def close(self) -> None:
        """Ends the server. Its forks have lifelines of their own."""
        os.close(self._lifeline)
        os.close(self._alive)
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


def serve(setup: Setup, folder: str, key: bytes, listener: int, alive: int, lifeline: int) -> None:
    """The server's whole life. The last three arguments are descriptors that it inherits."""
    guard(lifeline, remove=Path(folder))
    import sweep.worker.process  # noqa: F401 (so that every fork has it)

    try:
        observe_preloading(setup)
        trainer_module(setup.spec).preload(setup)
    except Exception:
        traceback.print_exc()  # each worker meets the same error, and reports it properly
    gc.freeze()
    gc.enable()
    serve_forks(listener, alive, key)
