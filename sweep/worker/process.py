"""A worker process: loads the trainer once, then trains one assignment after another."""

import ctypes
import faulthandler
import io
import math
import multiprocessing
import os
import select
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TextIO

import joblib.externals.loky.process_executor  # noqa: F401 (every fork needs it)
import psutil

from sweep.errors import InputError, SweepError
from sweep.internals.python import shut_down
from sweep.protocol import Assignment, GpuUnusable, Idle, Leave, Noted, Ready, Refused
from sweep.usercode import importing
from sweep.worker.assignment import train_assignment
from sweep.worker.channel import Channel, FilesChanged
from sweep.worker.lifeline import guard
from sweep.worker.observer import Observer
from sweep.worker.setup import Setup
from sweep.worker.team import join_team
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
    """Runs first in a new worker. It ends with its `lifelines`, and gets these `variables`."""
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
    observer = Observer(setup)
    try:
        if setup.spec.nodes > 1:  # first, since the user's module may read the variables
            setup = replace(setup, rank=join_team(setup, link))
        importing.pin(setup.code)
        trainer = create_trainer(setup)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        link.send(_refusal(error, setup))
        link.recv()
        return
    if trainer.notes:
        link.send(Noted(trainer.notes))
    if trainer.gpu_warning:
        link.send(GpuUnusable(trainer.gpu_warning))
    observer.look_at_watched()
    with suppress(FilesChanged):  # then the run is ending, and assigns nothing
        Channel(link, observer).confirm_files()
    link.send(Ready(trainer.mixes_stacks))
    process, baseline = psutil.Process(), math.inf
    while not isinstance(message := link.recv(), Leave):
        if isinstance(message, Assignment):
            observer.forget_notes()
            train_assignment(setup, trainer, message, link, _output_to, observer)
            memory = process.memory_info().rss
            baseline = min(baseline, memory)
            link.send(Idle(leaked=memory - baseline > LEAK_BYTES))
    shut_down()
    link.send(Idle(leaked=False))
    link.recv()  # until its pool ends it


def _refusal(error: BaseException, setup: Setup) -> Refused:
    if isinstance(error, SweepError):
        return Refused(str(error), isinstance(error, InputError), getattr(error, "key", None))
    cause = f"{importing.describe_error(error, setup.base)}. `run --debug` shows the traceback."
    return Refused(f"the trainer could not start: {cause}", True, (setup.spec.kind,))


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Redirects the descriptors, so that C code and child processes are covered too.

    Whatever a trial does to sys.stdout and its like ends with it.
    """
    original, streams = os.dup(1), (sys.stdin, sys.stdout, sys.stderr)
    _point_output_at(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666))
    try:
        yield
    finally:
        _point_output_at(original)
        sys.stdin = streams[0]
        sys.stdout, sys.stderr = (_reopened(streams[number], number) for number in (1, 2))


def _reopened(stream: TextIO, descriptor: int) -> TextIO:
    with suppress(ValueError):  # which is what a detached stream answers
        if not getattr(stream, "closed", False):
            return stream
    return io.TextIOWrapper(io.FileIO(descriptor, "w", closefd=False), write_through=True)


def _point_output_at(descriptor: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # a trial may have left anything there
            stream.flush()
    _LIBC.fflush(None)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)
