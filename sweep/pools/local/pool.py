"""Local workers: long-lived joblib (loky) processes. Each has an executor, so it crashes alone."""

import itertools
import selectors
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from sweep.internals.multiprocessing import ForkContext
from sweep.pools.base import Workload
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
    """One fork of `server`, with `variables` added to its environment. See LocalPool's `lease`."""

    def __init__(
        self, server: ForkServer, setup: Setup, variables: dict[str, str], lease: Connection | None
    ) -> None:
        self.connection, theirs = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        self._server, self._context, self._lease = server, ForkContext(server.client), lease
        self._serving: Future[None] | None = None
        self._launch_error: BaseException | None = None
        # The fork waits for the server's imports, which the coordinator must not.
        self._launcher = threading.Thread(
            target=self._launch, args=(setup, theirs, lifeline, variables), daemon=True
        )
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
        if code is None or code >= 0:
            return Died(f"exited with status {code}")
        return Died(death(-code))

    def kill(self) -> None:
        """Ends the worker and all that it started."""
        process = self._context.process
        if self._serving and not self._serving.done() and process and process.pid:
            kill_tree(process.pid)
        self._lifeline.close()
        self.connection.close()

    def _launch(
        self, setup: Setup, theirs: Connection, lifeline: Connection, variables: dict[str, str]
    ) -> None:
        try:
            from joblib.externals.loky import ProcessPoolExecutor

            from sweep.worker import process

            self._executor = ProcessPoolExecutor(
                1,
                context=self._context,
                initializer=process.initialize,
                initargs=(
                    theirs,
                    [lifeline, self._lease] if self._lease else [lifeline],
                    variables,
                ),
            )
            self._serving = self._executor.submit(
                process.serve, setup, trainer_module(setup.spec).create
            )
        except Exception as error:
            self._launch_error = error
        finally:
            theirs.close()
            lifeline.close()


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
        self._inherited = surroundings or Surroundings.current()
        self._selector = selectors.DefaultSelector()
        self._roll_call_at = 0.0
        self._workers: dict[int, tuple[int, LocalWorker]] = {}
        self._numbers = itertools.count()
        self._on_cpus: Resources | None = None
        self._open(resources)

    def poll(
        self, timeout: float, workload: Workload | None = None
    ) -> list[tuple[int, FromWorker]]:
        ready = {key.data for key, _ in self._selector.select(timeout)}
        if time.monotonic() >= self._roll_call_at:
            # A dead worker's children can hold its connection open, so ask loky too.
            self._roll_call_at = time.monotonic() + _ROLL_CALL_SECONDS
            ready.update(
                number for number, (_, worker) in self._workers.items() if worker.has_ended
            )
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
                self._workers[worker][1].connection.send(message)

    def replace(self, worker: int) -> None:
        if worker in self._workers:
            place, old = self._workers.pop(worker)
            self._selector.unregister(old.connection)
            old.kill()
            self._start(place)

    def lag(self, worker: int) -> float:
        return 0.0

    def close(self) -> None:
        self._end_workers()
        self._selector.close()

    def _open(self, resources: Resources) -> None:
        self.size = min(resources.workers, self._most)
        self._resources, self._on_cpus = resources, resources.on_cpus
        self._setup = replace(self._setup, gpus=resources.gpus_each)
        environment = resources.defaults() | self._inherited.environment
        if not resources.gpus:  # any that are hidden are hidden from what the server preloads too
            environment |= resources.worker_variables(0)
        self._surroundings = self._inherited._replace(environment=environment)
        self._server = ForkServer(self._setup, self._surroundings)
        for place in range(self.size):
            self._start(place)

    def _end_workers(self) -> None:
        while self._workers:
            _, (_, worker) = self._workers.popitem()
            self._selector.unregister(worker.connection)
            worker.kill()
        self._server.close()

    def _start(self, place: int) -> None:
        if not self._server.is_alive:
            self._server.close()
            self._server = ForkServer(self._setup, self._surroundings)
        variables = self._resources.worker_variables(place)
        worker = LocalWorker(self._server, self._setup, variables, self._lease)
        number = next(self._numbers)
        self._workers[number] = (place, worker)
        self._selector.register(worker.connection, selectors.EVENT_READ, number)

    def _drain(self, number: int) -> Iterator[FromWorker]:
        worker = self._workers[number][1]
        ended = worker.has_ended
        try:
            # One message from a live worker, so that a talkative one cannot starve the rest.
            if not ended:
                yield worker.connection.recv()
                return
            while worker.connection.poll():
                yield worker.connection.recv()
        except (EOFError, OSError):
            pass
        yield worker.death()
        self.replace(number)
