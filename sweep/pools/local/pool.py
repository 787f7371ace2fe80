"""Local workers: long-lived joblib (loky) processes. Each has an executor, so it crashes alone."""

import itertools
import selectors
import signal
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from threading import Thread

from sweep.internals.multiprocessing import ForkContext
from sweep.pools.base import Messages, Workload
from sweep.pools.local.forkserver import ForkServer, Surroundings
from sweep.pools.resources import Resources
from sweep.protocol import Died, FromWorker, GpuUnusable, Ready, ToWorker
from sweep.trainers import trainer_module
from sweep.wording import death
from sweep.worker.lifeline import kill_tree
from sweep.worker.setup import Setup

_ROLL_CALL_SECONDS = 0.05
_SERVER_GONE = 255  # the exit status that a fork is given when its server dies


class LocalWorker:
    """One fork of `server`, which is the machine's worker `index`. See LocalPool's `lease`."""

    def __init__(self, server: ForkServer, index: int, lease: Connection | None) -> None:
        self.connection, theirs = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        self._server, self._context, self.index = server, ForkContext(server.client), index
        self._serving: Future[None] | None = None
        self._launch_error: BaseException | None = None
        # The fork waits for the server's imports, which the coordinator must not.
        lifelines = [lifeline, lease] if lease else [lifeline]
        self._launcher = Thread(target=self._launch, args=(theirs, lifelines), daemon=True)
        self._launcher.start()

    @property
    def has_ended(self) -> bool:
        return self._launch_error is not None or bool(self._serving and self._serving.done())

    def death(self) -> Died:
        """The last message of a worker that has ended, which says how it did."""
        self._launcher.join(1)
        if self._serving is None or self._context.process is None:
            cause = f"could not be started ({self._launch_error!r})"
            return Died(cause, is_crash=not self._server.was_terminated())
        with suppress(TimeoutError):
            self._serving.exception(1)
        code = self._context.process.exitcode
        # A batch system ends a job by signalling every process in it, which is no trial's fault.
        if code in (-signal.SIGTERM, _SERVER_GONE) and self._server.was_terminated():
            return Died("was terminated with the rest of its job", is_crash=False)
        cause = death(-code) if code and code < 0 else f"exited with status {code}"
        return Died(cause, out_of_memory=code == -signal.SIGKILL)

    def kill(self) -> None:
        """Ends the worker and all that it started."""
        process = self._context.process
        if self._serving and not self._serving.done() and process and process.pid:
            kill_tree(process.pid)
        self._lifeline.close()
        self.connection.close()

    def _launch(self, theirs: Connection, lifelines: list[Connection]) -> None:
        try:
            from joblib.externals.loky import ProcessPoolExecutor

            from sweep.worker import process

            setup, resources = self._server.setup, self._server.resources
            variables = resources.worker_variables(self.index)
            start = {"initializer": process.initialize, "initargs": (theirs, lifelines, variables)}
            self._executor = ProcessPoolExecutor(1, context=self._context, **start)
            create_trainer = trainer_module(setup.spec).create
            self._serving = self._executor.submit(process.serve, setup, create_trainer)
        except Exception as error:
            self._launch_error = error
        finally:
            theirs.close()
            lifelines[0].close()  # the lease is shared


class LocalPool:
    """The Pool of this machine: the workers that `resources` plans, but no more than `most`.

    They inherit `surroundings`, or else this process's.
    `lease` is a second lifeline: every worker ends when that pipe closes.
    """

    def __init__(
        self,
        setup: Setup,
        resources: Resources,
        most: int,
        surroundings: Surroundings | None = None,
        lease: Connection | None = None,
    ) -> None:
        self._setup, self._most, self._lease = setup, most, lease
        self._surroundings = surroundings or Surroundings.current()
        self._selector = selectors.DefaultSelector()
        self._roll_call_at = 0.0
        self._workers: dict[int, LocalWorker] = {}
        self._numbers = itertools.count()
        self._on_cpus: Resources | None = None
        self._open(resources)

    def poll(self, timeout: float, workload: Workload | None = None) -> Messages:
        ready = {key.data for key, _ in self._selector.select(timeout)}
        if time.monotonic() >= self._roll_call_at:
            # A dead worker's children can hold its connection open, so ask loky too.
            self._roll_call_at = time.monotonic() + _ROLL_CALL_SECONDS
            ready.update(number for number, worker in self._workers.items() if worker.has_ended)
        messages = [(n, message) for n in ready - {None} for message in self._drain(n)]
        if self._on_cpus:
            kinds = {type(message) for _, message in messages}
            if Ready in kinds:
                self._on_cpus = None  # a worker is at work, so it is too late to plan again
            elif GpuUnusable in kinds:
                self._end_workers()
                self._open(self._on_cpus)
        return messages

    def wake_on(self, connection: Connection) -> None:
        """Makes `poll` return early while `connection` has something to read."""
        self._selector.register(connection, selectors.EVENT_READ)

    def send(self, worker: int, message: ToWorker) -> None:
        if worker in self._workers:
            with suppress(OSError):
                self._workers[worker].connection.send(message)

    def replace(self, worker: int) -> None:
        if worker in self._workers:
            self._start(self._end(worker))

    def lag(self, worker: int) -> float:
        return 0.0

    def machines_of(self, worker: int) -> set[object]:
        return {"this machine"}

    def close(self) -> None:
        self._end_workers()
        self._selector.close()

    def _open(self, resources: Resources) -> None:
        self.size, self._on_cpus = min(resources.workers, self._most), resources.on_cpus
        self._server = ForkServer(self._setup, resources, self._surroundings)
        for index in range(self.size):
            self._start(index)

    def _end_workers(self) -> None:
        for number in list(self._workers):
            self._end(number)
        self._server.close()

    def _end(self, number: int) -> int:
        """Ends a worker, and returns its index on this machine."""
        worker = self._workers.pop(number)
        self._selector.unregister(worker.connection)
        worker.kill()
        return worker.index

    def _start(self, index: int) -> None:
        if not self._server.is_alive:
            self._server.close()
            self._server = ForkServer(self._setup, self._server.resources, self._surroundings)
        number, worker = next(self._numbers), LocalWorker(self._server, index, self._lease)
        self._workers[number] = worker
        self._selector.register(worker.connection, selectors.EVENT_READ, number)

    def _drain(self, number: int) -> Iterator[FromWorker]:
        worker = self._workers[number]
        try:
            # One message from a live worker, so that a talkative one cannot starve the rest.
            if not worker.has_ended:
                yield worker.connection.recv()
                return
            while worker.connection.poll():
                yield worker.connection.recv()
        except (EOFError, OSError):
            pass
        yield worker.death()
        self.replace(number)
