"""A worker process: loads the trainer once, then trains one assignment after another."""

import ctypes
import faulthandler
import math
import multiprocessing
import os
import select
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

import joblib.externals.loky.process_executor  # noqa: F401 (every fork needs it)
import psutil

from sweep.errors import InputError, SweepError
from sweep.protocol import Assignment, GpuUnusable, Idle, Ready, Refused
from sweep.usercode import importing
from sweep.worker.assignment import train_assignment
from sweep.worker.lifeline import guard
from sweep.worker.setup import Setup
from sweep.worker.trainer import Trainer

LEAK_BYTES = 2**30
_LIBC = ctypes.CDLL(None)
_connection: Connection


class _Link:
    """A Connection with a cheap `poll`, since every report polls."""

    def __init__(self, connection: Connection) -> None:
        self.send, self.recv = connection.send, connection.recv
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)

    def poll(self) -> bool:
        return bool(self._poller.poll(0))


def initialize(
    connection: Connection, lifelines: list[Connection], variables: Mapping[str, str]
) -> None:
    global _connection
    _connection = connection
    os.set_inheritable(connection.fileno(), False)
    for lifeline in lifelines:
        guard(os.dup(lifeline.fileno()))
        lifeline.close()
    os.environ.update(variables)
    # A trainer's own processes start as they would in a plain script.
    multiprocessing.set_start_method(None, force=True)
    faulthandler.enable()


def serve(setup: Setup, create_trainer: Callable[[Setup], Trainer]) -> None:
    """The worker's whole life: it loads the trainer, then trains until it is ended."""
    link = _Link(_connection)
    try:
        importing.pin(setup.code or {})
        trainer = create_trainer(setup)
        setup.check_unchanged()
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        link.send(_refusal(error, setup))
        link.recv()
        return
    if trainer.gpu_warning:
        link.send(GpuUnusable(trainer.gpu_warning))
    link.send(Ready())
    process, baseline = psutil.Process(), math.inf
    while True:
        if isinstance(assignment := link.recv(), Assignment):
            train_assignment(setup, trainer, assignment, link, _output_to)
            memory = process.memory_info().rss
            baseline = min(baseline, memory)
            link.send(Idle(leaked=memory - baseline > LEAK_BYTES))


def _refusal(error: BaseException, setup: Setup) -> Refused:
    if isinstance(error, SweepError):
        return Refused(str(error), isinstance(error, InputError), getattr(error, "key", None))
    cause = f"{importing.describe_error(error)}. `run --debug` shows the traceback."
    return Refused(f"the trainer could not start: {cause}", True, (setup.spec.kind,))


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Redirects the descriptors, so that C code and child processes are covered too."""
    original = os.dup(1)
    _point_output_at(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666))
    try:
        yield
    finally:
        _point_output_at(original)


def _point_output_at(descriptor: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    _LIBC.fflush(None)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)
